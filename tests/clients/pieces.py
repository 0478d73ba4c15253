"""Takes a request of any of the three APIs apart, to say what is new in it without asking the cache."""

import itertools
import json
import os
from collections import Counter

BILLING = "x-anthropic-billing-header:"


def texts(content):
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or [] if "text" in part]


def pieces(body):
    """Each (role, text) of the conversation, in order. The role is system, user, tool or assistant."""
    found = [("system", text) for text in texts(body.get("system") or body.get("instructions"))]
    found = [piece for piece in found if not piece[1].startswith(BILLING)]
    for item in body.get("messages") or body["input"]:
        role = item.get("role", "tool" if "output" in item else "assistant").replace("developer", "system")
        content = item.get("content", item.get("output"))
        if role == "assistant":
            found.append((role, json.dumps(item)))
            continue
        for part in [{"text": content}] if isinstance(content, str) else content:
            if part.get("type") == "tool_result":
                found.append(("tool", "".join(texts(part.get("content")))))
            elif not part["text"].startswith(BILLING):
                found.append((role, part["text"]))
    return found


def tools(body):
    """The tools that the model is shown, as the Messages API spells them."""
    listed = [inner for tool in body.get("tools") or [] for inner in tool.get("tools", [tool.get("function", tool)])]
    return [
        {"name": tool["name"], "description": tool.get("description", ""), "input_schema": schema}
        for tool in listed
        if (schema := tool.get("parameters", tool.get("input_schema"))) is not None and not tool.get("defer_loading")
    ]


def alters_tools(before, after):
    """Whether the request `after` has changed or dropped a tool of `before`."""
    return any(tool not in tools(after) for tool in tools(before))


def tool_names(body):
    return [tool["name"] for tool in tools(body)]


def latest(body):
    """The pieces since the last reply."""
    found = []
    for role, text in pieces(body):
        found = [] if role == "assistant" else [*found, (role, text)]
    return found


def latest_text(body):
    """Each of them after its role in brackets."""
    return "\n".join(f"[{role}] {text}" for role, text in latest(body))


def as_request(units):
    """A Messages request with these tools and texts, each given after its kind."""

    def of(wanted):
        return [value for kind, value in units if kind == wanted]

    content = [{"type": "tool_result", "tool_use_id": "0", "content": text} for text in of("tool")]
    content += [{"type": "text", "text": text} for text in of("user")]
    return {"tools": of("tools"), "system": "".join(of("system")), "messages": [{"role": "user", "content": content}]}


def latest_alone(body):
    return as_request(latest(body))


def common_opening(before, after):
    """The tools of both requests, and the system text that both begin with, as a Messages request."""

    def system(body):
        return "".join(text for _, text in itertools.takewhile(lambda piece: piece[0] == "system", pieces(body)))

    assert tools(before) == tools(after)
    text = os.path.commonprefix([system(before), system(after)])
    return as_request([*(("tools", tool) for tool in tools(after)), ("system", text)])


def lost_lines(before, after):
    """The lines of system text that the request `before` has and `after` lacks."""

    def lines(body):
        return Counter(line for role, text in pieces(body) if role == "system" for line in text.splitlines())

    return [f"{line}\n" for line in (lines(before) - lines(after)).elements() if line]


class Novelty:
    """Given requests in order, finds the tools, lines of system text and other messages that none before it had.

    Nothing that the model wrote is new. Neither is old text in a new place.
    """

    def __init__(self):
        self.seen = Counter()

    def news(self, body):
        """The new parts alone, as a Messages request."""
        units = [("tools", json.dumps(tool, sort_keys=True), tool) for tool in tools(body)]
        for role, text in pieces(body):
            if role != "assistant":
                units += [(role, part, part) for part in (text.splitlines(True) if role == "system" else [text])]
        here, new = Counter(), []
        for kind, key, value in units:
            here[kind, key] += 1
            if here[kind, key] > self.seen[kind, key]:
                new.append((kind, value))
        self.seen |= here
        return as_request(new)
