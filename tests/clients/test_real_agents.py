"""Each real client, in its own interface, through the working day of story.py.

With -s the tests print the figures of docs/design/clients.md, and with HEARTH_LLAMA_SERVER set, that program's too.
"""

import json
import os
import re

import pytest

from . import ledger, peer, story
from .agents import AGENTS
from .pieces import common_opening

MOST = 1.05  # tokens computed for each new one
FRAMING = 16  # the end of the last reply, and the markers between messages that the ledger joins
ROLLING = 256  # a reply has a snapshot this often
NOTE = 256  # Hearth's words about a change to the system text or the tools
BEFORE_CHANGE = 512  # a snapshot in an opening stands for any change this near
# Each opening of the second day, with an earlier one like it.
OPENINGS = {"new conversation": "first", "new subagent: task": "subagent: task", "new compacted": "new conversation"}
SPARE = dict.fromkeys(["after text", "after reasoning"], ROLLING)
SPARE |= dict.fromkeys(["plan", "back from plan", "new rules", "summary", "resumed"], NOTE)


def through_the_night(desk):
    """Returns how many requests came before the server's restart."""
    proxy = desk.proxy
    # The figures come from the log, so the engine must have computed no more than the log owns up to.
    logged = sum(one.log["prefill"] + one.log["reply"] + one.log.get("taken_back", 0) for one in proxy.exchanges)
    assert proxy.server.computed() <= logged
    before_restart = len(proxy.exchanges)
    story.next_morning(desk)
    assert not proxy.failures
    steps = [one.step for one in proxy.exchanges if one.step and one.step != "summary"]
    assert len(steps) == len(set(steps)), "a request was sent again"
    return before_restart


def peer_tokens(desk, template, before_restart):
    program, exchanges = os.environ["HEARTH_LLAMA_SERVER"], desk.proxy.exchanges
    runs = [exchanges[:before_restart], exchanges[before_restart:]]
    counts = [n for run in runs for n in peer.replay(program, desk.proxy.server.model, template, run, desk.folder)]
    # Live, it would have written each tool call itself, and at best would not compute it again.
    bodies = [json.dumps(one.body) for one in exchanges]
    for one in exchanges:
        if call := re.search(r'"(?:call|toolu)_([0-9a-f]{8,})"', one.response.decode()):
            counts[next(index for index, body in enumerate(bodies) if call[1] in body)] -= one.log["reply"]
    return counts


def says(desk, step, text):
    return text in json.dumps(desk.proxy.of(step)[0].body)


def cold_turns(entries):
    """The day's steps that cost more than what they added, with the excess."""
    excess = {one.exchange.step: one.computed - max(one.new, one.latest) for one in entries if one.row == ledger.DAY}
    return {step: tokens for step, tokens in excess.items() if tokens > FRAMING + SPARE.get(step, 0)}


@pytest.mark.parametrize("name", AGENTS)
def test_stays_warm_all_day_with_the_defaults(seat, template, name):
    desk = seat(name)
    story.until_evening(desk)
    before_restart = through_the_night(desk)
    entries = ledger.entries(desk.proxy)
    others = (
        {"llama-server": peer_tokens(desk, template, before_restart)} if "HEARTH_LLAMA_SERVER" in os.environ else {}
    )
    print(f"\n{name}\n{ledger.table(entries, **others)}")

    # The day did to the requests what it was meant to.
    assert {part for part in story.PARTS if says(desk, f"after {part}", story.first_words(part))} == desk.agent.keeps
    assert says(desk, "after reasoning", story.last_line("pantry"))
    if desk.agent.compact:
        assert says(desk, "compacted", story.GIST)
        lists = {room for room in ["pantry", "cellar"] if says(desk, "compacted", story.last_line(room))}
        assert lists == set(desk.agent.spares)
    assert says(desk, "resumed", story.last_line("dairy"))
    assert says(desk, "first", story.RULES.splitlines()[-1])
    assert says(desk, "resumed", story.NEW_RULE.strip()) == desk.agent.rereads_rules
    if not desk.agent.rereads_rules:
        assert desk.proxy.of("resumed")[0].body["messages"][0] == desk.proxy.of("first")[0].body["messages"][0]

    assert ledger.ratio(entries) <= MOST, cold_turns(entries)
    assert not cold_turns(entries)
    for again in desk.proxy.of("second subagent: task"):
        assert again.log["cached"] > again.log["prefill"]

    story.new_conversation(desk)
    for step, earlier in OPENINGS.items():
        for one in desk.proxy.of(step)[:1]:
            print(f"  {step}: {one.log['prefill']} computed, {one.log['cached']} cached")
            known = ledger.count_tokens(desk.proxy, common_opening(desk.proxy.of(earlier)[0].body, one.body))
            assert one.log["cached"] >= known - BEFORE_CHANGE, step


# Claude Code keeps a cut text, and takes back the question along with cut reasoning. Qwen Code keeps both.
@pytest.mark.parametrize("name", ["codex", "opencode", "pi"])
def test_a_dropped_reply_can_be_restored(seat, name):
    desk = seat(name, "--interrupted-replies", "restore")
    desk.open()
    desk.ask(
        "first", "Good morning, pantry keeper.", story.thought("A greeting.", "At your service."), "At your service."
    )
    story.interrupts(desk)
    desk.quit()
    through_the_night(desk)
    entries = ledger.entries(desk.proxy)
    assert not cold_turns(entries)
    for part in story.PARTS:
        cut = desk.proxy.of(f"cut {part}")[0].log
        after = next(entry for entry in entries if entry.exchange.step == f"after {part}")
        not_new = after.exchange.log["cached"] + after.computed - after.new
        assert not_new - (cut["cached"] + cut["prefill"]) > cut["reply"] / 2, part
