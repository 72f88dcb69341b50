"""A plugin that never gives the event loop back."""

import grpc
import pytest

from support.servers import eventually, stock
from support.sites import BY_HAND, Site, check_ids


@pytest.mark.parametrize(
    "database_url", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)], indirect=True
)
def test_the_worker_is_replaced_and_the_plugin_named(tmp_path, database_url):
    with Site(tmp_path, database_url, BY_HAND + "[server]\nfrozen_after = 4") as site:
        stock(site.client)
        before = site.client.status().process_id
        never = {"block": str(tmp_path / "never")}
        with pytest.raises(grpc.RpcError):
            site.connect(timeout=3).recommend(placement="obedient", context=never)
        eventually(lambda: site.logged("the plugin obedient has frozen this worker"))
        ((after, client),) = site.each_worker().items()
        assert after != before
        check_ids(client.recommend("u1"))
