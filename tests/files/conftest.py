import itertools
import sys

import pytest

from thawline.cli.app import main
from thawline.config.storage import StorageSettings
from thawline.store import Store


@pytest.fixture
def store(sqlite_url):
    with Store.open(StorageSettings().at(sqlite_url)) as store:
        yield store


@pytest.fixture
def save(tmp_path):
    """Writes text to a new file, exactly as given."""
    numbers = itertools.count()

    def save(text, name=None, encoding="utf-8"):
        path = tmp_path / (name or f"file{next(numbers)}.csv")
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture
def thawline(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gc.set_threshold", lambda threshold: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["thawline", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return run
