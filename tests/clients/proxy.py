"""Stands between a client and hearth_scripted: chooses each reply, and records what passed."""

import contextlib
import http.client
import itertools
import json
import re
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from hearth_server import wait_for

from .pieces import latest_text, tool_names

GENERATING = ("/v1/chat/completions", "/v1/responses", "/v1/messages")
ASIDE = 'Nothing to weigh.\n</think>\n\n{"title":"Pantry check"}'


@dataclass(eq=False)
class Exchange:
    path: str
    body: dict
    step: str | None  # None for what the client asks on its own account, such as a title
    headers: dict = field(default_factory=dict)
    script: str = ""
    status: int = 0
    response: bytes = b""
    log: dict = field(default_factory=dict)  # the fields of the server's line about it
    done: bool = False


@dataclass
class Step:
    name: str | None
    cue: str  # what the request says after the last reply
    script: str | Callable[[str], str]  # or a function of what the request says after the last reply
    any_request: bool = False  # also one without tools


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        proxy = self.server.proxy
        path = self.path.partition("?")[0]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        exchange = Exchange(path, {}, None)
        headers = {name: value for name, value in self.headers.items() if name.lower() != "content-length"}
        if path in GENERATING:
            exchange, body = proxy.record(path, headers, json.loads(body))
        with contextlib.closing(http.client.HTTPConnection(proxy.server.url.removeprefix("http://"))) as upstream:
            upstream.request(self.command, self.path, body or None, headers)
            threading.Thread(target=self.hang_up_together, args=[upstream.sock], daemon=True).start()
            with upstream.getresponse() as response, contextlib.suppress(ConnectionError, http.client.IncompleteRead):
                exchange.status = response.status
                self.relay(response, exchange)
        if response.status != 200 and path.startswith(GENERATING):
            proxy.failures.append(f"{path}: {response.status} {exchange.response.decode()}")
        if uid := response.getheader("X-Request-Id"):
            exchange.log = proxy.log_of(uid)
        exchange.done = True

    def hang_up_together(self, upstream):
        """The server must learn of an interrupt as soon as it would without a proxy."""
        with contextlib.suppress(OSError):
            self.connection.recv(1, socket.MSG_PEEK)
        with contextlib.suppress(OSError):
            upstream.shutdown(socket.SHUT_RDWR)

    def relay(self, response, exchange):
        """Passes on each byte as it comes and adds none, so that the client's timeouts see the server's own pace."""
        self.close_connection = True
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in ("connection", "keep-alive"):
                self.send_header(name, value)
        self.send_header("Connection", "close")
        self.end_headers()
        while data := response.read1():
            exchange.response += data
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data) if response.chunked else data)
        if response.chunked:
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_HEAD = do_POST = forward


class Proxy:
    handler = Handler

    def __init__(self, server, scripts):
        self.server, self.scripts = server, scripts
        self.steps, self.exchanges, self.failures = [], [], []
        self.seeds, self.lock = itertools.count(1), threading.Lock()
        self.listen(0)

    def listen(self, port):
        self.http = ThreadingHTTPServer(("127.0.0.1", port), self.handler)
        self.http.proxy = self
        self.url = f"http://127.0.0.1:{self.http.server_port}"
        threading.Thread(target=self.http.serve_forever, daemon=True).start()

    def close(self):
        self.http.shutdown()
        self.http.server_close()

    def restart_server(self, down_seconds):
        """The proxy's port closes with the server's, so that a client meets what it would without a proxy."""
        self.close()
        self.server.process.terminate()
        # The new server starts its log afresh.
        wait_for(self.idle)
        assert self.server.process.wait(60) == 0
        time.sleep(down_seconds)
        self.server.restart()
        self.listen(self.http.server_port)

    def of(self, step):
        return [exchange for exchange in self.exchanges if exchange.step == step]

    def idle(self):
        return all(exchange.done for exchange in self.exchanges)

    def record(self, path, headers, body):
        """Returns the record of a request, and the body to send in its place."""
        # A title request quotes the user too, but it comes without tools or asks for JSON.
        wants_json = "format" in (body.get("text") or {}) or "format" in (body.get("output_config") or {})
        latest, is_turn = latest_text(body), tool_names(body) and not wants_json
        with self.lock:
            fitting = [step for step in self.steps if step.cue in latest and (is_turn or step.any_request)]
            step = fitting[-1] if fitting else Step(None, "", ASIDE)
            script = step.script(latest) if callable(step.script) else step.script
            exchange = Exchange(path, body, step.name, headers, script)
            self.exchanges.append(exchange)
            seed = next(self.seeds)
        (self.scripts / f"{seed}.txt").write_text(script)
        return exchange, json.dumps(body | {"seed": seed}).encode()

    def log_of(self, uid):
        line = wait_for(lambda: re.search(rf"uid={uid} (HIT|MISS) .*\n", self.server.log), 1800)[0]
        return {key: int(value) if value.isdigit() else value for key, value in re.findall(r"(\w+)=(\S+)", line)}
