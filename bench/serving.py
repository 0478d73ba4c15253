"""Starts a server for a benchmark, on a free loopback port and with a cache of its own."""

import json
import os
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def serving(program: Path, model: str, *flags: str, env: dict[str, str] | None = None) -> Iterator[str]:
    """Yields the server's URL."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "log"
        command = [str(program), "serve", model, "--port", "0", "--cache-dir", folder, *flags]
        with log.open("w") as stderr:
            server = subprocess.Popen(command, stderr=stderr, env=os.environ | (env or {}))
        try:
            while not (found := re.search(r"serving .* at (\S+)\n", log.read_text())):
                if server.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.05)
            yield found[1]
        finally:
            server.kill()
            server.wait()


def post(url: str, body: dict[str, Any]) -> Any:
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)
