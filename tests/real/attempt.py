"""One attempt of pi at one bug."""

import contextlib
import json
import shutil
import subprocess
import time
from dataclasses import astuple, dataclass

from hearth_server import wait_for

from ..clients.agents import AGENTS
from ..clients.desk import Desk
from .meter import Meter, judge_calls, read_reply

# pi's own system text and its `edit` tool are too much for a model of 3 billion parameters.
SYSTEM = (
    "You fix bugs by calling tools, one call in each reply. First call read on the file. Then call write with the "
    "whole corrected file. Then call bash with `python3 test.py`. When that prints ok, say Done. Use relative paths."
)
OPTIONS = ["--print", "--thinking", "off", "--system-prompt", SYSTEM, "--tools", "read,write,bash"]
# Only against a command that never ends.
GIVE_UP_SECONDS = 3600


@dataclass
class Score:
    fixed: int = 0
    calls: int = 0
    well_formed: int = 0
    prompt_tokens: int = 0  # that were computed
    reply_tokens: int = 0
    seconds: float = 0

    def __add__(self, other):
        return Score(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@contextlib.contextmanager
def desk_with(bug, server, folder):
    """A new home folder and repository. pi's system text names `folder`, so attempts that share it share a prompt."""
    folder.mkdir()
    desk = Desk(AGENTS["pi"], Meter(server), folder)
    try:
        # A fix can keep the file's size and its second, and Python would then run the old bytecode.
        desk.environment["PYTHONDONTWRITEBYTECODE"] = "1"
        # By default pi gives up on a server that is silent for five minutes, as a slow one is in a prefill.
        desk.write({".pi/agent/settings.json": json.dumps({"httpIdleTimeoutMs": 0})})
        bug.plant(desk.project)
        assert not bug.is_fixed(desk.project)
        yield desk
    finally:
        desk.proxy.close()
        shutil.rmtree(folder)


@contextlib.contextmanager
def pi_at_work(desk, *arguments):
    """Leaves the block once pi has exited."""
    options = {"cwd": desk.project, "env": desk.environment, "stdin": subprocess.DEVNULL}
    with (desk.folder / "pi.log").open("a") as log:
        process = subprocess.Popen(desk.command([*OPTIONS, *arguments]), stdout=log, stderr=log, **options)
    try:
        yield process
        process.wait(GIVE_UP_SECONDS)
    finally:
        process.kill()
        process.wait()
    assert desk.proxy.exchanges, (desk.folder / "pi.log").read_text()
    wait_for(desk.proxy.idle)


def transcript(desk):
    lines = []
    for exchange in desk.proxy.exchanges:
        reply = read_reply(exchange)
        lines.append(f"  > {json.dumps(exchange.body['messages'][-1]['content'])}")
        lines.append(f"  < {reply.text!r} {reply.calls} ({reply.cached} of {reply.prompt} cached)")
    return "\n".join(lines + desk.proxy.failures)


def attempt(bug, server, folder):
    """Returns the score, and the conversation as text."""
    with desk_with(bug, server, folder) as desk:
        started = time.monotonic()
        with pi_at_work(desk, bug.task):
            pass
        seconds = time.monotonic() - started
        replies = [read_reply(exchange) for exchange in desk.proxy.exchanges]
        calls = [verdict for exchange in desk.proxy.exchanges for verdict in judge_calls(exchange)]
        score = Score(
            fixed=int(bug.is_fixed(desk.project)),
            calls=len(calls),
            well_formed=sum(calls),
            prompt_tokens=sum(reply.prompt - reply.cached for reply in replies),
            reply_tokens=sum(reply.written for reply in replies),
            seconds=seconds,
        )
        return score, transcript(desk)
