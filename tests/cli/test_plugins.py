import subprocess
import sys

import pytest

from support.servers import thawline


@pytest.mark.parametrize(
    "flags",
    [
        [],
        pytest.param(["--kind", "trainable"], marks=pytest.mark.slow),
        pytest.param(["--kind", "reranker"], marks=pytest.mark.slow),
    ],
)
def test_a_new_plugin_passes_its_own_tests(tmp_path, flags):
    assert thawline(tmp_path, "plugins", "new", "my-picks", *flags).returncode == 0
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=tmp_path / "my-picks", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "File exists" in thawline(tmp_path, "plugins", "new", "my-picks").stderr


@pytest.mark.parametrize("name", ["../up", "2fast", "bandit"])
def test_a_bad_name_writes_nothing(tmp_path, name):
    assert thawline(tmp_path, "plugins", "new", name).returncode == 1
    assert not list(tmp_path.iterdir())


def test_the_list_shows_options(tmp_path):
    listed = thawline(tmp_path, "plugins", "list").stdout
    assert "diversity (reranker)" in listed
    assert "  model = (required)" in listed
