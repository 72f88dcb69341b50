import io
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from rich.console import Console

from support.logs import fill, walks
from support.trainees import spec
from thawline.cli.evaluate import evaluate
from thawline.cli.models import list_models, pin, rollback, show, unpin
from thawline.cli.train import train
from thawline.cli.training_bar import showing_progress
from thawline.domain.errors import InvalidInput, ThawlineError


def printed(capsys, command, *arguments, **flags):
    capsys.readouterr()
    command(*arguments, json=True, **flags)
    return json.loads(capsys.readouterr().out)


def test_train_says_what_failed(site, in_process, monkeypatch, capsys):
    monkeypatch.setattr(os, "nice", lambda _: 0)
    train()
    assert "Version 1 (1,800 events" in capsys.readouterr().out
    for order, message in (
        ("raise", "next failed: ValueError: told to fail"),
        ("nonsense", "held-out check"),
    ):
        site.models.pin(1)
        site.orders.write_text(order)
        with pytest.raises(ThawlineError, match=message):
            train()


def test_list_pin_and_roll_back(site, in_process, capsys):
    def statuses():
        return [version["status"] for version in printed(capsys, list_models)]

    site.train(), site.train()
    assert statuses() == ["kept", "live"]
    rollback()
    assert statuses() == ["pinned", "kept"]
    unpin()
    assert statuses() == ["kept", "live"]
    with pytest.raises(ThawlineError, match="no model version 9"):
        pin(9)
    assert printed(capsys, show, 2)["passed"]


def test_evaluate_reports_each_strategy_and_the_placement(site, in_process, capsys):
    report = printed(capsys, evaluate)
    assert list(report["strategies"]) == ["next", "latest", "placement:default"]
    groups = report["strategies"]["next"]
    assert groups["all"]["requests"] == report["requests"] == 360
    assert groups["5-9"]["requests"] + groups["10-49"]["requests"] == 360
    assert groups["all"]["ndcg"]["value"] == 1
    assert site.models.versions() == []
    evaluate(split="last", strategy=("latest",))
    assert "120 lists" in capsys.readouterr().out


def test_evaluate_scores_an_llm_only_on_a_sample(site, in_process, capsys, tmp_path):
    site.configure("llm", llm=spec("Caller", sources=["next"], calls=str(tmp_path / "calls")))
    assert list(printed(capsys, evaluate)["strategies"]) == ["next", "latest"]
    with pytest.raises(InvalidInput, match="--sample"):
        evaluate(strategy=("llm",))
    assert not (tmp_path / "calls").exists()
    scored = printed(capsys, evaluate, strategy=("llm",), sample=20)["strategies"]["llm"]["all"]
    assert (scored["requests"], scored["ndcg"]["value"]) == (20, 1)


def test_evaluate_names_what_is_wrong(site, monkeypatch, tmp_path):
    with pytest.raises(InvalidInput, match="--strategy: 'nope'"):
        evaluate(strategy=("nope",))
    monkeypatch.setenv("THAWLINE_DATABASE_URL", f"sqlite:///{tmp_path}/empty.db")
    for split in ("replay", "last", "users"):
        with pytest.raises(InvalidInput, match="too few events"):
            evaluate(split=split)


def test_a_crashed_fit_does_not_stop_the_others(site):
    site.orders.write_text("crash")
    version = site.train()
    assert version.report["fits"]["next"]["error"] == "its process died (SIGKILL)"
    assert "latest" in version.report["strategies"] and "latest" in version.parts


@pytest.mark.slow
def test_a_hung_fit_is_stopped(site):
    site.configure(extra="[training]\ngrace = 15")
    site.orders.write_text("hang")
    version = site.train(budget=1)
    assert "without an answer" in version.report["fits"]["next"]["error"]
    assert "latest" in version.parts
    assert not _is_running(site.orders.with_suffix(".pid").read_text())


@pytest.mark.slow
def test_a_killed_trainer_takes_its_fit_along_and_leaves_the_last_model(site):
    first, marker = site.train(), site.orders.with_suffix(".pid")
    site.orders.write_text("hang")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-m", "thawline", "train"], env=environment) as process:
        try:
            _wait_until(lambda: marker.exists() and marker.read_text())
        finally:
            process.kill()
    _wait_until(lambda: not _is_running(marker.read_text()))
    assert site.models.versions() == [first]
    doctor = [sys.executable, "-m", "thawline", "doctor"]
    assert (
        "did not finish"
        in subprocess.run(doctor, env=environment, capture_output=True, text=True).stdout
    )
    site.orders.unlink()
    assert site.train().live


def _is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError:
        return False


def _wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_strategy_is_scored_on_the_requests_that_its_placement_can_answer(
    site, in_process, capsys
):
    again = 'again = { routes = [{ name = "all", use = "latest" }], repeats = true }'
    site.configure(fallback=(), extra=again)
    rows = walks(1_200, first=1_800)
    fill(site.store, [(user, item, time + late) for user, item, time in rows for late in (0, 1)])
    scores = site.train().report["strategies"]
    assert scores["next"]["10+"]["ndcg"]["value"] == 1
    assert scores["latest"]["all"]["requests"] == 2 * scores["next"]["all"]["requests"]
    show(1)
    assert capsys.readouterr().out.count("NDCG by history length") == 2


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere():
    shown = []
    for is_terminal in True, False:
        console = Console(
            file=io.StringIO(),
            markup=False,
            force_terminal=is_terminal,
            force_interactive=is_terminal,
        )
        with showing_progress(console) as progress:
            progress("Fitting [a]", 3_599)
        shown.append(console.file.getvalue())
    assert re.search(r"━.*up to 0:\d\d:\d\d left.*Fitting \[a\]", shown[0])
    assert shown[1] == "Fitting [a] (up to 0:59:59 left)\n"
