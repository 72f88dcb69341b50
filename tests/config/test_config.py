import pytest

from thawline import config
from thawline.domain.errors import InvalidInput
from thawline.pipeline import registry


def test_tables_merge_by_key_and_lists_whole():
    parsed = config.parse('[placements.default]\nfallback = ["newest"]\n[events.weights]\nSave = 4')
    default = parsed.placements["default"]
    assert (default.fallback, default.rerank) == (("newest",), ("fresh_trials", "diversity"))
    assert (parsed.events.weigh("save", None), parsed.events.weigh("dislike", None)) == (4, -1)


def test_another_plugin_does_not_inherit_options():
    assert config.parse('[strategies.bandit]\nplugin = "newest"').strategies["bandit"].sources == ()


def test_only_what_is_reached_is_in_use():
    parsed = config.parse('[placements.default]\nroutes = [{ name = "all", use = "newest" }]')
    assert set(parsed.plugins_in_use()) == {
        "newest",
        "item_cf",
        "popular",
        "content",
        "diversity",
        "fresh_trials",
    }


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[server]\nprot = 1", "server.prot: unknown key"),
        ("[server]\ntls_key = 'pyproject.toml'", "go together"),
        ("[strategies.item_cf]\nneighbors = 3", "strategies.item_cf.neighbors"),
        ("[strategies.x]\nplugin = 'missing'", "strategies.x.plugin"),
        ("[strategies.x]\nplugin = 'os:path'", "strategies.x.plugin"),
        ("[strategies.x]\nplugin = 'diversity'", "strategies.x.plugin"),
        ("[strategies.x]\nplugin = 'blend'", "strategies.x.sources"),
        ("[strategies.'../x']\nplugin = 'newest'", "strategies.../x"),
        ("[strategies.personal]\nsources = ['personal']", "a loop"),
        ("[strategies.personal]\nsources = ['nothing']", "strategies.personal.sources"),
        ("[placements.default]\nrerank = ['popular']", "placements.default.rerank"),
        ("[placements.default]\nmax_age = 7", "placements.default.max_age"),
        (
            "[placements.x]\nroutes = [{name = 'a', use = 'newest', below = 3}]",
            "placements.x.routes",
        ),
        ("[server", "line 1|end of document"),
    ],
)
def test_a_bad_config_names_its_key(text, named):
    with pytest.raises(InvalidInput, match=named):
        registry.check(config.parse(text))


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    path = tmp_path / "thawline.toml"
    path.write_bytes(b"\xef\xbb\xbf[server]\r\nport = 7\r\n")
    assert config.load(path).server.port == 7
    path.write_bytes("[server]".encode("utf-16"))
    with pytest.raises(InvalidInput, match="not UTF-8"):
        config.load(path)
