"""pi fixes bugs with the real model. With -s the tests print the figures of docs/design/clients.md.

HEARTH_BUGS=average,years takes only those bugs.
"""

import itertools
import os
import re

import pytest
from hearth_server import NO_DRAFTS, WARM, Server, wait_for

from ..models.tool import Tool
from .attempt import Score, attempt, desk_with, pi_at_work, transcript
from .bugs import BUGS
from .llama_server import LlamaServer
from .meter import CONTEXT, read_reply

# SmolLM3's template prints no past call, and llama-server learns from a template how calls are written. This prints
# only the first, since under a template that prints several, llama-server 9222 ignores `parallel_tool_calls: false`.
CONTENT = """{{- content.lstrip("\\n") + "<|im_end|>\\n" -}}"""
CONTENT_AND_CALLS = """{{- content.lstrip("\\n") -}}
{%- for call in (message.tool_calls or [])[:1] -%}
  {{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' -}}
  {{- call.function.arguments | tojson -}}
  {{- '}\\n</tool_call>' -}}
{%- endfor -%}
{{- "<|im_end|>\\n" -}}"""


@pytest.fixture
def start_hearth(real_model, loopback_only, start):
    return lambda: start("--ctx-size", str(CONTEXT), model=real_model)


@pytest.fixture
def mended_template(real_model, tmp_path):
    own = Tool(tmp_path / "tool").describe(real_model)["tokenizer.chat_template"]
    assert own.count(CONTENT) == 1
    (tmp_path / "mended.jinja").write_text(own.replace(CONTENT, CONTENT_AND_CALLS))
    return tmp_path / "mended.jinja"


def total_score(name, server, folder):
    chosen = os.environ.get("HEARTH_BUGS")
    bugs = [bug for bug in BUGS if not chosen or bug.name in chosen.split(",")]
    assert bugs, f"there is no bug {chosen}"
    total = Score()
    try:
        for bug in bugs:
            score, conversation = attempt(bug, server, folder / "desk")
            print(f"\n{name}, {bug.name}: {score}\n{conversation}", flush=True)
            total += score
    finally:
        server.stop()
    return total


def table(scores):
    rows = ["| Server | Bugs fixed | Calls well formed | Prompt tokens computed | Reply tokens | Seconds |"]
    rows.append("|---|---|---|---|---|---|")
    for name, score in scores.items():
        cells = [name, score.fixed, f"{score.well_formed} of {score.calls}", f"{score.prompt_tokens:,}"]
        rows.append("| " + " | ".join(map(str, [*cells, f"{score.reply_tokens:,}", round(score.seconds)])) + " |")
    return "\n".join(rows)


def test_hearth_fixes_as_many_bugs_as_llama_server(real_model, start_hearth, mended_template, tmp_path):
    hearth = start_hearth()
    name = hearth.http.get("/v1/models").json()["data"][0]["id"]
    # One slot, so that each request finds the last one's state. It has as many threads as Hearth.
    flags = ["--jinja", "--ctx-size", str(CONTEXT), "--parallel", "1", "--gpu-layers", "0"]
    flags += ["--threads", os.environ.get("HEARTH_THREADS", "-1")]
    peers = {"llama-server": [], "llama-server, template mended": ["--chat-template-file", mended_template]}

    scores = {"Hearth": total_score("Hearth", hearth, tmp_path)}
    for peer, own_flags in peers.items():
        scores[peer] = total_score(peer, LlamaServer(real_model, tmp_path, name, *flags, *own_flags), tmp_path)
    print(f"\n{table(scores)}")
    ours, theirs, mended = scores.values()
    assert ours.fixed >= max(theirs.fixed, 1)
    # With the mended template both servers have the same prompts. Which bugs get fixed is then left to near ties, which
    # each server's rounding breaks in its own way, so only the calls can be compared.
    assert ours.well_formed / ours.calls >= mended.well_formed / mended.calls


def test_drafts_change_no_reply(real_model, loopback_only, tmp_path):
    """With -s it prints what they gain."""
    runs = {}
    for name, flags in {"no drafts": NO_DRAFTS, "drafts": ()}.items():
        (tmp_path / name).mkdir()
        server = Server(real_model, tmp_path / name, "--ctx-size", str(CONTEXT), *flags)
        try:
            runs[name] = [attempt(bug, server, tmp_path / "desk") for bug in BUGS]
        finally:
            server.stop()
        replies = [(int(n) - 1, float(rate)) for n, rate in re.findall(r"reply=(\d+) decode_rate=([\d.]+)", server.log)]
        tokens, seconds = sum(n for n, _ in replies), sum(n / rate for n, rate in replies if n)
        drafts = [
            sum(map(int, counts)) for counts in zip(*re.findall(r"accepted=(\d+)/(\d+)", server.log), strict=True)
        ]
        print(f"\n{name}: {tokens} tokens at {tokens / seconds:.1f} a second; accepted and drafted: {drafts}")
    assert drafts[0] > 0
    plain, drafted = ([re.findall(r"^  < (.*) \(", text, re.M) for _, text in run] for run in runs.values())
    assert drafted == plain


def test_pi_fixes_a_bug_through_a_restart_and_stays_warm(start_hearth, tmp_path):
    bug = BUGS[0]
    with desk_with(bug, start_hearth(), tmp_path / "desk") as desk:
        exchanges = desk.proxy.exchanges
        with pi_at_work(desk, bug.task) as pi:
            # In the middle of the second reply, once pi has read the file.
            wait_for(lambda: pi.poll() is not None or exchanges[1:] and exchanges[1].response.count(b"data:") > 3, 900)
            assert pi.poll() is None, transcript(desk)
            desk.proxy.restart_server(down_seconds=0)
        print(f"\n{transcript(desk)}")
        assert bug.is_fixed(desk.project)

    _, cut, retry, *later = exchanges
    assert cut.log["end"] == "cancelled" and retry.body["messages"] == cut.body["messages"]
    assert retry.log["tier"] == "disk" and retry.log["prefill"] <= WARM
    assert later, "pi did not go on"
    for before, turn in itertools.pairwise(map(read_reply, [retry, *later])):
        assert before.prompt + before.written - turn.cached <= WARM
