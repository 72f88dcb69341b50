from functools import partial

import pytest

from support.pages import read_page
from support.servers import worker


@pytest.fixture
def serve(sqlite_url, request):
    """Starts a worker, whose Client has `.page(path, **query)`."""

    def start(config):
        running = worker(sqlite_url, config, http=True)
        client = running.__enter__()
        request.addfinalizer(partial(running.__exit__, None, None, None))
        client.page = partial(read_page, client.http)
        return client

    return start
