"""The strategy against a real model: SmolLM2-360M-Instruct on a private Ollama server."""

import os
import shutil
import socket
import subprocess
import time

import pytest

from support.optional import require
from thawline.testing import Sandbox
from thawline.testing.contract import populate

pytestmark = pytest.mark.slow

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
MODELFILE = '''FROM {folder}
TEMPLATE """{{{{ range .Messages }}}}<|im_start|>{{{{ .Role }}}}
{{{{ .Content }}}}<|im_end|>
{{{{ end }}}}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER num_thread 1
'''


@pytest.fixture(scope="module")
def base_url(tmp_path_factory):
    require(shutil.which("ollama"), "ollama is not on the PATH")
    from huggingface_hub import snapshot_download

    home = tmp_path_factory.mktemp("ollama")
    # Ollama does not follow the links of the hub's cache.
    weights = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    folder = shutil.copytree(weights, home / "weights")
    (home / "Modelfile").write_text(MODELFILE.format(folder=folder))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {"HOME": str(home), "OLLAMA_MODELS": str(home / "models"), "OLLAMA_HOST": address}
    environment = os.environ | settings | {"OLLAMA_NO_CLOUD": "1"}
    with subprocess.Popen(["ollama", "serve"], env=environment) as server:
        try:
            while subprocess.run(["ollama", "list"], env=environment).returncode:
                assert server.poll() is None, "ollama stopped; see the captured output"
                time.sleep(0.2)
            subprocess.run(["ollama", "create", "smol"], env=environment, cwd=home, check=True)
            yield f"http://{address}/v1"
        finally:
            server.terminate()
    shutil.rmtree(home)


def test_a_real_model_searches_and_ranks(base_url):
    with Sandbox(f"""
        [strategies.llm]
        plugin = "llm"
        sources = ["popular"]
        model = "smol"
        base_url = "{base_url}"
        search = true
        shortlist = 10
        wait = 60
        call_timeout = 600
        [placements]
        default = {{ routes = [{{ name = "all", use = "llm" }}], rerank = [], fatigue = 0 }}
    """) as shop:
        populate(shop)
        shop.event("new", "food-2")
        for _ in range(10):
            answer = shop.recommend("new", interests=["baking"])
            if answer.degraded != ["llm has not answered yet"]:
                break
        host = shop.engine.plugins["llm"].plugin.host
    assert not answer.degraded and "llm" in answer.sources
    assert len(set(answer.item_ids)) == 10 and "food-2" not in answer.item_ids
    assert host.counts["calls"] == 2 and not host.counts["failures"]
    assert host.spent["tokens"] == host.counts["tokens"] > 200
