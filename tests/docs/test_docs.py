"""The manual's examples run, its tables match the code, and its links lead somewhere."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict

from support.optional import require
from support.servers import NO_TRAINING, server_process
from thawline import config as configs
from thawline.demo import site
from thawline.testing import Sandbox

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def shell(script, folder):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guide")
    site.write(folder, readers=100)
    assert "route" in shell(blocks("guide.md", "sh")[0], folder)
    with server_process(folder, config=NO_TRAINING) as server:
        yield server


def test_the_guide_in_grpcurl(server, tmp_path):
    require(shutil.which("grpcurl"), "grpcurl is not installed")
    command = blocks("guide.md", "sh")[1].replace("localhost:50051", server.address)
    assert len(re.findall("item_?[iI]d", shell(command, tmp_path))) == 3


def test_the_guide_in_python(server):
    program = "\n".join(blocks("guide.md", "python")).replace("localhost:50051", server.address)
    exec(program, names := {})
    assert len(names["science"].items) == len(names["related"].items) == 10


def test_the_guide_in_node(server, tmp_path):
    require(shutil.which("npm"), "Node is not installed")
    folder = shutil.copytree(ROOT / "examples/node", tmp_path / "node")
    script = f"npm install --silent && node recommend.js {ROOT / 'protos'} {server.address}"
    items, stored = shell(script, folder).splitlines()
    assert (len(items.split()), stored) == (5, "1 event stored")
    lamp = server.client.get_item("node-lamp")
    sent = {"price": 19.5, "in_stock": False, "brand": "Acme", "tags": ["desk", "led"]}
    assert MessageToDict(lamp.attributes) == sent
    assert lamp.publish_time.ToJsonString() == "2025-03-01T12:00:00.250Z"
    assert round((lamp.expire_time.seconds - time.time()) / 86_400) == 7


@pytest.mark.slow
def test_the_notebook(tmp_path, monkeypatch):
    site.write(tmp_path, readers=100)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("notebooks.md", "python")).replace("=60", "=5"), names := {})
    assert len(names["feed"]) == 10 and "sequential" in names["table"].index


@pytest.mark.parametrize("page", ["http.md", "../README.md"])
def test_the_calls_in_curl(server, tmp_path, page):
    require(shutil.which("curl"), "curl is not installed")
    (script,) = [block for block in blocks(page, "sh") if block.startswith("curl")]
    script = script.replace("localhost:8080", f"-f --noproxy '*' {server.console}")
    assert '"fields":{"title":' in shell(script, tmp_path)


def test_the_segment_example(server, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (program,) = blocks("segment.md", "python")
    assert 'host="http://localhost:8080"' in program  # or it would be sent to Segment
    exec(program.replace("http://localhost:8080", server.console), {})
    events = server.client.list_events("cy").events
    assert [(each.type, each.value) for each in events] == [("purchase", 39), ("view", 0)]


@pytest.mark.parametrize("page", ["browsers.md", "segment.md"])
def test_the_config_is_valid(page):
    assert configs.parse(*blocks(page, "toml")) != configs.parse("")


def test_the_first_plugin(tmp_path, monkeypatch):
    (tmp_path / "cheapest.py").write_text(blocks("plugins.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    with Sandbox('[strategies.bandit]\nplugin = "cheapest:Cheapest"\ntimeout = 60') as sandbox:
        for price in (3.0, 1.0, 2.0):
            sandbox.item(f"at {price}", attributes={"price": price})
        assert sandbox.recommend("u", count=1).item_ids == ["at 1.0"]


def test_generated_tables_are_current():
    regenerated = runpy.run_path(ROOT / "docs/generate.py")["regenerated"]
    assert not [page for page in PAGES if regenerated(page) != page.read_text()], "run `make docs`"


def test_the_openapi_file_is_current():
    generator = runpy.run_path(ROOT / "docs/openapi.py")
    assert generator["document"]() == json.loads(generator["FILE"].read_text()), "run `make docs`"


def test_links_lead_somewhere():
    links = [
        (page, link) for page in PAGES for link in re.findall(r"]\(([^):#]+)[)#]", page.read_text())
    ]
    assert not [(page.name, link) for page, link in links if not (page.parent / link).exists()]
