"""An OpenAI-compatible server on loopback that answers as a test tells it to."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish_reason="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return 200, {
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100},
    }


def failure(status, message="it went wrong", retry_after=None):
    headers = {"Retry-After": retry_after} if retry_after else {}
    return status, {"error": {"message": message}}, headers


def prompt_of(body):
    return body["messages"][-1]["content"]


def candidates(body):
    """The prompt's numbered lines, by number."""
    return {int(n): text for n, text in re.findall(r"^(\d+)\. (.*)$", prompt_of(body), re.M)}


def preferring(word=""):
    """A script that picks the candidates with this word."""

    def script(body):
        numbers = [number for number, text in candidates(body).items() if word in text]
        return completion(json.dumps({"ranking": numbers[:10]}))

    return script


def noting(appeal=lambda line, lines: 1 + len(line) % 7, keywords=("cosy",)):
    """A script that writes notes on each numbered line whose `appeal` is not None."""

    def script(body):
        lines = candidates(body)
        appeals = {number: appeal(line, list(lines.values())) for number, line in lines.items()}
        entries = [
            {"number": number, "appeal": value, "keywords": keywords}
            for number, value in appeals.items()
            if value is not None
        ]
        return completion(json.dumps({"items": entries}))

    return script


class LlmServer:
    """`script` turns a request's body into a status, a reply and perhaps headers.

    Clear `gate` to stall.
    """

    def __init__(self):
        self.script = preferring()
        self.bodies, self.headers, self.paths = [], [], []
        self.gate = threading.Event()
        self.gate.set()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.gate.set()
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        owner = self.server.owner
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        owner.headers.append(self.headers)
        owner.paths.append(self.path)
        owner.bodies.append(body)
        owner.gate.wait(60)
        status, reply, *headers = owner.script(body)
        content = json.dumps(reply).encode()
        try:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            for header in dict(*headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)
        except ConnectionError:
            pass  # the client gave up, as some tests mean it to

    def log_message(self, *_):
        pass
