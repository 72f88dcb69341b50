"""An address at which only this process's user can reach its gRPC server."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import grpc


@contextmanager
def private_address(server: grpc.aio.Server) -> Iterator[str]:
    """It must stay reachable, since connections are renewed at `max_connection_age`."""
    with tempfile.TemporaryDirectory(prefix="thawline-") as folder:
        server.add_insecure_port(f"unix:{folder}/s")
        if sys.platform != "linux":
            yield f"unix:{folder}/s"
            return
        # A descriptor reaches the socket with no file left for a cleaner, or behind after a kill.
        descriptor = os.open(f"{folder}/s", os.O_PATH)
    try:
        yield f"unix:/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)
