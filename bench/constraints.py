"""What constrained sampling costs the reply that is constrained, and a reply beside it.

Usage: constraints.py HEARTH MODEL.gguf CALL_MARKER_ID. With random weights nearly every token that is drawn is refused,
which is the slow case.
"""

import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from serving import Server, serve_hearth

Json = dict[str, Any]
ROUNDS = 5
TOKENS = 96
ASK: Json = {"messages": [{"role": "user", "content": "Go"}], "max_tokens": TOKENS, "temperature": 1, "seed": 1}


def turn(server: Server, request: Json) -> Json:
    report: Json = server.post("/v1/chat/completions", ASK | request)["hearth"]
    return report


def rate(report: Json) -> float:
    return float(report["decoded"] / report["decode_seconds"])


def in_a_call(server: Server, call_marker: str) -> float:
    parameters = {"properties": {"n": {"type": "integer"}}, "required": ["n"]}
    tools = [{"function": {"name": f"t{i}", "parameters": parameters}} for i in range(100)]
    calling, free = {"tools": tools, "logit_bias": {call_marker: 100}}, {"tools": tools, "tool_choice": "none"}
    return statistics.median(rate(turn(server, calling)) / rate(turn(server, free)) for _ in range(ROUNDS))


def many(item: Json) -> Json:
    schema = {"type": "array", "items": item, "minItems": 1000}
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}}


def seconds_beside(server: Server, neighbour: Json) -> float:
    """A plain reply's time from its first token to its last, while the neighbour runs."""
    with ThreadPoolExecutor() as pool:
        other = pool.submit(turn, server, neighbour | {"max_tokens": 4 * TOKENS})
        while not any(one["phase"] == "decode" for one in server.get("/v1/cache/turns")["running"]):
            assert not other.done(), other.result()
        seconds = TOKENS / rate(turn(server, {}))
        for running in server.get("/v1/cache/turns")["running"]:
            server.post(f"/v1/requests/{running['uid']}/cancel", {})
    return seconds


def main() -> None:
    program, model, call_marker = sys.argv[1:]
    # The definitions are small, since the model is shown the schema, and the unions multiply them out.
    numbers = [{"anyOf": [{"minimum": i} for i in range(45)]}, {"anyOf": [{"maximum": 1000 + i} for i in range(45)]}]
    strings = [{"anyOf": [{"minLength": i} for i in range(45)]}, {"anyOf": [{"maxLength": 50 + i} for i in range(45)]}]
    neighbours = {
        "dates": many({"type": "string", "format": "date-time"}),
        "2,025 ranges at once": many({"type": "number", "allOf": numbers}),
        "2,025 lengths at once": many({"type": "string", "allOf": strings}),
    }
    with serve_hearth(Path(program), model, "--ctx-size", "16384", "--draft", "none") as server:
        print(f"decode rate in calls, with 100 tools, over that without calls: {in_a_call(server, call_marker):.3f}")
        for name, neighbour in neighbours.items():
            ratios = [seconds_beside(server, neighbour) / seconds_beside(server, {}) for _ in range(3)]
            print(f"a reply's time beside {name}, over that beside a plain reply: {statistics.median(ratios):.3f}")


if __name__ == "__main__":
    main()
