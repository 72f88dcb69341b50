"""`sequential` beside RecTools' SASRec on MovieLens 1M: time to equal quality, and one list.

    python -m venv PEER && PEER/bin/pip install "rectools[torch]==0.19.0"
    python benchmarks/sequential.py ML_1M_FOLDER PEER/bin/python

RecTools needs NumPy 1, hence its own environment.
"""

import asyncio
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from cyclopts import run
from quality import ML_1M, imported

from thawline import config as configs
from thawline.evaluation.replay import alone, engine_for, narrowed, replay
from thawline.evaluation.splits import Protocol, Split
from thawline.training import trial

_BUDGETS = 5, 10, 20, 40, 60, 120, 300, 600
_TIMED_USERS = 2_000


def main(folder: Path, peer_python: Path, peer_seconds: float = 600) -> None:
    """Print a Markdown table.

    Args:
        folder: MovieLens 1M, as `quality.py` reads it.
        peer_python: An interpreter that has RecTools.
        peer_seconds: How long RecTools trains.
    """
    config, protocol = configs.parse(""), Protocol("last")
    log = imported(ML_1M, folder, config)
    split = protocol.test(log)
    peer = _peer(split, peer_python, peer_seconds)
    print("| | Training | NDCG@10 | One list |\n|---|---|---|---|")
    _print_line("RecTools SASRec", **peer)

    placement = alone(config.placements["default"], "sequential")
    for budget in _BUDGETS:
        result = trial.run(config, log, protocol, {"sequential": placement}, budget)
        ndcg = result.lists.ndcg("sequential").mean()
        latency = asyncio.run(_latency(narrowed(config, [placement]), split, result))
        _print_line("`sequential`", result.training_seconds, ndcg, latency)
        if ndcg >= peer["ndcg"]:
            print(f"\nAs good in {result.training_seconds / peer['seconds']:.1%} of the time.")
            break
    print(f"One list is {peer['latency'] / latency:.0f} times as fast.")


def _peer(split: Split, python: Path, seconds: float) -> dict[str, float]:
    past, asked = split.past.events, split.future.events.take(split.asked(repeats=False))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "split.npz")
        np.savez(path, users=past.users, items=past.items, asked=asked.users, chosen=asked.items)
        command = [
            python.absolute(),
            Path(__file__).absolute().with_name("sequential_peer.py"),
            path,
            str(seconds),
        ]
        return json.loads(subprocess.check_output(command, cwd=scratch).splitlines()[-1])


async def _latency(config: configs.Config, split: Split, result: trial.Result) -> float:
    """The median through the pipeline, with its rules, for users whose history is in memory."""
    (placement,), latencies = config.placements.values(), []
    with engine_for(config, split, result.fitted.parts) as engine:
        for moment in replay(engine, split, result.lists.rows[:_TIMED_USERS]):
            started = time.perf_counter()
            await moment.shown(placement)
            latencies.append(time.perf_counter() - started)
    return float(np.median(latencies))


def _print_line(name: str, seconds: float, ndcg: float, latency: float) -> None:
    print(f"| {name} | {seconds:.0f} s | {ndcg:.4f} | {latency * 1e6:,.0f} µs |", flush=True)


if __name__ == "__main__":
    run(main)
