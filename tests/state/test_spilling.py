"""What a worker has been told since the model moves to a temporary file as it grows."""

import errno
import operator
import os
import tracemalloc

import numpy as np
import pytest

from thawline.config.content import ContentSettings
from thawline.domain.log import Item
from thawline.state import Catalogue, growing, item_table

pytestmark = pytest.mark.skipif(not hasattr(os, "posix_fallocate"), reason="it stays in memory")


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    monkeypatch.setattr(growing, "_SMALL_BYTES", 20_000)
    monkeypatch.setattr(growing, "_STEP_BYTES", 20_000)
    monkeypatch.setattr(item_table, "_CACHE_BYTES", 20_000)


def article(number, **fields):
    text = " ".join(f"story{number // 2}word{n % 3} common{n}" for n in range(100))
    return Item(number, f"a{number}", text=text, position=number + 1, **fields)


@pytest.mark.parametrize("ending", [{"deleted": True, "text": ""}, {"expire_time": 1}])
def test_an_article_that_has_ended_takes_little_memory(ending):
    catalogue = Catalogue([], ContentSettings())

    def publish(numbers):
        for first in numbers[::20]:
            articles = [article(number) for number in range(first, first + 20)]
            catalogue.update(articles)
            catalogue.update([each._replace(**ending) for each in articles])

    publish(range(100))
    tracemalloc.start()
    publish(range(100, 400))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held / 300 < 800 < len(article(0).text) / 2


def test_an_expired_article_is_still_read_compared_and_brought_back():
    catalogue = Catalogue([], ContentSettings())
    for number in range(200):
        catalogue.update([article(number, expire_time=1)])
    assert catalogue[0] == article(0, expire_time=1)
    items, scores = catalogue.likeness([0], [1.0]).nearest(2)
    assert sorted(items.tolist()) == [0, 1] and scores.min() > 0
    assert np.array_equal(*catalogue.vectors(np.array([0, 1])))
    catalogue.update([article(0)])
    assert catalogue.end_times[0] > 2**62 and catalogue[0].text == article(0).text


def test_a_plugin_that_reads_every_item_for_each_request_unpacks_them_once(monkeypatch):
    monkeypatch.setattr(item_table, "_SCAN_SECONDS", 3_600)
    catalogue = Catalogue(map(article, range(50)), ContentSettings())
    _, second, third = ([catalogue[number] for number in range(50)] for _ in range(3))
    assert all(map(operator.is_, second, third))


def test_a_table_keeps_its_rows_on_a_disk_that_fills_and_is_freed(monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    table, allocate, in_memory = np.zeros((0, 2), np.int64), os.posix_fallocate, []
    for step, size in enumerate(range(2_000, 20_000, 2_000)):
        monkeypatch.setattr(os, "posix_fallocate", full if step == 3 else allocate)
        table = growing.spilled(table, size)
        assert not table[size - 2_000 :].any()
        table[size - 2_000 : size] = np.arange(size - 2_000, size)[:, None]
        assert table[:size, 1].tolist() == list(range(size))
        in_memory.append(table.flags.owndata)
    assert in_memory[2:4] == [False, True] and not in_memory[-1]
