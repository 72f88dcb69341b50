import pytest

from support.llm_server import LlmServer, noting
from support.stores import open_store


@pytest.fixture
def store(tmp_path):
    with open_store(f"sqlite:///{tmp_path}/.thawline/thawline.db") as store:
        yield store


@pytest.fixture
def llm():
    with LlmServer() as server:
        server.script = noting()
        yield server
