"""A list may depend on the past alone, so rewriting what follows it must not change it."""

from dataclasses import replace

import numpy as np
import pytest

from support.logs import config_text, log_of, walks
from thawline import config as configs
from thawline.evaluation.splits import Protocol
from thawline.training import trial

pytestmark = pytest.mark.usefixtures("in_process")

CONFIG = configs.parse(config_text("bandit", ["item_cf", "popular"]))
EVENTS, REWRITTEN = 1_200, 120


class FitsOnEverything(Protocol):
    def test(self, log):
        split = super().test(log)
        return replace(split, past=replace(log, position=len(split.past)))


class ReadsAhead(Protocol):
    def test(self, log):
        split = super().test(log)
        return replace(split, known=np.minimum(split.known + 30, len(split.future)))


def leaks(protocol):
    rows = walks(EVENTS)
    other = rows[:-REWRITTEN] + [(user, "i7", time) for user, _, time in rows[-REWRITTEN:]]
    placements = trial.placements_to_score(CONFIG, "default", (), rerank=False, slow=False)
    first, second = (
        trial.run(CONFIG, log_of(r), protocol, placements).lists for r in (rows, other)
    )
    assert not first.failures
    same = EVENTS // 5 - REWRITTEN
    return [n for n in placements if (first.shown[n][:same] != second.shown[n][:same]).any()]


def test_no_model_counter_or_blend_sees_the_future():
    assert leaks(Protocol()) == []


@pytest.mark.parametrize("planted", [FitsOnEverything, ReadsAhead])
def test_a_planted_leak_is_caught(planted):
    assert "popular" in leaks(planted())
