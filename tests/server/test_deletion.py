"""A deletion on one machine: nothing of the conversation is left, and no other pays for it."""

import json
import shutil
import signal

import pytest
from hearth_server import WARM, hearth, prose, wait_for
from planted import ROUTE, Chat, keys_file, rows, traces, word

SECRET = word(1)


def test_a_copy_keeps_its_state_and_its_pin_until_it_is_deleted_too(start):
    server = start()
    first, copy = Chat("first"), Chat("copy")
    for chat in (first, copy):
        chat.say(server.http, f"{prose(1, 300)} {SECRET}")
    copy.change(server.http, "pin").raise_for_status()
    server.restart()
    first.delete(server.http)
    server.restart()
    assert [(row["id"], row["pinned"], row["cached_tokens"] > 600) for row in rows(server.http)] == [
        (copy.id, True, True)
    ]
    assert copy.is_warm(server.http)
    copy.delete(server.http)
    assert not traces([SECRET], server.store) and not rows(server.http) and not list(server.store.glob("*.s*"))


def test_a_twin_that_parts_in_a_later_turn_is_warm_and_holds_nothing_of_it(start):
    server = start()
    first, twin = Chat("first"), Chat("twin")
    for chat, text in ((first, SECRET), (twin, "nothing")):
        chat.say(server.http, "hello")
        chat.say(server.http, f"{prose(1, 200)} {text} {prose(2, 100)}")
    server.restart()
    assert traces([SECRET], server.store)
    first.delete(server.http)
    assert not traces([SECRET], server.store) and [row["id"] for row in rows(server.http)] == [twin.id]
    assert twin.is_warm(server.http)


def test_another_groups_conversation_keeps_the_system_text_that_the_deleted_one_stored(start, tmp_path):
    server = start(*keys_file(tmp_path, ann="red", cy="blue"))
    system = {"role": "system", "content": f"session_id: 1111111111\n{prose(0, 600)} {word(2)}"}
    hers, his = Chat("hers", "ann", [system]), Chat("his", "cy", [system])
    for chat in (hers, his):
        chat.say(server.http, f"{chat.session} {prose(1, 100)}")
    hers.delete(server.http)
    server.restart()
    his.messages[0] = system | {"content": system["content"].replace("1111111111", "2222222222")}
    assert his.say(server.http, "more")["cached_tokens"] > 750 and rows(server.http, "cy", search=word(2))
    his.delete(server.http)
    assert not traces([word(2)], server.store)


@pytest.mark.parametrize("running", [True, False])
def test_what_hung_from_a_deleted_segment_warms_itself_and_keeps_its_pin(start, running):
    server = start()
    prompts = [f"{prose(1, 300)} {text} {prose(2, 200)}" for text in (SECRET, prose(3, 900))]

    def complete(prompt):
        return server.http.post("/v1/completions", json={"prompt": prompt, "max_tokens": 1}).json()["hearth"]

    for prompt in prompts:
        complete(prompt)
    deleted, kept = (row["id"] for row in sorted(rows(server.http), key=lambda row: row["tokens"]))
    server.http.post(f"{ROUTE}/{kept}/pin").raise_for_status()
    server.restart()
    if not running:
        server.stop()
    assert hearth("cache", "rm", deleted, "--cache-dir", server.cache_dir, "--url", server.url).returncode == 0
    assert not traces([SECRET], server.store)
    server.restart(signal.SIGKILL)
    wait_for(lambda: "rewarmed a conversation" in server.log)
    assert [(row["id"], row["pinned"]) for row in rows(server.http)] == [(kept, True)]
    server.restart()
    assert complete(prompts[1])["prefilled"] <= WARM and not traces([SECRET], server.store)


def test_a_second_server_on_the_folder_drops_it_and_never_writes_it_back(start):
    owner, chat = start(), Chat("one")
    chat.say(owner.http, f"{SECRET} {prose(1, 1200)}")
    owner.restart()
    seconds = [start(), start()]
    for second in seconds:
        chat.say(second.http, f"{word(2)} {prose(2, 100)}")
    chat.delete(owner.http)
    Chat("other").say(seconds[0].http, "hello")
    assert [row["title"] for row in rows(seconds[0].http)] == ["hello"]
    for server in (owner, seconds[1], seconds[0]):
        server.stop()
    assert not traces([SECRET, word(2)], owner.store)


def test_a_deletion_that_a_kill_cut_short_is_completed_at_the_next_start(start, tmp_path):
    server, chat = start(), Chat("one")
    chat.say(server.http, f"{SECRET} {prose(1, 300)}")
    server.restart()
    shutil.copytree(server.store, tmp_path / "before")
    chat.delete(server.http)
    server.stop()
    shutil.copytree(tmp_path / "before", server.store, dirs_exist_ok=True)
    server.start()
    assert not rows(server.http)
    wait_for(lambda: not traces([SECRET], server.store))


def test_a_client_that_goes_on_starts_a_new_conversation(start):
    server, chat = start(), Chat("one")
    chat.say(server.http, prose(1, 300))
    deleted = chat.id
    chat.delete(server.http)
    assert chat.say(server.http, "more")["cached_tokens"] == 0 and chat.id != deleted
    assert chat.is_warm(server.http)


@pytest.mark.parametrize("level", ["info", "debug"])
def test_the_log_quotes_no_message_by_default(start, level):
    server, chat = start("--log-level", level), Chat("one")
    chat.say(server.http, f"{prose(1, 200)} {SECRET} {prose(2, 200)}")
    chat.messages[1] = {"role": "user", "content": chat.messages[1]["content"].replace(SECRET, "gone")}
    assert SECRET in chat.say(server.http, "more")["miss"]["before"]
    assert "why: edited_message at messages[1]" in server.log and (SECRET in server.log) == (level == "debug")


@pytest.mark.parametrize("how", ["command", "route", "command, for a chat saved without its id"])
def test_the_saved_chat_goes_too_and_no_other(start, tmp_path, how):
    chats = tmp_path / "chats"
    server = start("--chat-dir", chats if how == "route" else tmp_path / "elsewhere")
    for name, last in (("deleted", SECRET), ("kept", "thanks")):
        flags = ["--url", server.url, "--chat-dir", chats, "--name", name, "--max-tokens", "8"]
        assert hearth("chat", *flags, input=f"hello\n{last}\n").returncode == 0
    for file in chats.glob("*.json") if "without" in how else []:
        file.write_text(json.dumps({k: v for k, v in json.loads(file.read_text()).items() if k != "conversation"}))
    (row,) = rows(server.http, search=SECRET)
    if how == "route":
        server.http.post(f"{ROUTE}/{row['id']}/delete").raise_for_status()
    else:
        server.stop()
        done = hearth("cache", "rm", row["id"], "--cache-dir", server.cache_dir, "--chat-dir", chats)
        assert "deleted the saved chat deleted" in done.stdout
    assert [file.name for file in chats.iterdir()] == ["kept.json"] and not traces([SECRET], tmp_path)
