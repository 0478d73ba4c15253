"""Conversations as people know them: listed once, searched, pinned and deleted."""

import json
import struct

import pytest
from hearth_server import WARM, hearth, prose

SYSTEM = {"role": "system", "content": prose(0, 400)}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]


def talk(server, *texts, messages=None, **options):
    messages = messages or [SYSTEM]
    for text in texts:
        messages.append({"role": "user", "content": text})
        answer = server.chat(messages, max_tokens=6, **options)
        messages.append(answer.choices[0].message.model_dump(exclude_none=True))
    return messages


def is_warm(server, messages):
    return server.chat([*messages, {"role": "user", "content": "go on"}]).hearth["prefilled"] <= WARM


def listed(server, **query):
    return server.http.get("/v1/cache/conversations", params=query).raise_for_status().json()["conversations"]


def cache(server, *arguments):
    remote = ["--url", server.url] if arguments[0] in ("rm", "pin", "unpin") else []
    return hearth("cache", *arguments, "--cache-dir", server.cache_dir, *remote)


@pytest.mark.parametrize(
    "texts",
    [
        ["<system-reminder>\nUse tabs.\n</system-reminder>\nFix the\n ledger <system-reminder>more</system-reminder>"],
        ["# AGENTS.md instructions for /x", "<environment_context>y</environment_context>", "Fix the ledger"],
        ['<user_input mode="act">Fix the ledger</user_input><environment_details>z</environment_details>'],
    ],
)
def test_the_title_is_what_the_person_first_asked(server, texts):
    server.http.post("/v1/cache/clear")
    talk(
        server,
        "and then",
        messages=talk(server, texts[-1], messages=[{"role": "user", "content": t} for t in texts[:-1]]),
    )
    assert [row["title"] for row in listed(server)] == ["Fix the ledger"]


def test_an_agents_conversation_is_one_row_with_its_side_requests_and_edits(start):
    server = start()
    agent = {"extra_headers": {"x-session-id": "one", "User-Agent": "opencode/1.19 bun"}}
    talk(server, "Write a title for: Fix the ledger", messages=[{"role": "system", "content": "Titles."}], **agent)
    main = talk(server, "Fix the ledger", prose(1, 300), "thanks", tools=TOOLS, **agent)
    talk(server, "an edit", messages=main[:3], tools=TOOLS, **agent)
    talk(server, "Search the files", messages=[{"role": "system", "content": "A subagent."}], tools=TOOLS, **agent)
    talk(server, "é" * 200, "Zebras are striped")
    server.restart()
    rows = listed(server)
    assert [(row["title"], row["client"]) for row in rows][1] == ("Fix the ledger", "opencode") and len(rows) == 2
    assert rows[0]["title"] == "é" * 60 + "…" and rows[1]["cached_tokens"] > 700 and rows[1]["model"] == "tiny"
    assert json.loads(cache(server, "ls", "--json").stdout)["conversations"] == rows
    matches = [{"place": "user", "turn": 2, "excerpt": "Zebras are striped"}] * 2
    assert listed(server, search="STRIPED zebras") == [rows[0] | {"matches": matches}]
    assert listed(server, search="zebras ledger") == []
    assert "Fix the ledger" in cache(server, "ls", "--search", "files").stdout
    assert "ledger" not in cache(server, "ls", "--no-excerpts").stdout

    server.flags = ["--no-excerpts", "true"]
    server.restart()
    assert [row["title"] for row in listed(server)] == ["", ""]
    assert server.http.get("/v1/cache/conversations?search=ledger").status_code == 400


@pytest.mark.parametrize("running", [True, False])
def test_a_deleted_conversation_leaves_no_word_or_token_and_its_neighbour_stays_warm(start, running):
    server = start()
    opening, secret = prose(1, 100), "ZQXJ-KVWY-ZQXJ"
    first = server.openai.responses.create(
        model="m", instructions=SYSTEM["content"], input=f"{opening} {secret}", max_output_tokens=16
    )
    server.openai.responses.create(
        model="m", instructions=SYSTEM["content"], input="more", previous_response_id=first.id, max_output_tokens=16
    )
    neighbour = talk(server, f"{opening} and nothing secret {prose(2, 100)}", "more")
    server.restart()

    def traces():
        # Upper-case letters are single bytes in the synthetic vocabulary.
        forms = [secret.encode(), struct.pack(f"<{len(secret) - 1}i", *secret[1:].encode())]
        return [sum(form in file.read_bytes() for file in server.store.iterdir()) for form in forms]

    assert all(traces())
    (row,) = listed(server, search=secret)
    if not running:
        server.stop()
    assert cache(server, "rm", row["id"][:8]).stdout == f"deleted {row['id'][:8]}\n"
    assert traces() == [0, 0]
    assert "no conversation" in cache(server, "rm", row["id"][:8]).stderr
    if not running:
        server.start()
    assert len(listed(server)) == 1 and is_warm(server, neighbour)
    assert server.http.post("/v1/responses", json={"input": "x", "previous_response_id": first.id}).status_code == 400
    server.restart()
    assert traces() == [0, 0]
    cache(server, "rm", listed(server)[0]["id"])
    assert not listed(server) and not list(server.store.glob("*.s*"))


def test_a_running_conversation_is_not_deleted(start):
    server = start()
    messages = [*talk(server, "hello"), {"role": "user", "content": "more"}]
    body = {"messages": messages, "stream": True, "logit_bias": {961: -100}}
    with server.http.stream("POST", "/v1/chat/completions", json=body):
        assert "is running" in cache(server, "rm", listed(server)[0]["id"]).stderr
    assert len(listed(server)) == 1


def test_a_pinned_conversation_outlasts_pressure_a_prune_and_expiry(start):
    server = start("--cache-size", "3M", "--cache-ram", "2M")
    kept, lost = talk(server, prose(1, 900)), talk(server, prose(2, 900))
    identifier = listed(server)[1]["id"]
    assert cache(server, "pin", identifier).returncode == 0
    for seed in range(3, 12):
        talk(server, prose(seed, 1200), "more", "and more")
    server.stop()
    cache(server, "prune", "--cache-expiry", "0.00001", "--cache-size", "2M")
    server.start()
    assert is_warm(server, kept) and not is_warm(server, lost)
    assert [row["id"] for row in listed(server) if row["pinned"]] == [identifier]
    cache(server, "unpin", identifier)
    assert not any(row["pinned"] for row in listed(server))
