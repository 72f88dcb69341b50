import importlib.util
import os
import sys

import pytest

from support.optional import require
from support.trainees import spec
from thawline.cli.tune import tune

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """Two nodes on loopback."""
    require(importlib.util.find_spec("ray"), "the ray extra is not installed")
    home = tmp_path_factory.mktemp("home")
    # Without this file Ray asks cloud metadata services where it runs, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 1\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on any system: loopback only
        import ray
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 1, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        try:
            cluster.add_node(**node)
            yield cluster.address
        finally:
            ray.shutdown()
            cluster.shutdown()


def test_fits_run_side_by_side_and_one_failure_stops_no_other(site, address, tmp_path):
    site.orders.write_text("crash")
    pair = {
        name: spec("Partner", folder=str(tmp_path), partner=other) for name, other in ("ab", "ba")
    }
    site.configure("a", ["b", "next"], f'[training]\nray_address = "{address}"', **pair)
    version = site.train()
    failed = {name for name, fit in version.report["fits"].items() if fit["error"]}
    assert failed == {"next"}
    assert len({site.state(version, name)["node"] for name in pair}) == 2


def test_trials_run_on_the_cluster(site, address, capsys):
    extra = f'[training]\nray_address = "{address}"'
    site.configure(extra=extra, next=spec("Follower", reach=4))
    tune(budget=3_000)
    assert "[strategies.next]\nreach = 1" in capsys.readouterr().out
