"""What newcomers cost in LLM calls, and how long their first lists take, with a stand-in model.

python benchmarks/llm_newcomers.py FOLDER [NEWCOMERS]

FOLDER holds a site that has been imported. It is copied, and left as it is.
"""

import json
import random
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.llm_server import LlmServer, candidates, completion, preferring
from support.servers import NO_TRAINING, server_process
from thawline.client import Event

MODEL_SECONDS, PAUSE, CLICKS, AT_ONCE = 1.5, 2.0, 5, 5
WISHES = ["something cosy", "a good cry", "mind-bending"]
CHIPS = ["comedy", "action", "children"]
MODEL = 'model = "stand-in"\nbase_url = "{url}"\n'
RANKER = f"""
[strategies.llm]
plugin = "llm"
sources = ["first_clicks"]
{MODEL}{{more}}
[placements.default]
routes = [{{{{ name = "all", use = "llm" }}}}]
"""
SETUPS = {
    "none": ("", ""),
    "readings": (f"[llm]\nnotes = false\n{MODEL}", ""),
    "ranker": (RANKER, ""),
    "ranker, wait = 5": (RANKER, "wait = 5"),
}


def answer(body):
    time.sleep(MODEL_SECONDS)
    reading = json.dumps({"seek": ["comedy", "family"], "avoid": ["horror"]})
    return preferring()(body) if candidates(body) else completion(reading)


def visit(client, unique, number):
    """Six lists, each asked for with the same two interests, and a click between them."""
    rng, user_id, lists = random.Random(number), f"newcomer-{unique}-{number}", []
    interests = [rng.choice(WISHES), f"topic {number}" if unique else rng.choice(CHIPS)]
    for turn in range(CLICKS + 1):
        started = time.perf_counter()
        items = client.recommend(user_id, interests=interests).items
        lists.append((time.perf_counter() - started, any(i.source == "llm" for i in items)))
        if turn < CLICKS:
            client.record_events([Event(user_id=user_id, item_id=rng.choice(items).item_id)])
            time.sleep(PAUSE)
    return lists


def measure(site, newcomers, template, more):
    with tempfile.TemporaryDirectory() as scratch, LlmServer() as model:
        model.script = answer
        folder = shutil.copytree(site, Path(scratch, "site"))
        config = NO_TRAINING + template.format(url=model.url, more=more)
        with (
            server_process(folder, "--workers", "1", config=config) as server,
            ThreadPoolExecutor(AT_ONCE) as pool,
        ):
            for unique in (False, True):
                before = len(model.bodies)
                visits = list(pool.map(partial(visit, server.client, unique), range(newcomers)))
                calls = (len(model.bodies) - before) / newcomers
                yield f"{'unique' if unique else 'common'} interests: {summary(visits, calls)}"


def summary(visits, calls):
    first, later = [each[0] for each in visits], [pair for each in visits for pair in each[1:]]
    return (
        f"{calls:.2f} calls each; first lists: "
        f"median {1000 * statistics.median(seconds for seconds, _ in first):.0f} ms, "
        f"{statistics.mean(ranked for _, ranked in first):.0%} ranked; "
        f"later lists: {statistics.mean(ranked for _, ranked in later):.0%} ranked"
    )


if __name__ == "__main__":
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 20
    for name, setup in SETUPS.items():
        for line in measure(sys.argv[1], count, *setup):
            print(f"{name}, {line}", flush=True)
