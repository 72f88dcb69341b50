"""As users install it: into a fresh environment, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.servers import NO_TRAINING
from thawline.client import Client
from thawline.demo import site

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, python, *requirements):
    run(folder, python, "-m", "venv", "env")
    run(folder, "env/bin/pip", "install", "-q", "-c", ROOT / "constraints.txt", *requirements)


@pytest.mark.parametrize("python", os.environ.get("TEST_PYTHONS", sys.executable).split())
def test_the_demo_runs_from_a_wheel(tmp_path, python):
    run(tmp_path, sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    install(tmp_path, python, *tmp_path.glob("*.whl"))
    assert "route mature" in run(tmp_path, "env/bin/thawline", "demo")
    missing = subprocess.run(
        ["env/bin/thawline", "tune"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "[tune]" in missing.stderr
    shutil.rmtree(tmp_path / "env")


def test_the_small_installs_serve_and_call(tmp_path):
    for name in ("serve", "client"):
        (tmp_path / name).mkdir()
        install(tmp_path / name, sys.executable, ROOT / "packages" / name)
        assert "torch" not in run(tmp_path / name, "env/bin/pip", "list")
    assert "numpy" not in run(tmp_path / "client", "env/bin/pip", "list")
    for kind, file in zip(("items", "events"), site.write(tmp_path), strict=True):
        run(tmp_path, "serve/env/bin/thawline", "import", kind, file)
    refused = subprocess.run(
        ["serve/env/bin/thawline", "train"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "only serves" in refused.stderr
    run(tmp_path, sys.executable, "-m", "thawline", "train", "--budget", "10")
    command = ["serve/env/bin/thawline", "serve", "--port", "0", "--http-port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[3].rstrip(",")
            call = f"""
from thawline.client import Client
answer = Client({address!r}).recommend("reader-1", explain=True)
print(*(source.name for source in answer.explanation.sources if source.item_ids), answer.degraded)
"""
            said = run(tmp_path, "client/env/bin/python", "-c", call).split()
        finally:
            server.terminate()
    assert "sequential" in said and said[-1] == "personal"


def test_an_outside_plugin_is_evaluated_and_ab_tested(tmp_path):
    install(tmp_path, sys.executable, f"git+{ROOT.as_uri()}", ROOT / "examples", "mypy")
    run(tmp_path, "env/bin/thawline", "plugins", "new", "my_picks")
    run(tmp_path, "env/bin/pip", "install", "-q", "./my_picks")
    run(tmp_path, "env/bin/mypy", "--strict", "my_picks/my_picks_plugin")
    (tmp_path / "thawline.toml").write_text(f"""{NO_TRAINING}
        [strategies]
        next_item = {{ plugin = "next_item" }}
        mine = {{ plugin = "my_picks" }}
        [experiments.outside]
        placement = "default"
        variants = [
          {{ name = "next_item", weight = 1, use = {{ mature = "next_item" }} }},
          {{ name = "mine", weight = 1, use = {{ mature = "mine" }} }},
        ]
    """)
    for kind, file in zip(("items", "events"), site.write(tmp_path), strict=True):
        run(tmp_path, "env/bin/thawline", "import", kind, file)
    run(tmp_path, "env/bin/thawline", "train", "--budget", "10")
    report = run(tmp_path, "env/bin/thawline", "evaluate", "--strategy", "next_item", "--json")
    assert "next_item" in json.dumps(json.loads(report))
    command = ["env/bin/thawline", "serve", "--port", "0", "--http-port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            with Client(server.stdout.readline().split()[3].rstrip(",")) as client:
                answers = [client.recommend(f"reader-{number}") for number in range(60)]
                assert client.experiment_results("outside").verdict
        finally:
            server.terminate()
    served = {(each.variant, each.items[0].source) for each in answers if each.route == "mature"}
    assert {("mine", "mine"), ("next_item", "next_item")} <= served
