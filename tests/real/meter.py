"""Stands between pi and either server: gives both the same sampling and bounds, and measures what comes back."""

import json
import re
from dataclasses import dataclass, field

import jsonschema
from hearth_server import Server, events

from ..clients.proxy import Exchange, Handler, Proxy

CONTEXT = 16384
# For one attempt. They are not in seconds, so that a slower server or a busy machine loses no bug.
MOST_TURNS, MOST_REPLY_TOKENS = 6, 600
# Greedy, so that luck does not decide a comparison of eight bugs. Each server ignores the other's name for a penalty.
SAMPLING = {"temperature": 0, "presence_penalty": 0, "repetition_penalty": 1, "repeat_penalty": 1}
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
# Given the choice, the model writes a file in the same reply that asks to read it.
ONE_CALL = {"parallel_tool_calls": False}
# The start of a call that the server left in the text, with or without its marker.
UNPARSED_CALL = re.compile(r'(?:<tool_call>\s*)?\{\s*"name"\s*:|<tool_call>')


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # each a name, and the text of its arguments
    prompt: int = 0
    cached: int = 0
    written: int = 0


def read_reply(exchange):
    reply, calls = Reply(), {}
    for chunk in events(exchange.response.decode().splitlines()):
        for choice in chunk.get("choices", []):
            reply.text += choice["delta"].get("content") or ""
            for part in choice["delta"].get("tool_calls") or []:
                call = calls.setdefault(part["index"], ["", ""])
                call[0] += part["function"].get("name") or ""
                call[1] += part["function"].get("arguments") or ""
        if usage := chunk.get("usage"):
            reply.prompt, reply.written = usage["prompt_tokens"], usage["completion_tokens"]
            reply.cached = usage["prompt_tokens_details"]["cached_tokens"]
    reply.calls = list(calls.values())
    return reply


def judge_calls(exchange):
    """For each call that the model tried: whether it came as a call of an offered tool, and fits that tool's schema."""
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in exchange.body["tools"]}

    def is_well_formed(name, arguments):
        try:
            return jsonschema.Draft202012Validator(schemas[name]).is_valid(json.loads(arguments))
        except (KeyError, ValueError):
            return False

    reply = read_reply(exchange)
    return [is_well_formed(*call) for call in reply.calls] + [False] * len(UNPARSED_CALL.findall(reply.text))


class MeterHandler(Handler):
    def answer(self, status, body):
        content = json.dumps(body).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        server = self.server.proxy.server
        if isinstance(server, Server):
            return self.forward()
        # `hearth launch` needs a context size, which llama-server's list lacks.
        self.answer(200, {"data": [{"id": server.name, "max_model_len": CONTEXT}]})

    def do_POST(self):
        meter = self.server.proxy
        if len(meter.exchanges) < MOST_TURNS and meter.tokens_left() > 0:
            return self.forward()
        self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(400, {"error": {"message": "the attempt is over"}})


class Meter(Proxy):
    handler = MeterHandler

    def __init__(self, server):
        super().__init__(server, scripts=None)

    def tokens_left(self):
        return MOST_REPLY_TOKENS - sum(read_reply(exchange).written for exchange in self.exchanges)

    def record(self, path, headers, body):
        limit = dict.fromkeys(["max_tokens", "max_completion_tokens"], self.tokens_left())
        self.exchanges.append(Exchange(path, body, None, headers))
        return self.exchanges[-1], json.dumps(body | SAMPLING | NO_THINKING | ONE_CALL | limit).encode()
