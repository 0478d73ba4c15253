"""The journal's inputs, verdicts and pins, in each version of the store.

tests/fixtures/store-v1-inputs has the journal that commit 978462f wrote for `write_stories`, and the prompts that it
would have made for one more request of each story. store-v2-inputs has the same stories in version 2. Never
rewrite either.
"""

import json
import shutil
from pathlib import Path

import pytest

FIXTURE = Path(__file__).parents[1] / "fixtures/store-v1-inputs"
REMINDER = "<system-reminder>\nPlan mode is on. Read, but change nothing.\n</system-reminder>"
# The turns whose question has the reminder while it is the newest. Only a reminder that recurs is kept.
STORIES = {"kept": (0, 1, 2), "obeyed": (0,)}


def request(name, turn):
    messages = [{"role": "user", "content": name}]
    for number in range(turn):
        messages += [{"role": "assistant", "content": f"Answer {number}."}, {"role": "user", "content": "next"}]
    messages[-1]["content"] += REMINDER * (turn in STORIES[name])
    return {"messages": messages, "chat_template_kwargs": {"enable_thinking": True}}


def rows(server):
    return {row["title"]: row for row in server.http.get("/v1/cache/conversations").json()["conversations"]}


def write_stories(server):
    for name in STORIES:
        for turn in range(2):
            said = server.says(f"On {name} {turn}\n</think>\n\nAnswer {turn}.")
            server.http.post("/v1/chat/completions", json=request(name, turn) | said).raise_for_status()
    server.http.post(f"/v1/cache/conversations/{rows(server)['kept']['id']}/pin").raise_for_status()


@pytest.fixture(params=["store-v1-inputs", "store-v2-inputs"])
def upgraded(start_scripted, tmp_path, request):
    store = FIXTURE.parent / request.param / "hearth-store"
    shutil.copytree(store, tmp_path / "cache/hearth-store", copy_function=shutil.copyfile)
    return start_scripted()


@pytest.mark.parametrize(("name", "reminders"), [("kept", 3), ("obeyed", 0)])
def test_the_next_prompt_is_the_one_that_the_release_would_have_made(upgraded, name, reminders):
    prompt = upgraded.http.post("/v1/cache/explain", json=request(name, 2)).json()["prompt"]
    assert prompt == json.loads((FIXTURE / "prompts.json").read_text())[name]
    assert prompt.count(REMINDER) == reminders and f"On {name} 1" in prompt


def test_a_pin_still_holds(upgraded):
    assert {title: row["pinned"] for title, row in rows(upgraded).items()} == {"kept": True, "obeyed": False}
