"""RecTools' SASRec on a split that `sequential.py` saved. Runs in an environment of its own."""

import json
import logging
import sys
import time
import warnings

import numpy as np
import pandas as pd
from pytorch_lightning import Trainer
from rectools import Columns
from rectools.dataset import Dataset
from rectools.models import SASRecModel

_TIMED_USERS = 200


def main(path: str, seconds: float) -> None:
    split = np.load(path)
    frame = pd.DataFrame({Columns.User: split["users"], Columns.Item: split["items"]})
    frame[Columns.Weight], frame[Columns.Datetime] = 1.0, pd.to_datetime(frame.index, unit="s")
    dataset = Dataset.construct(frame)

    def trainer() -> Trainer:
        quiet = {"enable_progress_bar": False, "enable_model_summary": False, "logger": False}
        return Trainer(
            max_time={"seconds": seconds}, max_epochs=-1, enable_checkpointing=False, **quiet
        )

    model = SASRecModel(n_factors=64, session_max_len=50, loss="softmax", get_trainer_func=trainer)
    started = time.perf_counter()
    model.fit(dataset)
    trained = time.perf_counter() - started

    def recommend(users: np.ndarray) -> pd.DataFrame:
        return model.recommend(users, dataset, k=10, filter_viewed=True)

    chosen = pd.DataFrame({Columns.User: split["asked"], Columns.Item: split["chosen"]})
    hits = recommend(split["asked"]).merge(chosen)
    latencies = []
    for user in split["asked"][:_TIMED_USERS]:
        started = time.perf_counter()
        recommend(np.array([user]))
        latencies.append(time.perf_counter() - started)
    ndcg = (1 / np.log2(hits[Columns.Rank] + 1)).sum() / len(chosen)
    print(json.dumps({"seconds": trained, "ndcg": ndcg, "latency": np.median(latencies)}))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    main(sys.argv[1], float(sys.argv[2]))
