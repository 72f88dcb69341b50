import pytest

from thawline import config
from thawline.cli.app import app
from thawline.domain.errors import InvalidInput
from thawline.pipeline import registry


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
