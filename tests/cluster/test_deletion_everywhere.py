"""A person's conversations across replicas: listed, pinned and deleted through any of them."""

import contextlib
import random
import shutil
import signal
import threading

import httpx
import pytest
from hearth_server import hearth, prose, wait_for
from object_stores import BUCKET
from planted import Chat, key_of, keys_file, rows, traces, word


@pytest.fixture
def keys(tmp_path):
    return keys_file(tmp_path, ann="red", bob="red", cy="blue")


def published(server):
    headers = {"x-api-key": key_of("boss")}
    wait_for(lambda: server.http.get("/v1/cache/stats", headers=headers).json()["shared"]["pending"] == 0)


def test_any_replica_lists_searches_pins_and_deletes_what_another_served(replica, s3, keys):
    home, other = replica(s3, *keys), replica(s3, *keys)
    hers = Chat("hers", "ann", [{"role": "system", "content": f"{word(1)} {prose(0, 400)}"}])
    his = Chat("his", "bob")
    for number in range(6):
        hers.say(home.http, f"{word(2)} {prose(number, 50)}")
    hers.messages = hers.messages[:3]
    hers.say(home.http, word(3))
    body = {"input": f"{word(4)} {prose(1, 9000)}", "max_output_tokens": 16}
    home.http.post("/v1/responses", json=body, headers=hers.headers).raise_for_status()
    his.say(home.http, "hello")
    published(home)

    (row,) = rows(other.http, "ann", search=word(3))
    assert row["title"].startswith((word(2), word(4))) and row["cached_tokens"] > 400
    assert len(rows(other.http, "ann")) == 1 and len(rows(other.http)) == 2
    assert not rows(other.http, "bob", search=word(3))
    assert other.http.post(f"/v1/cache/conversations/{hers.id}/delete", headers=his.headers).status_code == 404
    for verb, pinned in (("pin", True), ("unpin", False)):
        hers.change(other.http, verb).raise_for_status()
        assert [row["pinned"] for row in rows(home.http, "ann")] == [pinned]

    words = [word(number) for number in range(1, 5)]
    assert all(traces([each], s3.folder) for each in words)
    hers.delete(other.http)
    assert not traces(words, s3.folder)
    wait_for(lambda: not traces(words, home.cache_dir))
    assert not rows(home.http, "ann") and his.is_warm(other.http)


def test_a_prune_keeps_what_is_pinned(replica, s3):
    server, pinned, other = replica(s3), Chat("pinned"), Chat("other")
    for chat in (pinned, other):
        chat.say(server.http, f"{word(chat.session)} {prose(1, 300)}")
    pinned.change(server.http, "pin").raise_for_status()
    server.stop()
    assert hearth("cache", "prune", "--shared-cache", BUCKET, "--cache-size", "1", env=s3.env).returncode == 0
    assert not traces([word("other")], s3.folder) and pinned.is_warm(replica(s3).http)


def test_a_deletion_during_an_outage_reaches_the_bucket_after_a_restart(replica, s3):
    server, chat = replica(s3), Chat("one")
    chat.say(server.http, word(1))
    server.published()
    s3.stop()
    assert "left out" in server.http.get("/v1/cache/conversations").json()["warning"]
    assert chat.change(server.http, "pin").status_code == 503
    assert "in the background" in chat.change(server.http, "delete").json()["warning"]
    assert not traces([word(1)], server.cache_dir) and traces([word(1)], s3.folder)
    server.stop(signal.SIGKILL)
    s3.start()
    server.start()
    wait_for(lambda: not traces([word(1)], s3.folder))


def test_conversations_that_have_no_card_get_one_at_the_start(replica, s3):
    server = replica(s3)
    Chat("one").say(server.http, word(1))
    server.stop()
    s3.stop()
    shutil.rmtree(s3.objects / "conversations")
    s3.start()
    other = replica(s3)
    assert not rows(other.http)
    server.start()
    wait_for(lambda: rows(other.http, search=word(1)))


class Walk:
    """Turns, copies, edits, pins, deletions and kills, with a new word in every question."""

    def __init__(self, seed, servers, bucket):
        self.random, self.servers = random.Random(seed), servers
        self.folders = [bucket, *(server.cache_dir.parent for server in servers)]
        self.words = (word(f"{seed} {number}") for number in range(1000))
        self.planted, self.alive = {}, []

    def turn(self, chat):
        server = self.random.choice(self.servers)
        new = next(self.words)
        # Questions begin alike, so that conversations part in the middle of a turn.
        chat.say(server.http, f"{prose(1, 40)} {new} {prose(new, 30)}")
        self.planted[chat].add(new)
        published(server)

    def begin(self, person, messages):
        chat = Chat(next(self.words).lower(), person, messages)
        known = set().union(*self.planted.values())
        self.planted[chat] = {each for each in known if each in str(messages)}
        self.alive.append(chat)
        self.turn(chat)

    def new(self, _):
        own = next(self.words)
        system = prose(0, 300) + self.random.choice(["", f" {own}"])
        self.planted[own] = {own}
        self.begin(self.random.choice(["ann", "bob", "cy"]), [{"role": "system", "content": system}])

    def copy(self, chat):
        cut = self.random.randrange(1, len(chat.messages) + 1, 2)
        self.begin(self.random.choice([chat.person, "bob"]), chat.messages[:cut])

    def edit(self, chat):
        chat.messages = chat.messages[: self.random.randrange(3, len(chat.messages) + 1, 2)]
        self.turn(chat)

    def pin(self, chat):
        chat.change(self.random.choice(self.servers).http, "pin").raise_for_status()

    def kill(self, _):
        self.random.choice(self.servers).restart(signal.SIGKILL)

    def lists_the_living(self, server):
        ids = {row["id"] for row in rows(server.http)}
        return len(ids) == len(self.alive) and all(chat.ids & ids for chat in self.alive)

    def delete(self, chat):
        server = self.random.choice(self.servers)
        if self.random.random() < 0.3:
            killer = threading.Timer(self.random.random() * 0.06, server.process.kill)
            killer.start()
            with contextlib.suppress(httpx.TransportError):
                chat.change(server.http, "delete")
            killer.join()
            server.process.wait()
            server.restart()
            assert chat.change(server.http, "delete").status_code in (200, 404)
        else:
            chat.delete(server.http)
        self.alive.remove(chat)
        kept = set().union(*(self.planted[each] for each in self.alive))
        gone = set().union(*self.planted.values()) - kept
        # A replica that was killed completes its part once it is back, and a list makes the other one look.
        wait_for(lambda: all(map(self.lists_the_living, self.servers)), 30)
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not traces(gone, *self.folders), 30)
        assert not traces(gone, *self.folders)


@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(3, 15))])
def test_no_deleted_word_is_left_anywhere_and_all_else_is_warm(replica, s3, keys, seed):
    walk = Walk(seed, [replica(s3, *keys), replica(s3, *keys)], s3.folder)
    steps = [walk.new, walk.turn, walk.turn, walk.copy, walk.copy, walk.edit, walk.pin, walk.kill, walk.delete]
    for step in walk.random.sample(steps * 4, 4 * len(steps)):
        if len(walk.alive) < 2:
            walk.new(None)
        step(walk.random.choice(walk.alive))
    for chat in walk.alive:
        assert all(traces([each], s3.folder) for each in walk.planted[chat])
        assert chat.is_warm(walk.random.choice(walk.servers).http)
    for server in walk.servers:
        published(server)
    while walk.alive:
        walk.delete(walk.alive[-1])
    wait_for(lambda: not [file for folder in walk.folders for file in folder.rglob("*.s[en]*")], 30)
