import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar

import pytest

from thawline.testing import RerankerContract, Sandbox, StrategyContract
from thawline.testing.contract import populate


class TestNextItem(StrategyContract):
    plugin = "thawline_examples.next_item:NextItem"


class FrontPage(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(["food-7", "unknown", "tech-2"]).encode())


class TestEditors(StrategyContract):
    plugin = "thawline_examples.editors:Editors"

    @pytest.fixture(autouse=True, scope="class")
    @classmethod
    def front_page(cls):
        with ThreadingHTTPServer(("127.0.0.1", 0), FrontPage) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            cls.options = {"url": f"http://127.0.0.1:{server.server_port}"}
            yield
            server.shutdown()

    def test_keeps_the_editors_order(self, fitted):
        assert fitted.recommend("nobody", count=2).item_ids == ["food-7", "tech-2"]


class TestPromote(RerankerContract):
    plugin = "thawline_examples.promote:Promote"
    options: ClassVar = {"boosts": {"food": 100}, "pins": {"tech-19": 3}}

    def test_boosts_and_pins_only_what_is_eligible(self):
        with Sandbox(self.config()) as sandbox:
            populate(sandbox)
            answer = sandbox.recommend("new", count=4)
            assert [item_id[:4] for item_id in answer.item_ids] == ["food", "food", "tech", "food"]
            assert (answer.item_ids[2], answer.reasons[2]) == ("tech-19", "Featured")
            sandbox.item("tech-19", hidden=True)
            assert "tech-19" not in sandbox.recommend("new").item_ids
