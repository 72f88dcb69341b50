import pytest

from support.servers import stock, worker
from support.sites import LIGHT
from thawline.cli.recommend import recommend
from thawline.domain.errors import InvalidInput

CONFIG = LIGHT.replace("probes:Naming", "probes:Obedient")


def test_a_row_with_fields_a_context_and_a_rule(tmp_path, sqlite_url, monkeypatch, capsys):
    with worker(sqlite_url, CONFIG) as client:
        stock(client, users=1)
    (config := tmp_path / "thawline.toml").write_text(CONFIG)
    monkeypatch.setenv("THAWLINE_DATABASE_URL", sqlite_url)
    rule = 'name = "dear", filter = "price > $context.least", pin = 1'
    options = {"fields": "price", "context": ("least=49",), "rule": (rule,), "explain": True}
    recommend("u0", count=2, recent_item=1, config=config, **options)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[1:3] == ["about: Item 11", "# item title price source reason"]
    assert lines[3].startswith("1 i50 Item 50 50") and "rule dear: pin at 1: i50" in lines


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"context": ("country",)}, "--context takes KEY=VALUE"),
        ({"rule": ("price < 5",)}, "--rule takes TOML"),
        ({"rule": ('filter = "price < 5", bost = 2',)}, "--rule.bost: unknown key"),
    ],
)
def test_a_bad_flag_is_named(options, message):
    with pytest.raises(InvalidInput, match=message):
        recommend("u0", **options)
