import pytest

from support.recipes import light
from thawline import config
from thawline.cli.app import app
from thawline.domain.errors import InvalidInput
from thawline.pipeline import registry
from thawline.testing import Sandbox


@pytest.mark.parametrize(
    ("trade", "placements"),
    [
        ("shop", "default similar basket again search email"),
        ("news", "default similar most_read latest email"),
        ("video", "default similar continue next trending latest"),
    ],
)
def test_a_recipe_is_a_valid_config_and_overwrites_nothing(tmp_path, trade, placements):
    path = tmp_path / "thawline.toml"
    command, arguments, _ = app.parse_args(["init", "--for", trade, "--config", str(path)])
    command(**arguments.kwargs)
    registry.check(written := config.load(path))
    assert list(written.placements) == placements.split()
    assert written.placements["default"].routes == config.parse("").placements["default"].routes
    with pytest.raises(InvalidInput, match="File exists"):
        command(**arguments.kwargs)


@pytest.mark.parametrize(
    ("trade", "sign"), [("shop", "purchase"), ("news", "view"), ("video", "watch")]
)
def test_no_placement_is_degraded_by_a_new_user_or_item(trade, sign):
    with Sandbox(light(trade)) as site:
        for number in range(40):
            site.item(f"i{number}", title=f"Thing{number}")
        for number in range(120):
            site.event(f"u{number // 4}", f"i{number % 30}", sign, 50, order_id=str(number // 4))
        site.item("new", title="Unheard")
        site.event("browser", "new", "view")
        degraded = {
            (name, user, *fields): answer.degraded
            for name, placement in site.config.placements.items()
            for user in ("", "stranger", "browser", "u1")
            for fields in ({"recent_item_ids": ["new"]}, {})
            if not placement.candidates_only and name != "similar"
            if (answer := site.recommend(user, placement=name, **fields)).degraded
        }
    assert not degraded
