"""Import real data, train, serve, and follow one user from cold to mature."""

import subprocess
import sys

from support.optional import data_set
from support.servers import eventually, ids, server_process, thawline
from thawline import config
from thawline.client import Event


def test_movielens_from_import_to_mature(tmp_path):
    data = data_set("ml-latest-small")
    for kind, file in ("items", "movies.csv"), ("events", "ratings.csv"):
        assert thawline(tmp_path, "import", kind, data / file).returncode == 0
    # With no model and enough events, the server trains by itself.
    with server_process(tmp_path, config="[training]\nbudget = 15") as server:
        client = server.client
        assert len(client.recommend("1").items) == 10
        eventually(lambda: client.status().model_version, 600)
        for clicks in range(11):
            response = client.recommend("newcomer", explain=True)
            assert (len(response.items), response.degraded) == (10, "")
            assert response.route == ("cold" if clicks < 10 else "mature")
            client.record_events([Event(user_id="newcomer", item_id=ids(response)[0])])
        asked = {source.name for source in response.explanation.sources if source.item_ids}
        assert {"sequential", "item_cf"} <= asked
        assert "diversity" in [stage.name for stage in response.explanation.stages]
        with open(f"/proc/{client.status().process_id}/maps") as maps:  # noqa: PTH123
            assert "libtorch" not in maps.read()
    shown = thawline(tmp_path, "recommend", "1", "--count", 3, "--explain")
    assert "232 interactions: route mature" in shown.stdout


def test_init_writes_the_defaults_and_never_overwrites(tmp_path):
    assert thawline(tmp_path, "init").returncode == 0
    assert config.load(tmp_path / "thawline.toml") == config.parse("")
    again = thawline(tmp_path, "init")
    assert (again.returncode, again.stderr) == (1, "error: thawline.toml: File exists\n")


def test_the_client_imports_nothing_heavy():
    code = "import sys, thawline.client; print({'numpy', 'torch', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
