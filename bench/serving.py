"""Starts a server for a benchmark, on a free loopback port."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class Server:
    def __init__(self, port: int, process: subprocess.Popen[bytes]) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.process, self.pid = process, process.pid
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def is_ready(self) -> bool:
        try:
            self.opener.open(f"{self.url}/health").close()
        except OSError:
            return False
        return True

    def get(self, route: str) -> Any:
        with self.opener.open(self.url + route) as reply:
            return json.load(reply)

    def send(self, route: str, body: dict[str, Any]) -> Any:
        headers = {"Content-Type": "application/json"}
        return self.opener.open(urllib.request.Request(self.url + route, json.dumps(body).encode(), headers))

    def post(self, route: str, body: dict[str, Any]) -> Any:
        with self.send(route, body) as reply:
            return json.load(reply)

    def stream(self, route: str, body: dict[str, Any]) -> Iterator[Any]:
        with self.send(route, body | {"stream": True}) as reply:
            yield from (json.loads(line[5:]) for line in reply if line.startswith(b"data: {"))

    def stop(self) -> None:
        """Lets it save what it wants to."""
        self.process.terminate()
        self.process.wait()

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


@contextmanager
def serve(command: list[Any], env: dict[str, str] | None = None) -> Iterator[Server]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    words = [str(word) for word in [*command, "--host", "127.0.0.1", "--port", port]]
    env = dict(os.environ) | (env or {})
    with tempfile.TemporaryFile() as log, subprocess.Popen(words, stdout=log, stderr=log, env=env) as process:
        try:
            server = Server(port, process)
            while not server.is_ready():
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(f"{words[0]} failed:\n{log.read()[-2000:].decode(errors='replace')}")
                time.sleep(0.05)
            yield server
        finally:
            process.kill()


@contextmanager
def serve_hearth(program: Path, model: str, *flags: str, env: dict[str, str] | None = None) -> Iterator[Server]:
    """With a cache of its own."""
    with (
        tempfile.TemporaryDirectory() as folder,
        serve([program, "serve", model, "--cache-dir", folder, *flags], env) as server,
    ):
        yield server
