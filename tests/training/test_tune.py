import pytest

from support.trainees import spec
from thawline import config as configs
from thawline.cli.tune import tune
from thawline.training.tuning.space import choices

pytestmark = pytest.mark.usefixtures("in_process")


def test_the_printed_config_has_the_better_option_and_threshold(site, capsys, tmp_path):
    routes = '[{ name = "new", below = 10, use = "latest" }, { name = "old", use = "next" }]'
    site.configure(next=spec("Follower", reach=4), extra=f"feed = {{ routes = {routes} }}")
    tune(placement="feed", budget=600)
    output = capsys.readouterr().out
    assert "1 is a better threshold than 10" in output
    known = f"[strategies]\nlatest = {{ {spec('Latest')} }}\n"
    advised = configs.parse(known + output.replace("reach = 1", 'reach = 1\nplugin = "x"'))
    assert advised.strategies["next"].options == {"reach": 1}
    assert advised.placements["feed"].routes[0].below == 1


def test_options_that_are_best_already_stay(site, capsys):
    tune(budget=600)
    output = capsys.readouterr().out
    assert "next: NDCG" in output and "[strategies" not in output


def test_choices_start_with_the_current_value_and_respect_bounds():
    config = configs.parse("[strategies.content]\nhistory = 40")
    assert choices(config, "content")["history"] == [40, 10, 20, 80]
