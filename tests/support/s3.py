"""An S3 server of our own on loopback: SeaweedFS, whose `weed` has to be on the PATH."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from unittest.mock import patch

import pytest

from support.optional import require

_PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


@contextmanager
def s3_bucket(folder):
    """Gives a bucket's URL, and points the AWS variables at it meanwhile."""
    require(shutil.which("weed"), "SeaweedFS is not installed (conda-forge has `seaweedfs`)")
    s3fs = pytest.importorskip("s3fs")
    with ExitStack() as probes:
        ports = {
            name: probes.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in _PORTS
        }
    command = [
        *("weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={folder}"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=50"),
        *("-s3.port.iceberg=0", *(f"-{name}={port}" for name, port in ports.items())),
    ]
    with (
        patch.dict(os.environ, _variables(ports["s3.port"])),
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server,
    ):
        try:
            _wait_for(ports["s3.port"], server, folder / "log")
            s3fs.S3FileSystem().mkdir("models")
            yield "s3://models"
        finally:
            server.kill()
            s3fs.S3FileSystem.clear_instance_cache()


@contextmanager
def silent_s3():
    """Gives the URL of a bucket whose server takes connections and never answers."""
    s3fs = pytest.importorskip("s3fs")
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        patch.dict(os.environ, _variables(server.getsockname()[1])),
    ):
        try:
            yield "s3://models"
        finally:
            s3fs.S3FileSystem.clear_instance_cache()


def _variables(port):
    return {
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }


def _wait_for(port, server, log):
    deadline = time.monotonic() + 90
    while True:
        with suppress(ConnectionError):
            return socket.create_connection(("127.0.0.1", port)).close()
        assert server.poll() is None and time.monotonic() < deadline, log.read_text()
        time.sleep(0.2)
