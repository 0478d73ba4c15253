"""llama.cpp's server, from HEARTH_LLAMA_SERVER."""

import os
import subprocess

import httpx
from hearth_server import wait_for

PORT = 8080  # in a network namespace of our own


class LlamaServer:
    def __init__(self, model, folder, name, *flags):
        self.name, self.url = name, f"http://127.0.0.1:{PORT}"
        command = [os.environ["HEARTH_LLAMA_SERVER"], "--model", model, "--port", str(PORT), "--offline", *flags]
        log_file = folder / "llama-server.log"
        with log_file.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

        def is_ready():
            assert self.process.poll() is None, log_file.read_text()
            try:
                return httpx.get(f"{self.url}/health", trust_env=False).is_success
            except httpx.TransportError:
                return False

        wait_for(is_ready, 600)

    def stop(self):
        self.process.kill()
        self.process.wait()
