import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from thawline.testing import StrategyContract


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
