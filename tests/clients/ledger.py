"""Sorts a day's requests, and sets the prompt tokens that each one cost against those that were new in it."""

import functools
import itertools
from dataclasses import dataclass

from .pieces import Novelty, alters_tools, as_request, latest_alone, lost_lines, pieces
from .proxy import Exchange

DAY, EVERY = "the day", "every request"
APART = {"first": "first request", "compacted": "after compaction", "subagent: task": "first subagent"}
# The day has one subagent. Another shows how much of the first one's opening can be reused.
APART |= dict.fromkeys(["second subagent: task", "second subagent: barn"], "second subagent")
# The steps at which the user takes words out of the system text, each with the step that put them there. The day's
# edit of AGENTS.md only adds a line, so it is not among them.
WITHDRAWALS = {"back from plan": "plan"}


@dataclass
class Entry:
    exchange: Exchange
    row: str
    new: int
    latest: int  # what follows the last reply, which includes old text that the client has moved there
    obeyed: int = 0  # the part of `new` that follows words which the user has taken out of the system text

    @property
    def computed(self):
        return self.exchange.log["prefill"]


def row_of(exchange):
    """DAY, or the name of something that is counted apart."""
    if exchange.step == "summary" and all(role != "assistant" for role, _ in pieces(exchange.body)):
        return "quoting summary"
    return APART.get(exchange.step, DAY) if exchange.step else "side requests"


def count_tokens(proxy, request):
    body = request | {"thinking": {"type": "adaptive"}}
    return proxy.server.http.post("/v1/messages/count_tokens", json=body).json()["input_tokens"]


def entries(proxy):
    tokens = functools.partial(count_tokens, proxy)
    novelty = Novelty()
    ledger = [
        Entry(one, row_of(one), tokens(novelty.news(one.body)), tokens(latest_alone(one.body)))
        for one in proxy.exchanges
    ]
    count_withdrawals([entry for entry in ledger if entry.row == DAY], tokens)
    for before, entry in itertools.pairwise([entry for entry in ledger if entry.row == DAY]):
        # The whole conversation follows the tools. To count it as new would only flatter the ratio.
        if entry.exchange.step == "plan" and alters_tools(before.exchange.body, entry.exchange.body):
            entry.row = "changed tools"
    return ledger


def count_withdrawals(day, tokens):
    """A model cannot unsee a line or a tool. When one goes, all that came after it is new again."""
    steps = [entry.exchange.step for entry in day]
    for taken, given in WITHDRAWALS.items():
        if taken not in steps:
            continue
        entry, since = day[steps.index(taken)], day[steps.index(given) : steps.index(taken)]
        lost = lost_lines(since[-1].exchange.body, entry.exchange.body)
        if lost or alters_tools(since[-1].exchange.body, entry.exchange.body):
            gone = tokens(as_request([("system", line) for line in lost])) - tokens(as_request([]))
            entry.obeyed = sum(one.new + one.exchange.log["reply"] for one in since) - gone
            entry.new += entry.obeyed


def ratio(ledger):
    day = [entry for entry in ledger if entry.row == DAY]
    return sum(entry.computed for entry in day) / sum(entry.new for entry in day)


def table(ledger, **others):
    """`others` has, for each other server, the tokens that it computed for each request."""
    columns = {"hearth": [entry.computed for entry in ledger]} | others
    lines = []
    for row in dict.fromkeys([DAY, *(entry.row for entry in ledger), EVERY]):
        chosen = [index for index, entry in enumerate(ledger) if row in (entry.row, EVERY)]
        new = sum(ledger[index].new for index in chosen)
        sums = {name: sum(counts[index] for index in chosen) for name, counts in columns.items()}
        cells = "".join(f"  {name} {total:6} ({total / new:.3f})" for name, total in sums.items())
        lines.append(f"  {row:16} requests {len(chosen):2}  new {new:6}{cells}")
    if obeyed := sum(entry.obeyed for entry in ledger):
        lines.append(f"  of the day's new tokens, {obeyed} follow lines that the user took out of the system text")
    return "\n".join(lines)
