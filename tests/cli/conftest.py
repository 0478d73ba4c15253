import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@pytest.fixture
def deaf_url():
    """A port that is ours, and refuses connections."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


class Mock(ThreadingHTTPServer):
    """An OpenAI-compatible server. `answer(request)` yields its events, or returns a status to refuse with."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.keys = [], []
        self.over = threading.Event()
        self.answer = lambda request: [self.delta(content="Hello."), self.end()]

    @staticmethod
    def delta(**fields):
        return {"choices": [{"delta": fields}]}

    @staticmethod
    def end(**fields):
        return {"choices": [{"delta": {}, "finish_reason": "stop"}]} | fields


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, body=b""):
        self.server.keys.append(self.headers["Authorization"])
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.reply(200, b'{"data": [{"id": "mock"}]}')

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        events = self.server.answer(self.server.requests[-1])
        if isinstance(events, int):
            return self.reply(events, json.dumps({"error": {"message": "no \x1b[31mway"}}).encode())
        try:
            self.reply(200)
            for event in events:
                self.wfile.write(f": a comment\r\ndata: {json.dumps(event)}\r\n\r\n".encode())
        except ConnectionError:
            pass

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mock():
    with Mock() as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.over.set()
        running.shutdown()
