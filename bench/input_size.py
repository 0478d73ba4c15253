#!/usr/bin/env python3
"""Sends requests of each kind at a size, and at ten times that, and prints how time and memory grow. Linux only.

They go to count_tokens, which reads, renders and tokenises a request but does not run the model. A schema is only read
when there is a reply to steer, so those ask for one token.
"""

import argparse
import contextlib
import random
import time
import urllib.error
from collections.abc import Callable
from pathlib import Path
from typing import Any

from serving import serve_hearth

Body = dict[str, Any]

COUNT = "/v1/messages/count_tokens"
CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]


def prose(size: int) -> str:
    words = ["the", "cache", "of", "state", "returns", "def", "value(x):\n", "42"]
    return " ".join(random.choices(words, k=size // 5))


def said(text: str) -> Body:
    return {"messages": [{"role": "user", "content": text}]}


def turns(count: int) -> Body:
    return {"messages": [{"role": ("user", "assistant")[i % 2], "content": prose(400)} for i in range(count + 1)]}


def strings(count: int) -> Body:
    names = [f"field_{i}" for i in range(count)]
    return {"type": "object", "properties": dict.fromkeys(names, {"type": "string"}), "required": names}


def tools(count: int) -> Body:
    listed = [{"name": f"tool_{i}", "description": prose(1000), "input_schema": strings(5)} for i in range(count)]
    return {"messages": HELLO, "tools": listed}


def schema(count: int) -> Body:
    members = {f"part_{i}": strings(10) for i in range(count // 10)}
    wanted = {"type": "object", "properties": members, "required": list(members)}
    form = {"type": "json_schema", "json_schema": {"name": "parts", "schema": wanted}}
    return {"messages": HELLO, "max_tokens": 1, "response_format": form}


# The first size is about the most that an agent sends.
KINDS: list[tuple[str, str, Callable[[int], Body], int]] = [
    ("Text, in bytes", COUNT, lambda size: said(prose(size)), 200_000),
    ("One word, in bytes", COUNT, lambda size: said("a" * size), 200_000),
    ("One run of spaces, in bytes", COUNT, lambda size: said("a" + " " * size + "b"), 200_000),
    ("Messages", COUNT, turns, 400),
    ("Tools", COUNT, tools, 100),
    ("Properties of an enforced schema", CHAT, schema, 300),
]


def cost(options: argparse.Namespace, route: str, body: Body, refused: bool = False) -> tuple[float, float]:
    """The least seconds of a few tries, and the MiB that they add to a new server's peak."""
    with serve_hearth(options.hearth, options.model, "--ctx-size", "4096") as server:
        server.post(CHAT, {"messages": HELLO, "max_tokens": 1})
        before = server.peak_mib()
        seconds = []
        for _ in range(1 if refused else options.repeats):
            began = time.perf_counter()
            with contextlib.suppress(*[urllib.error.HTTPError] * refused):
                server.post(route, body)
            seconds.append(time.perf_counter() - began)
        return min(seconds), server.peak_mib() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--hearth", type=Path, default=Path("build/hearth"))
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    random.seed(1)
    for name, route, make, size in KINDS:
        (small_s, small_mib), (large_s, large_mib) = (cost(options, route, make(n)) for n in (size, 10 * size))
        print(
            f"{name}: {size:,} take {small_s * 1000:.0f} ms and {small_mib:.0f} MiB; "
            f"ten times as many {large_s * 1000:.0f} ms ({large_s / small_s:.1f} times) and {large_mib:.0f} MiB"
        )
    # The last is over the limit on text, and the others are just within it.
    for name, unit, size in [
        ("text", prose(1 << 20), 15),
        ("one word", "a", 15),
        ("spaces", " ", 15),
        ("text", "a ", 100),
    ]:
        seconds, mib = cost(options, CHAT, said(f"a{unit * ((size << 20) // len(unit))}b"), refused=True)
        print(f"Refusing {size} MiB of {name}: {seconds:.1f} s and {mib:.0f} MiB")


if __name__ == "__main__":
    main()
