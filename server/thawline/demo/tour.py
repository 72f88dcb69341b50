"""What the demo shows."""

import random
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from rich.console import Console

from thawline.client import Client, Event
from thawline.demo import site
from thawline.domain.errors import ThawlineError
from thawline.runtime.child import THAWLINE, ChildServer, environment

EXPERIMENT = "cold_start"
_CONFIG = f"""
[training]
auto = false

[experiments.{EXPERIMENT}]
placement = "default"
variants = [
  {{ name = "bandit", weight = 50 }},
  {{ name = "popular_only", weight = 50, use = {{ cold = "popular" }} }},
]
"""
_SHOWN_AT = (0, 1, 5, 9, 10)


def run(console: Console, stay: bool) -> None:
    with tempfile.TemporaryDirectory(prefix="thawline-demo-") as name:
        folder = Path(name)
        (folder / "thawline.toml").write_text(_CONFIG)
        articles, clicks = site.write(folder)
        console.print(
            f"A synthetic news site: {len(site.ARTICLES)} invented articles.", style="bold"
        )
        _command(console, folder, "import", "items", articles.name)
        _command(console, folder, "import", "events", clicks.name)
        # The server starts beside the training, and swaps the model in when it appears.
        server = ChildServer(folder)
        try:
            _command(console, folder, "train", "--budget", "8")
            console.print("\n$ thawline serve", style="bold")
            with server, Client(server.address) as client:
                _wait_for_model(client)
                _follow_a_newcomer(console, client)
                if stay:
                    _run_experiment(console, client, server)
        except KeyboardInterrupt:
            console.print("\nStopped, and the demo's data is removed.")
        finally:
            server.process.terminate()


def simulate_readers(client: Client, readers: int) -> None:
    """New readers who click on what they are shown and pay for some, so that there are results."""
    rng = random.Random(1)
    for number in range(readers):
        user_id, sections, last = f"visitor-{number}", [rng.choice(site.SECTIONS)], None
        for _ in range(rng.randint(2, 12)):
            response = client.recommend(user_id)
            shown = [site.BY_ID[item.item_id] for item in response.items]
            appeals = [site.interest(each, sections, last) for each in shown]
            if rng.random() < sum(appeals) / (sum(appeals) + 300):
                (last,) = rng.choices(shown, appeals)
                event = partial(
                    Event, user_id=user_id, item_id=last.item_id, request_id=response.request_id
                )
                paid = [event(type="purchase", value=1.5)] if rng.random() < 0.15 else []
                client.record_events([event(), *paid])


def _command(console: Console, folder: Path, *words: str) -> None:
    console.print(f"\n$ thawline {' '.join(words)}", style="bold")
    if subprocess.run([*THAWLINE, *words], cwd=folder, env=environment(), check=False).returncode:
        raise ThawlineError(f"`thawline {words[0]}` failed")


def _wait_for_model(client: Client) -> None:
    for _ in range(600):
        if client.status().model_version:
            return
        time.sleep(0.1)
    raise ThawlineError("the server did not take up the model")


def _follow_a_newcomer(console: Console, client: Client) -> None:
    console.print("A new reader arrives, who cares about science. The first five of each list:")
    science = [article for article in site.ARTICLES if article.category == "science"]
    for clicks in range(_SHOWN_AT[-1] + 1):
        response = client.recommend("newcomer", variant="bandit")
        shown = [site.BY_ID[item.item_id] for item in response.items]
        if clicks in _SHOWN_AT:
            route = f"route {response.route}, strategy {response.strategy}"
            console.print(f"\nAfter {clicks} clicks: {route}", style="bold")
            for item, article in zip(response.items[:5], shown, strict=False):
                console.print(f"  {article.category:8} {article.title:54} {item.source}")
            if response.degraded:
                console.print(f"  degraded: {response.degraded}")
        choice = next((article for article in shown if article in science), science[0])
        science.remove(choice)
        client.record_events([Event(user_id="newcomer", item_id=choice.item_id)])


def _run_experiment(console: Console, client: Client, server: ChildServer) -> None:
    console.print(f"\nSimulated readers are joining the experiment {EXPERIMENT!r}.")
    console.print(f"gRPC: {server.address}\nConsole: {server.console}", style="bold")
    console.print("Press Ctrl-C to stop.")
    simulate_readers(client, 2_000)
    server.process.wait()
