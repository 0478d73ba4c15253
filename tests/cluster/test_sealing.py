"""--cache-key-file: a store and a bucket from which nothing can be read."""

import shutil
from pathlib import Path

import pytest
from hearth_server import hearth, prose
from object_stores import BUCKET
from planted import Chat, rows, traces, word

FIXTURE = Path(__file__).parents[1] / "fixtures/sealed-v1"
SECRET = word(1)


@pytest.fixture
def key(tmp_path):
    (tmp_path / "key").write_text("0123456789abcdef" * 4 + "\n")
    (tmp_path / "wrong").write_text("f" * 64)
    return ["--cache-key-file", tmp_path / "key"]


def files_in(*folders):
    return {file: file.read_bytes() for folder in folders for file in folder.rglob("*") if file.is_file()}


def chat_on(server):
    chat = Chat("one")
    chat.say(server.http, f"{SECRET} {prose(1, 1500)}")
    server.published()
    return chat


def test_nothing_can_be_read_and_all_works_as_without_a_key(replica, s3, key):
    plain = replica(None)
    Chat("one").say(plain.http, f"{SECRET} {prose(1, 1500)}")
    plain.stop()
    server = replica(s3, *key)
    chat = chat_on(server)
    server.restart()
    written = files_in(server.store, s3.folder)
    assert not traces([SECRET], server.store, s3.folder) and not any(b"HEARTH" in each for each in written.values())
    ids = {chat.id, *(file.name[:32] for file in plain.store.glob("*.s*"))}
    assert len(ids) > 3 and not any(each in str(file) for each in ids for file in written)
    assert chat.say(server.http, "more")["tier"] == "disk"
    server.published()
    other = replica(s3, *key)
    assert rows(other.http, search=SECRET) and chat.say(other.http, "more")["tier"] == "shared"
    for where in (["--cache-dir", server.cache_dir], ["--shared-cache", BUCKET]):
        assert "are sound" in hearth("cache", "verify", *where, *key, env=s3.env).stdout
    chat.delete(server.http)
    assert not rows(other.http) and not list(s3.objects.glob("[sm]*/*"))


def test_a_wrong_or_missing_key_is_refused_and_changes_nothing(replica, s3, key, tiny, tmp_path):
    server = replica(s3, *key)
    chat_on(server)
    server.stop()
    before = files_in(server.store, s3.folder)
    for flags, words in (([], "give its key"), (["--cache-key-file", tmp_path / "wrong"], "another key")):
        for where in (["--cache-dir", server.cache_dir], ["--cache-dir", tmp_path / "new", "--shared-cache", BUCKET]):
            for command in (["serve", tiny, "--port", "0"], ["cache", "clear"], ["cache", "verify"], ["cache", "seal"]):
                done = hearth(*command, *where, *flags, env=s3.env)
                assert done.returncode == 1 and (words if flags or command[1] != "seal" else "key") in done.stderr
    assert files_in(server.store, s3.folder) == before


def test_a_keyless_replica_that_started_in_an_outage_writes_nothing_to_a_sealed_bucket(replica, s3, key):
    replica(s3, *key).stop()
    s3.stop()
    keyless = replica(s3)
    s3.start()
    Chat("one").say(keyless.http, SECRET)
    keyless.stop()
    assert "is sealed" in keyless.log and [file.name for file in files_in(s3.folder)] == ["seal"]


def test_an_existing_store_and_bucket_are_sealed_and_stay_warm(replica, s3, key, tiny):
    server = replica(s3)
    chat = chat_on(server)
    server.stop()
    for where in (["--cache-dir", server.cache_dir], ["--shared-cache", BUCKET]):
        flags = ["--port", "0", "--cache-dir", server.cache_dir, "--shared-cache", BUCKET, *key]
        assert "hearth cache seal" in hearth("serve", tiny, *flags, env=s3.env).stderr
        assert hearth("cache", "seal", *where, *key, env=s3.env).stdout.startswith("sealed ")
    assert not traces([SECRET], server.store, s3.folder)
    assert Chat("one", messages=chat.messages).is_warm(replica(s3, *key).http)
    server.flags += key
    server.start()
    assert chat.say(server.http, "more")["tier"] == "disk"


@pytest.mark.parametrize("how", ["flipped", "swapped"])
def test_an_altered_object_is_a_miss(replica, faulty, key, how):
    chat = chat_on(replica(faulty, *key))
    names = faulty.named(".segment")
    contents = [faulty.objects[name] for name in names]
    for name, own, another in zip(names, contents, contents[1:] + contents[:1], strict=True):
        faulty.objects[name] = own[:-1] + bytes([own[-1] ^ 1]) if how == "flipped" else another
    other = replica(faulty, *key)
    assert chat.say(other.http, "more")["cached_tokens"] == 0 and "altered" in other.log


def test_a_forged_notice_deletes_nothing(replica, faulty, key):
    server = replica(faulty, *key)
    chat_on(server).change(server.http, "pin").raise_for_status()
    (pin,) = faulty.named(".pin")
    faulty.objects[pin.replace(".pin", ".deleted")] = faulty.objects[pin]
    assert len(rows(server.http)) == 1


@pytest.mark.parametrize("text", ["", "0" * 63, "0" * 65, "g" * 64, "hunter2"])
def test_a_bad_key_file_is_refused_without_being_quoted(tmp_path, text):
    (tmp_path / "key").write_text(text)
    done = hearth("cache", "ls", "--cache-dir", tmp_path, "--cache-key-file", tmp_path / "key")
    assert done.returncode == 2 and "64 hex digits" in done.stderr and "hunter" not in done.stderr


def test_the_sealed_format_opens_with_its_key_as_windows_saves_it(replica, s3, tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + b"0123456789ABCDEF" * 4 + b"\r\n")
    key = ["--cache-key-file", tmp_path / "key"]
    shutil.copytree(FIXTURE, tmp_path / "copy")
    listed = hearth("cache", "ls", "--search", "narwhal", "--cache-dir", tmp_path / "copy", *key).stdout
    assert "(pinned) Where is the hearth?" in listed and "1 conversations" in listed
    s3.stop()
    shutil.copytree(FIXTURE / "v1", s3.objects, dirs_exist_ok=True)
    s3.start()
    (row,) = rows(replica(s3, *key).http, search="narwhal")
    assert (row["title"], row["pinned"]) == ("Where is the hearth?", True)
