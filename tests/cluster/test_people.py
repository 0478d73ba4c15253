"""--api-keys: what is closed to the others, and what a group shares."""

import json
import os

import httpx
import pytest
from hearth_server import hearth, prose, wait_for
from planted import key_of

KEYS = "\ufeff# name key group\r\nann {0}ann red\r\nann\t{0}ann-2  red # her laptop\n\nbob {0}bob red\ncy {0}cy\n"
KEYS = KEYS.format(key_of(""))
SYSTEM = {"role": "system", "content": prose(0, 600)}


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "keys").write_text(KEYS)
    return ["--api-keys", tmp_path / "keys", "--api-key", key_of("boss")]


def as_(name, server):
    return httpx.Client(base_url=server.url, headers={"x-api-key": key_of(name)}, timeout=300, trust_env=False)


def say(name, server, *texts, route="/v1/chat/completions"):
    messages = [SYSTEM, *({"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts))]
    return as_(name, server).post(route, json={"messages": messages, "max_tokens": 4}).raise_for_status().json()


def test_state_is_shared_within_a_group_alone_in_every_tier(replica, s3, keys):
    server = replica(s3, *keys)
    say("ann", server, prose(1, 300))
    for stage, stranger in enumerate(["cy", "boss"]):
        assert say("bob", server, prose(2 + stage, 300))["hearth"]["cached_tokens"] >= 600
        report = say(stranger, server, prose(1, 300))["hearth"]
        assert report["cached_tokens"] == 0 and report["miss"] is None
        if stage == 0:
            server.restart()
    (keys[1]).write_text(KEYS + f"dee {key_of('dee')} blue\n")
    other = replica(s3, *keys)
    assert say("bob", other, "hello")["hearth"]["tier"] == "shared"
    assert say("dee", other, prose(1, 300))["hearth"]["cached_tokens"] == 0
    assert "other weights" not in server.log


def test_a_person_sees_nothing_of_another_even_in_their_group(replica, s3, keys):
    server = replica(s3, *keys)
    secret = f"{prose(1, 300)} swordfish {prose(2, 300)}"
    say("ann", server, secret, "noted", "more")
    guess = secret.replace("swordfish", "password")
    assert "swordfish" in say("ann-2", server, guess, "noted", "more", route="/v1/cache/explain")["miss"]["before"]
    shown = [say("bob", server, guess, "noted", "more", route=r) for r in ("/v1/cache/explain", "/v1/chat/completions")]
    routes = ["/v1/cache/turns", "/v1/cache/tree", "/v1/cache/conversations", "/v1/usage", "/v1/status", "/metrics"]
    shown += [as_("bob", server).get(route).raise_for_status().text for route in routes]
    assert not any(word in json.dumps(shown) for word in ("swordfish", r"\"ann\""))
    say("ann", server, "marlin", "noted", "more")
    for name in ("ann-2", "boss", "bob"):
        assert ("marlin" in as_(name, server).get("/v1/cache/tree").text) == (name != "bob")

    hers = as_("ann", server).get("/v1/cache/conversations").json()["conversations"][0]
    assert as_("bob", server).post(f"/v1/cache/conversations/{hers['id']}/delete").status_code == 404

    stored = as_("ann", server).post("/v1/responses", json={"input": secret, "max_output_tokens": 16}).json()
    wait_for(lambda: as_("ann", server).get("/v1/cache/stats").json()["shared"]["pending"] == 0)
    body = {"input": "repeat", "previous_response_id": stored["id"], "max_output_tokens": 16}
    for each in (server, replica(s3, *keys)):
        statuses = [as_(name, each).post("/v1/responses", json=body).status_code for name in ("bob", "ann-2")]
        assert statuses == [400, 200]

    usage = {row["name"]: row for row in as_("boss", server).get("/v1/usage").json()["people"]}
    assert (usage["ann"]["requests"], usage["bob"]["requests"]) == (4, 1) and usage["bob"]["cached_tokens"] >= 600
    assert 'hearth_person_requests_total{person="bob"} 1' in as_("boss", server).get("/metrics").text


def test_only_the_owner_acts_on_what_is_not_their_own(replica, keys):
    server = replica(None, *keys)
    assert server.http.get("/v1/models").status_code == 401
    for route in ("/v1/cache/clear", "/v1/drain"):
        assert as_("ann", server).post(route).status_code == 403
    body = {"prompt": "a", "max_tokens": 30_000, "stream": True}
    with as_("ann", server).stream("POST", "/v1/completions", json=body) as running:
        cancel = f"/v1/requests/{running.headers['x-request-id']}/cancel"
        assert [as_(name, server).post(cancel).status_code for name in ("bob", "ann-2")] == [404, 200]
    assert as_("boss", server).post("/v1/cache/clear").status_code == 200


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "names nobody"),
        ("ann hunter2\nhunter3\n", "line 2: write NAME KEY"),
        ("ann hunter2\nbob hunter2\n", "line 2: an earlier line has the same key"),
        ("ann hunter2 red\nann hunter3\n", "another group"),
        ("ann hunter2é\n", "ASCII"),
        ("ann hunter9\n", "a key of their own"),
    ],
)
def test_a_bad_file_is_refused_without_quoting_a_key(tiny, tmp_path, text, words):
    (tmp_path / "keys").write_text(text.replace("hunter", "the-password-is-hunter"))
    done = hearth("serve", tiny, "--port", "0", "--api-keys", tmp_path / "keys", "--api-key", "the-password-is-hunter9")
    assert done.returncode != 0 and words in done.stderr and "hunter" not in done.stderr


@pytest.mark.parametrize("flag", ["--api-key", "--api-keys", "--cache-key-file"])
@pytest.mark.parametrize("way", ["flag", "variable", "config"])
def test_an_empty_key_starts_no_server(tmp_path, flag, way):
    (tmp_path / "config").write_text(f'{flag[2:]} = ""\n')
    flags = {"flag": [flag, ""], "variable": [], "config": ["--config", tmp_path / "config"]}[way]
    variable = {"HEARTH" + flag[1:].upper().replace("-", "_"): ""} if way == "variable" else {}
    done = hearth("serve", tmp_path / "absent.gguf", "--port", "0", *flags, env=os.environ | variable)
    assert done.returncode == 2 and flag[2:] in done.stderr.lower().replace("_", "-")
