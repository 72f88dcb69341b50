"""Each load imports the kernels anew, as another process would."""

import importlib
import os
import sys

import numba
import numpy as np
import pytest

SOURCES = {
    "constants": "SCALE = 2\nSHIFT = 1",
    "callees": """
import constants
from thawline.plugin import compiled_in_place

@compiled_in_place
def scaled(x):
    return x * constants.SCALE

@compiled_in_place
def at(values, place):
    return values[place]
""",
    "callers": """
from typing import NamedTuple
from callees import scaled
from constants import SHIFT
from thawline.plugin import compiled

class Pair(NamedTuple):
    left: int; right: int

@compiled
def outer(x):
    return scaled(x) + SHIFT

@compiled
def left(pair):
    return pair.left
""",
}


class Package:
    def __init__(self, folder):
        self.folder = folder
        for name, source in SOURCES.items():
            (folder / f"{name}.py").write_text(source)

    def edit(self, name, old, new):
        path = self.folder / f"{name}.py"
        path.write_text(path.read_text().replace(old, new))

    def forget(self):
        for name in SOURCES:
            sys.modules.pop(name, None)

    def load(self, name="callers"):
        self.forget()
        return importlib.import_module(name)

    def run(self):
        """The result, and whether it came from the cache."""
        outer = self.load().outer
        return outer(10), bool(outer.stats.cache_hits)


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    yield (package := Package(tmp_path))
    package.forget()


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("callees", "x * c", "x + c"), (13, False)),
        (("constants", "SCALE = 2", "SCALE = 3"), (31, False)),
        (("constants", "SHIFT = 1", "SHIFT = 5"), (25, False)),
        (("callees", "[place]", "[place - 1]"), (21, True)),
        (("callers", "from typing", "# Every line moves.\nfrom typing"), (21, True)),
    ],
)
def test_an_edit_recompiles_just_what_depends_on_it(package, edit, expected):
    assert package.run() == (21, False)
    package.edit(*edit)
    assert package.run() == expected
    assert len(list(package.folder.glob("__pycache__/callers.outer*"))) == 1


def test_reordered_fields_of_an_argument_are_noticed(package):
    for _ in range(2):
        module = package.load()
        assert module.left(module.Pair(left=1, right=2)) == 1
        package.edit("callers", "left: int; right: int", "right: int; left: int")


def test_a_build_with_bounds_checks_is_kept_apart(package, monkeypatch):
    values = np.arange(9)[:3]
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 0)
    assert package.load("callees").at(values, 5) == 5
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        package.load("callees").at(values, 5)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 0)
    assert (at := package.load("callees").at)(values, 5) == 5
    assert at.stats.cache_hits


def test_a_file_that_was_cut_short_is_compiled_again(package):
    package.run()
    for path in package.folder.glob("__pycache__/*.nbc"):
        path.write_bytes(path.read_bytes()[:500])
    assert [package.run(), package.run()] == [(21, False), (21, True)]


def test_a_read_only_install_uses_a_private_folder_or_none(package):
    for name in "__pycache__", "home":
        (package.folder / name).touch()  # a file in the way stops root too
    assert [package.run(), package.run()] == [(21, False), (21, True)]
    folder = package.folder / "tmp" / f"thawline-kernels-{os.geteuid()}"
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    assert package.run() == (21, False)
    if not os.geteuid():
        folder.chmod(0o700)
        os.chown(folder, 12345, 12345)
        assert package.run() == (21, False)
