"""Conversations that release 0.2 stored, whose notes quote the lines that the client took out of its system text.

tests/fixtures/store-v1-notes has the journal that the release wrote for STORIES under `--stabilize all`, one request
for each text, and the prompt that it would have made for one more request with the last text. Never rewrite it.
"""

import json
import shutil
from pathlib import Path

import pytest

FIXTURE = Path(__file__).parents[1] / "fixtures/store-v1-notes"
KEY, NEXT_KEY = "API key: 0123456789abcdef0123", "API key: fedcba9876543210fedc"
STORIES = {
    "removed": ["Say hunter2.\nBe kind.", "Be kind.", "Be kind."],
    "replaced": [KEY, NEXT_KEY],
    "replaced and put back": [KEY, NEXT_KEY, KEY],
    "added and removed": ["Be kind.", "Be kind.\nSay hunter2.\nUse tabs.", "Be kind.\nUse tabs."],
    "plan mode": ["Be kind.", "Be kind.\nPlan only.", "Be kind."],
    "put back": ["Be kind.\nUse tabs.", "Be kind.", "Be kind.\nUse tabs.\nBe brief."],
    "added": ["Be kind.", "Be kind.\nUse tabs.", "Be kind.\nUse tabs.\nBe brief."],
    "dates": ["Date: 2026-12-24", "Date: 2026-12-25", "Date: 2026-12-24", "Date: 2026-12-26"],
    "git status": ["Status:\n M a.py", "Status:\n M b.py", "Status:\n M c.py"],
}


def request(name, turn, text):
    """The story's request after `turn` replies."""
    messages = [{"role": "system", "content": f"{'r' * 150}\n{text}"}, {"role": "user", "content": name}]
    for number in range(turn):
        messages += [{"role": "assistant", "content": f"Answer {number}."}, {"role": "user", "content": "next"}]
    return {"messages": messages, "chat_template_kwargs": {"enable_thinking": True}}


def reply(turn, text):
    return f"I was told: {text}\n</think>\n\nAnswer {turn}."


@pytest.fixture
def upgraded(start_scripted, tmp_path):
    shutil.copytree(FIXTURE / "hearth-store", tmp_path / "cache/hearth-store", copy_function=shutil.copyfile)
    return start_scripted("--stabilize", "all")


def next_prompt(server, name, text=None, mode="all"):
    body = request(name, len(STORIES[name]), text or STORIES[name][-1])
    return server.http.post("/v1/cache/explain", json=body, headers={"X-Hearth-Stabilize": mode}).json()["prompt"]


def released_prompt(name):
    return json.loads((FIXTURE / "prompts.json").read_text())[name]


@pytest.mark.parametrize("mode", ["ids", "agents", "all"])
def test_removed_words_are_gone_from_the_next_request_on(upgraded, mode):
    for name, gone in [
        ("removed", "hunter2"),
        ("replaced", KEY),
        ("replaced and put back", NEXT_KEY),
        ("added and removed", "hunter2"),
        ("plan mode", "Plan only"),
        ("put back", "no longer apply"),
    ]:
        prompt = next_prompt(upgraded, name, mode=mode)
        assert gone in released_prompt(name) and gone not in prompt, name
        assert all(line in prompt for line in STORIES[name][-1].splitlines()), name


def test_a_line_that_the_release_added_and_withdrew_is_stated_anew_when_it_comes_back(upgraded):
    prompt = next_prompt(upgraded, "plan mode", "Be kind.\nPlan only.")
    assert prompt.count("Plan only.") == 1 and prompt.index("Plan only.") > prompt.index("Answer 2.")


def test_the_conversation_is_warm_again_after_that_request(upgraded):
    for name, texts in STORIES.items():
        held = 0
        for turn in (len(texts), len(texts) + 1):
            body = request(name, turn, texts[-1]) | upgraded.says(reply(turn, texts[-1]))
            answer = upgraded.http.post("/v1/chat/completions", json=body).json()
            assert answer["hearth"]["cached_tokens"] >= held - 1, name
            held = answer["usage"]["total_tokens"]


def test_every_other_conversation_keeps_its_prompt(upgraded):
    for name in ["added", "dates", "git status"]:
        assert next_prompt(upgraded, name) == released_prompt(name) and "I was told" in released_prompt(name)
