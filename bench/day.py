#!/usr/bin/env python3
"""Plays one agent's day on real weights against Hearth, llama-server and ik_llama.cpp, and counts every second.

Every server writes its own replies, greedily and to the same lengths. The agent never pauses, so none has idle time.
"""

import argparse
import json
import os
import shlex
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from day_story import Day, Message
from serving import Server, serve

CONTEXT = 8192
GREEDY = {"temperature": 0, "presence_penalty": 0, "repetition_penalty": 1, "repeat_penalty": 1}
# Drafts from the text so far. For ik_llama.cpp these were faster than its suffix drafts.
# Both peers keep other conversations in RAM by default.
LLAMA_FLAGS = "-fa on --spec-type ngram-simple --spec-ngram-simple-size-n 4 --spec-ngram-simple-size-m 16"
IK_FLAGS = "-rtr --spec-type ngram-mod:n_max=16,n_min=2,ngram_size_n=8"


@dataclass
class Tally:
    prefill: float = 0  # until each reply's first token
    decoding: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by the kind of reply
    written: int = 0
    seconds: float = 0

    def row(self, name: str) -> str:
        decoding = sum(self.decoding.values())
        parts = [self.prefill, decoding, self.seconds - self.prefill - decoding, self.seconds]
        cells = "".join(f"{part:>10.1f}" for part in parts)
        return f"{name:<14}{cells}{self.decoding['edit']:>10.1f}{self.written:>8}"


class Player:
    def __init__(self, command: list[Any], end_token: int, has_slots: bool) -> None:
        self.command, self.end_token, self.has_slots = command, end_token, has_slots
        self.tally = Tally()

    def ask(self, server: Server, kind: str, messages: list[Message], tokens: int) -> str:
        body = {"model": "any", "messages": messages, "max_tokens": tokens, "logit_bias": {self.end_token: -100}}
        body |= GREEDY | {"stream_options": {"include_usage": True}}
        started, first, pieces, written = time.monotonic(), None, [], 0
        for chunk in server.stream("/v1/chat/completions", body):
            pieces += [text for choice in chunk.get("choices", []) if (text := choice["delta"].get("content"))]
            first = first or (time.monotonic() if pieces else None)
            written = (chunk.get("usage") or {}).get("completion_tokens", written)
        if first is None or written != tokens:
            sys.exit(f"{self.command[0]} was to write {tokens} tokens, and wrote {written}: {json.dumps(pieces)}")
        self.tally.prefill += first - started
        self.tally.decoding[kind] += time.monotonic() - first
        self.tally.written += written
        return "".join(pieces)

    def play(self) -> Tally:
        """No agent saves a peer's slot for a restart, but its owner could, so we do."""
        day, started = Day(lambda *request: self.ask(server, *request)), time.monotonic()
        with serve(self.command) as server:
            day.before_restart()
            if self.has_slots:
                server.post("/slots/0?action=save", {"filename": "day"})
            server.stop()
        with serve(self.command) as server:
            if self.has_slots:
                server.post("/slots/0?action=restore", {"filename": "day"})
            day.after_restart()
            self.tally.seconds = time.monotonic() - started
        return self.tally


def players(options: argparse.Namespace, folder: Path) -> dict[str, Player]:
    def peer(program: Path, flags: str) -> Player:
        command = [program, "-m", options.model, "-t", options.threads, "-ngl", 0, "-c", CONTEXT, "-np", 1, "--jinja"]
        return Player([*command, "--slot-save-path", folder, *shlex.split(flags)], options.end_token, True)

    command = [options.hearth, "serve", options.model, "--threads", options.threads, "--gpu-layers", 0]
    command += ["--ctx-size", CONTEXT, "--cache-dir", folder, *shlex.split(options.hearth_flags)]
    every = {"Hearth": Player(command, options.end_token, False)}
    if options.llama:
        every["llama-server"] = peer(options.llama, options.llama_flags)
    if options.ik:
        every["ik_llama.cpp"] = peer(options.ik, options.ik_flags)
    return every


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("end_token", type=int, help="the id that ends a reply, which is ruled out; 2 for SmolLM2")
    parser.add_argument("--llama", type=Path, help="llama.cpp's llama-server")
    parser.add_argument("--ik", type=Path, help="ik_llama.cpp's llama-server")
    parser.add_argument("--llama-flags", default=LLAMA_FLAGS)
    parser.add_argument("--ik-flags", default=IK_FLAGS)
    parser.add_argument("--hearth-flags", default="")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--hearth", default="build/hearth")
    options = parser.parse_args()

    # Or the first server alone would wait for the disk.
    options.model.read_bytes()
    print(f"{'seconds':<14}{'prefill':>10}{'decoding':>10}{'the rest':>10}{'all':>10}{'in edits':>10}{'tokens':>8}")
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, player in players(options, Path(folder)).items():
            tally = player.play()
            seconds[name] = tally.seconds
            print(tally.row(name), flush=True)
    ours = seconds.pop("Hearth")
    if seconds:
        print(f"Hearth is {min(seconds.values()) / ours:.2f} times as fast as the fastest peer")


if __name__ == "__main__":
    main()
