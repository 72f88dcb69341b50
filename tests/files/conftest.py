import itertools

import pytest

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
