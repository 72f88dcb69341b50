"""`thawline serve` as a child process on free ports, for the demo, tests and benchmarks."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from thawline.domain.errors import ThawlineError

THAWLINE = (sys.executable, "-m", "thawline")


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Ours without Thawline's own variables, which may point at a production database."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("THAWLINE_")}
    return kept | dict(extra or {})


class ChildServer:
    """Serves from `folder`, with its thawline.toml, and logs to its server.log."""

    def __init__(self, folder: Path, *flags: str, env: Mapping[str, str] | None = None) -> None:
        self.log = folder / "server.log"
        ports = [f"{flag}=0" for flag in ("--port", "--http-port") if flag not in flags]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*THAWLINE, "serve", *ports, *flags],
                cwd=folder,
                env=environment(env),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def __enter__(self) -> Self:
        """Waits until it serves."""
        assert self.process.stdout
        for line in self.process.stdout:
            if found := re.search(r"gRPC on (\S+), console on (\S+)", line):
                self.address, self.console = found.groups()
                return self
        self.stop()
        raise ThawlineError(f"the server did not start: {self.log.read_text()[-3000:]}")

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        with self.process:  # which waits for it, and closes its pipe
            self.process.terminate()
