"""Runs build/hearth for the tests, on a free loopback port."""

import json
import os
import random
import re
import signal
import socket
import subprocess
import time
from pathlib import Path
from types import MappingProxyType

import anthropic
import httpx
import openai

BUILD = Path(os.environ.get("HEARTH_BUILD", Path(__file__).parents[2] / "build"))
WARM = 32
# For a test that counts computed tokens, to which a wrong draft would add.
NO_DRAFTS = ("--draft", "none")
# A reply of reasoning in capitals has only one spelling in tokens, so a server that did not sample it renders it alike.
ONE_SPELLING = {
    "logit_bias": dict.fromkeys(map(str, range(ord("A"), ord("Z") + 1)), 100),
    "chat_template_kwargs": {"enable_thinking": True},
}
END_OF_TURN = 961  # <|im_end|> in the synthetic vocabulary


def prose(seed, words):
    """About one token a word in the synthetic vocabulary."""
    rng = random.Random(seed)
    return " ".join(rng.choice("abcdefghijklmnopqrstuvwxyz") for _ in range(words))


def synthesize(path, shape="tiny", *options):
    subprocess.run([BUILD / "model_tool", "synth", shape, path, *options], check=True)
    return path


def hearth(*arguments, **options):
    return subprocess.run([BUILD / "hearth", *arguments], capture_output=True, text=True, timeout=300, **options)


def is_build_9222():
    """The oldest libllama that is allowed, which lacks some architectures."""
    return "libllama build 9222" in hearth("--version").stdout


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


class Server:
    DEFAULTS = MappingProxyType({"--port": "0", "--cache-min-free": "0", "--gpu-layers": "0", "--ctx-size": "32768"})

    def __init__(self, model, folder, *flags, program="hearth", **popen):
        self.model, self.flags, self.program, self.popen = model, list(flags), program, popen
        self.cache_dir = folder / "cache"
        self.store = self.cache_dir / "hearth-store"
        self.log_file = folder / f"server-{id(self)}.log"
        self.process = None
        self.start()

    def start(self):
        flags = (
            self.DEFAULTS | {"--cache-dir": self.cache_dir} | dict(zip(self.flags[::2], self.flags[1::2], strict=True))
        )
        named = self.model if isinstance(self.model, list) else [self.model] if self.model else []
        command = [BUILD / self.program, "serve", *named, *(f"{flag}={value}" for flag, value in flags.items())]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, **self.popen)

        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"serving .* at (\S+)\n", self.log)

        self.url = wait_for(address, 600)[1]
        self.port = int(self.url.rsplit(":", 1)[1])
        key = flags.get("--api-key", "none")
        self.http = httpx.Client(base_url=self.url, timeout=300, trust_env=False)
        self.openai = openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0, http_client=self.http)
        self.anthropic = anthropic.Anthropic(base_url=self.url, api_key=key, max_retries=0, timeout=300)

    def stop(self, how=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(how)
            assert self.process.wait(60) == (-how if how == signal.SIGKILL else 0), self.log
        assert self.process.returncode not in (-signal.SIGABRT, -signal.SIGSEGV), self.log
        self.http.close()
        self.anthropic.close()

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.start()

    @property
    def log(self):
        return self.log_file.read_text()

    def stats(self):
        return self.http.get("/v1/cache/stats").json()

    def published(self):
        """Waits until nothing is left to publish."""
        wait_for(lambda: self.stats()["shared"]["pending"] == 0)

    def computed(self):
        return self.stats()["tokens"]["computed"]

    def chat(self, messages, **options):
        options = {"model": "any", "max_tokens": 20, "temperature": 0} | options
        return self.openai.chat.completions.create(messages=messages, **options)

    def begin(self, path, body, small_window=False, port=None):
        """Sends a request, and returns the socket without reading from it. `port` is that of a balancer."""
        connection = socket.socket()
        if small_window:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.settimeout(300)
        connection.connect(("127.0.0.1", port or self.port))
        content = json.dumps(body).encode()
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {len(content)}"
        connection.sendall(f"{head}\r\n\r\n".encode() + content)
        return connection

    def running(self):
        return self.http.get("/v1/cache/turns").json()["running"]


class ScriptedServer(Server):
    """The real engine and cache, under replies that the test writes."""

    def __init__(self, model, folder, *flags, env=os.environ):
        self.scripts = folder
        env = env | {"HEARTH_SCRIPTS": str(folder)}
        super().__init__(model, folder, *flags, program="hearth_scripted", env=env)

    def says(self, text):
        """The extra body of a request that gets `text` as the model's raw reply."""
        seed = len(list(self.scripts.glob("*.txt"))) + 1
        (self.scripts / f"{seed}.txt").write_text(text)
        return {"seed": seed}


def events(lines):
    """The JSON of each server-sent event."""
    return (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {"))


def tool_call(name, **arguments):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"
