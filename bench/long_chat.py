"""What a turn costs as its conversation grows, and what a stop costs as the conversations multiply.

Usage: long_chat.py HEARTH MODEL.gguf [TURNS] [CONVERSATIONS]. With the `tiny` shape the model's own time is small.
Linux only.
"""

import json
import os
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from serving import Server, serve

SAMPLED_TURNS = 50
# Longer than the server waits before it writes its state.
IDLE_SECONDS = 5


def processor_seconds(server: Server) -> float:
    """From the clock that Linux keeps for a process, whose id is as `clock_getcpuclockid` makes it."""
    return time.clock_gettime((~server.pid << 3) | 2)


def seconds_of(server: Server, route: str, body: dict[str, Any]) -> tuple[float, Any]:
    before = processor_seconds(server)
    answer = server.post(route, body)
    return processor_seconds(server) - before, answer


def parse_seconds(server: Server, body: dict[str, Any]) -> float:
    """The server reads and parses all of a request before it finds that `n` is wrong."""
    before = processor_seconds(server)
    try:
        server.post("/v1/chat/completions", body | {"n": 0})
    except OSError:
        return processor_seconds(server) - before
    sys.exit("a request with n = 0 was answered")


def long_chat(command: list[Any], turns: int, retrieval: bool) -> None:
    history = [{"role": "system", "content": "Answer briefly."}]
    samples: list[tuple[float, float]] = []
    marks = {turns // 20, turns // 2, turns}
    with tempfile.TemporaryDirectory() as folder, serve([*command, "--cache-dir", folder]) as server:
        for turn in range(1, turns + 1):
            question = {"role": "user", "content": f"And {turn}?"}
            asked = question | {"content": f"Found: shelf {turn} holds jars.\n\nAnd {turn}?"} if retrieval else question
            body = {"messages": [*history, asked], "max_tokens": 2, "temperature": 0}
            seconds, answer = seconds_of(server, "/v1/chat/completions", body)
            history += [question, {"role": "assistant", "content": answer["choices"][0]["message"]["content"]}]
            if any(0 <= mark - turn < SAMPLED_TURNS for mark in marks):
                report = answer["hearth"]
                model_seconds = report["prefill_seconds"] + report["decode_seconds"]
                samples.append((seconds - model_seconds, parse_seconds(server, body)))
            if turn in marks:
                own, parse = (statistics.median(column) for column in zip(*samples[-SAMPLED_TURNS:], strict=True))
                journal = server.get("/v1/cache/stats")["journal"]["bytes"]
                rows = len(server.get("/v1/cache/conversations")["conversations"])
                print(
                    f"{'retrieval' if retrieval else 'plain'}, turn {turn}: {len(json.dumps(body)) / 1000:.0f} kB, "
                    f"{1000 * own:.2f} ms beside the model, {1000 * parse:.2f} ms to parse, ratio {own / parse:.1f}; "
                    f"journal {journal / 1e6:.1f} MB in {rows} conversations"
                )


def stop(server: Server) -> float:
    start = time.perf_counter()
    os.kill(server.pid, signal.SIGTERM)
    os.waitid(os.P_PID, server.pid, os.WEXITED | os.WNOWAIT)
    return time.perf_counter() - start


def many_chats(command: list[Any], conversations: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "hearth-store"
        for label, count in (("new", conversations), ("stored, and one new", 1)):
            with serve([*command, "--cache-dir", folder]) as server:
                for number in range(count):
                    messages = [{"role": "user", "content": f"{label} {number}: what is on the shelf?"}]
                    server.post("/v1/chat/completions", {"messages": messages, "max_tokens": 2})
                time.sleep(IDLE_SECONDS)
                before = set(store.iterdir())
                seconds = stop(server)
            sizes = [file.stat().st_size for file in set(store.iterdir()) - before]
            plain = plain_writes(Path(folder), sizes)
            print(
                f"SIGTERM with {conversations} conversations {label}: {seconds:.2f} s for {len(sizes)} files of "
                f"{sum(sizes) / 1e6:.1f} MB, {plain:.2f} s to write and sync them plainly"
            )


def plain_writes(folder: Path, sizes: list[int]) -> float:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        start = time.perf_counter()
        for number, size in enumerate(sizes):
            with (Path(scratch) / str(number)).open("wb", buffering=0) as file:
                file.write(bytes(size))
                os.fsync(file.fileno())
        return time.perf_counter() - start


def main() -> None:
    program, model, *rest = sys.argv[1:]
    turns, conversations = [*map(int, rest), *(2000, 5000)[len(rest) :]]
    command = [program, "serve", model, "--ctx-size", "131072", "--threads", "1", "--cache-min-free", "0"]
    for retrieval in (False, True) if turns else ():
        long_chat(command, turns, retrieval)
    if conversations:
        many_chats(command, conversations)


if __name__ == "__main__":
    main()
