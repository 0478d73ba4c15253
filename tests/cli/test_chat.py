"""`hearth chat`, through a pseudo-terminal and through pipes."""

import base64
import fcntl
import json
import os
import re
import resource
import select
import shutil
import signal
import subprocess
import termios
from pathlib import Path

import pytest
from hearth_server import BUILD, WARM, ScriptedServer, hearth, prose, wait_for

FIXTURE = Path(__file__).parents[1] / "fixtures/chat-v1/trip.json"
CTRL_C, CTRL_D, UP, LEFT = "\x03", "\x04", "\x1b[A", "\x1b[D"


class Chat:
    def __init__(self, folder, *flags):
        self.terminal, self.line = os.openpty()
        termios.tcsetwinsize(self.terminal, (50, 200))
        self.shown, self.seen = b"", 0
        self.process = subprocess.Popen(
            [BUILD / "hearth", "chat", "--chat-dir", folder, *flags],
            stdin=self.line,
            stdout=self.line,
            stderr=self.line,
            env={name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def read(self):
        while self.terminal is not None and select.select([self.terminal], [], [], 0)[0]:
            self.shown += os.read(self.terminal, 65536)

    def see(self, pattern):
        """Waits for text that comes after whatever was seen last."""

        def found():
            running = self.process.poll() is None
            self.read()
            match = re.compile(pattern.encode()).search(self.shown, self.seen)
            assert match or running, self.shown
            return match

        match = wait_for(found)
        self.seen = match.end()
        return match

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def say(self, keys):
        self.see("> ")
        self.type(keys + "\r")

    def counts(self):
        return [int(count) for count in self.see(r"\[(\d+) tokens cached, (\d+) computed.*\]").groups()]

    def ends(self):
        wait_for(lambda: self.read() or self.process.poll() is not None)
        return self.process.returncode

    def leave(self):
        self.see("> ")
        self.type(CTRL_D)
        assert self.ends() == 0

    def hang_up(self):
        if self.terminal is not None:
            os.close(self.terminal)
        self.terminal = None


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "chats"


@pytest.fixture
def chat(folder):
    chats = []

    def open_one(*flags):
        chats.append(Chat(folder, *flags))
        return chats[-1]

    yield open_one
    for one in chats:
        one.process.kill()
        one.hang_up()
        one.process.wait()
        os.close(one.line)


@pytest.fixture
def scripted(tiny, tmp_path):
    server = ScriptedServer(tiny, tmp_path, "--ctx-size", "4096")
    yield server
    server.stop()


def saved(folder):
    (file,) = folder.glob("*.json")
    return json.loads(file.read_text())["messages"]


def piped(folder, text, *flags, **options):
    return hearth("chat", "--chat-dir", folder, *flags, input=text, **options)


def stalling(mock):
    def answer(request):
        yield from [mock.delta(reasoning_content="Hm."), mock.delta(content="So far")]
        mock.over.wait()

    return answer


def test_reasoning_is_dimmed_and_a_follow_up_is_warm(chat, scripted, folder):
    seed = scripted.says("pondering\n</think>\n\nthe answer")["seed"]
    one = chat("--url", scripted.url, "--seed", str(seed), "--thinking")
    one.say(prose(1, 80))
    cached, computed = one.counts()
    assert cached == 0 and computed > 80
    one.say("more")
    assert one.counts()[0] >= computed
    one.leave()
    dimmed = b"".join(re.findall(rb"\x1b\[2m(.*?)\x1b\[0m", one.shown, re.DOTALL))
    assert b"pondering" in dimmed and b"the answer" not in dimmed and b"the answer" in one.shown
    assert saved(folder)[2] == {"role": "assistant", "content": "the answer", "reasoning_content": "pondering"}
    assert [(path.suffix, path.stat().st_mode & 0o777) for path in folder.iterdir()] == [(".json", 0o600)]
    assert folder.stat().st_mode & 0o777 == 0o700


def test_lines_can_be_edited_recalled_abandoned_and_pasted(chat, mock):
    one = chat("--url", mock.url)
    for keys in [f"hé火o{LEFT}ll", f"{UP} again", "\x1b[200~two\r\tlines\x1b[201~!"]:
        one.say(keys)
        one.see("first token")
    one.see("> ")
    one.type("never")
    one.see("never")
    one.type(CTRL_C)
    one.see("Ctrl-D leaves")
    one.say("")
    one.say("/exit")
    assert one.ends() == 0
    sent = [request["messages"][-1]["content"] for request in mock.requests]
    assert sent == ["hé火llo", "hé火llo again", "two\n\tlines!"]


@pytest.mark.parametrize("way", ["Ctrl-C", "Ctrl-D", "SIGTERM", "SIGHUP", "closed terminal", "SIGKILL"])
def test_the_partial_reply_is_saved_on_every_way_out(chat, mock, folder, way):
    mock.answer = stalling(mock)
    one = chat("--url", mock.url)
    one.say("question")
    one.see("So far")
    if way == "Ctrl-C":
        one.type(CTRL_C)
        one.see(r"\[stopped\]")
        one.leave()
    elif way == "Ctrl-D":
        one.type(CTRL_D)
    elif way == "closed terminal":
        one.hang_up()
    else:
        wait_for(lambda: way != "SIGKILL" or saved(folder)[-1]["content"] == "So far")
        one.process.send_signal(getattr(signal, way))
    assert one.ends() == (-signal.SIGKILL if way == "SIGKILL" else 0)
    assert saved(folder)[1:] == [
        {"role": "user", "content": "question"},
        {"role": "assistant", "content": "So far", "reasoning_content": "Hm."},
    ]
    if way not in ("closed terminal", "SIGKILL"):
        assert termios.tcgetattr(one.terminal)[3] & termios.ECHO and b"\x1b[?2004l" in one.shown


def test_a_server_that_dies_loses_nothing(chat, scripted, folder):
    seed = scripted.says("so far so good " + "\x01" * 2000)["seed"]
    one = chat("--url", scripted.url, "--seed", str(seed), "--no-thinking")
    one.say("question")
    one.see("so far")
    scripted.stop(signal.SIGKILL)
    one.see("went away.*is saved")
    one.say("anyone?")
    one.see("no server answers")
    one.leave()
    assert len(saved(folder)) == 3 and saved(folder)[2]["content"].startswith("so far")


def test_an_interrupted_chat_resumes_warm_after_a_restart(chat, scripted, folder):
    slow = scripted.says(prose(2, 60) + " HALT " + "\x01a " * 2000)["seed"]
    one = chat("--url", scripted.url, "--seed", str(slow), "--no-thinking")
    one.say(prose(1, 90))
    one.see("HALT")
    one.type(CTRL_C)
    one.see(r"\[stopped\]")
    one.leave()
    scripted.restart()
    two = chat("--url", scripted.url, "--resume", "--no-thinking")
    two.see("HALT")
    two.say("go on")
    cached, computed = two.counts()
    two.leave()
    assert cached > 90 and computed < 60 + 2 * WARM and len(saved(folder)) == 5


def test_a_model_is_served_in_the_process_and_resumes_warm(chat, tiny, tmp_path):
    flags = [tiny, "--cache-dir", tmp_path, "--cache-min-free", "0", "--ctx-size", "4096", "--gpu-layers", "0"]
    flags += ["--max-tokens", "8", "--temperature", "0"]
    one = chat(*flags)
    one.say(prose(1, 90))
    computed = one.counts()[1]
    one.hang_up()
    assert one.ends() == 0
    two = chat(*flags, "--resume")
    two.see("Chatting with tiny")
    two.see(prose(1, 90))
    two.say("more")
    assert two.counts()[0] >= computed
    two.leave()


def test_the_server_cannot_command_the_terminal(chat, mock, folder):
    attack = "\x1b]0;title\x07\x9b31m\x1b[2J\x08\r"
    miss = dict.fromkeys(["cause", "place", "before", "after", "advice"], attack) | {"tokens": 77, "seconds": 1.5}
    mock.answer = lambda request: [mock.delta(reasoning=attack, content=attack), mock.end(hearth={"miss": miss})]
    one = chat("--url", mock.url)
    one.say("hello")
    one.see("miss: .* cost 77 tokens and 1.50 s")
    one.leave()
    two = chat("--url", mock.url, "--resume")
    two.see("␛]0;title␇")
    two.leave()
    for shown in [one.shown, two.shown]:
        assert not re.search(rb"\x1b\]|\x07|\xc2\x9b|\x1b\[2J", shown)
    assert one.shown.count("␛]0;title␇".encode()) == 7 and saved(folder)[2]["content"] == attack


def test_a_pipe_gets_the_replies_alone_under_a_fixed_system_text(mock, folder):
    mock.answer = lambda request: [mock.delta(reasoning_content="Hm."), mock.delta(content="Yes."), mock.end()]
    for _ in range(2):
        done = piped(folder, "one\r\n\ntwo", "--url", mock.url)
        assert (done.returncode, done.stdout) == (0, "Yes.\nYes.\n") and "\x1b" not in done.stderr
    assert mock.requests[:2] == mock.requests[2:] and len(list(folder.iterdir())) == 2
    assert mock.requests[0]["messages"][0] == {"role": "system", "content": "You are a helpful assistant."}
    piped(folder, "three", "--url", mock.url, "--resume", "--system", "Be brief.")
    assert [message["content"] for message in mock.requests[-1]["messages"]][:2] == ["Be brief.", "one"]


def test_a_chat_of_version_1_resumes(mock, folder):
    folder.mkdir()
    shutil.copy(FIXTURE, folder)
    assert piped(folder, "", "--list").stdout.split()[:6] == ["trip", "1", "asked", "Where", "is", "Zürich?"]
    assert piped(folder, "Go on", "--url", mock.url, "--resume", "--name", "trip").returncode == 0
    before = json.loads(FIXTURE.read_text())
    asked = [*before["messages"], {"role": "user", "content": "Go on"}]
    assert mock.requests[0]["messages"] == asked
    after = before | {"messages": [*asked, {"role": "assistant", "content": "Hello."}]}
    assert json.loads((folder / "trip.json").read_text()) == after


def test_a_chat_of_version_2_resumes_and_takes_another_image(mock, folder, tmp_path):
    shutil.copytree(FIXTURE.parents[1] / "chat-v2", folder)
    before = saved(folder)
    image = before[1]["content"][0]
    (tmp_path / "a b.png").write_bytes(base64.b64decode(image["image_url"]["url"].split(",")[1]))
    assert piped(folder, f"/image '{tmp_path}/a b.png'\nAnd this?\nWhy?", "--url", mock.url, "--resume").returncode == 0
    asked = [*before, {"role": "user", "content": [image, {"type": "text", "text": "And this?"}]}]
    assert mock.requests[0]["messages"] == asked and saved(folder)[: len(asked)] == asked
    assert mock.requests[1]["messages"][-1] == {"role": "user", "content": "Why?"}
    missing = piped(folder, "/image nowhere.png", "--url", mock.url, "--resume")
    assert missing.returncode == 1 and "nowhere.png" in missing.stderr


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [('"version": 1', '"version": 3', "newer Hearth"), ('"user"', "7", "messages[1]"), ("}\n ]", "", "trip.json")],
)
def test_a_file_that_cannot_be_read_is_left_alone(mock, folder, old, new, said):
    folder.mkdir()
    text = FIXTURE.read_text().replace(old, new)
    (folder / "trip.json").write_text(text)
    done = piped(folder, "hello", "--url", mock.url, "--resume")
    assert done.returncode == 1 and said in done.stderr and (folder / "trip.json").read_text() == text


def test_a_failed_save_or_a_refusal_keeps_the_last_file(mock, folder):
    folder.mkdir()
    shutil.copy(FIXTURE, folder)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))}
    done = piped(folder, "hello", "--url", mock.url, "--resume", **limit)
    assert done.returncode == 1 and "cannot save" in done.stderr and done.stdout == "Hello.\n"
    mock.answer = lambda request: 400
    assert "status 400" in piped(folder, "hello", "--url", mock.url, "--resume").stderr
    assert [path.read_text() for path in folder.iterdir()] == [FIXTURE.read_text()]


def test_each_failure_is_one_line(chat, mock, folder, deaf_url):
    def refusal(*flags):
        done = piped(folder, "hello", *flags)
        assert done.returncode == 1 and done.stderr.count("\n") == 1, done
        return done.stderr

    assert "start one with `hearth serve MODEL`" in refusal("--url", deaf_url)
    here = ["--url", mock.url]
    assert "there is no chat in" in refusal(*here, "--resume")
    assert "slash" in refusal(*here, "--name", "../out")
    assert "--ctx-size needs a MODEL" in refusal(*here, "--ctx-size", "4096")
    assert "not both" in refusal(*here, "model") and "not both" in refusal(*here, "--thinking", "--no-thinking")
    one = chat(*here, "--name", "busy")
    one.say("hello")
    one.see("first token")
    assert "open in another" in refusal(*here, "--resume")
    one.leave()
    assert "add --resume" in refusal(*here, "--name", "busy")


def test_help_is_not_sent_to_the_model(mock, tmp_path):
    done = piped(tmp_path, "/help\n/tmp is full", "--url", mock.url)
    assert "/image PATH" in done.stderr
    assert [request["messages"][-1]["content"] for request in mock.requests] == ["/tmp is full"]
