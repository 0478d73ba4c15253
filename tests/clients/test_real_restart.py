"""Each real agent through a restart of the server in the middle of a reply."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hearth_server import wait_for

from .agents import AGENTS
from .story import SLOWLY, thought

# Between the old server's exit and the new one's start, while connections are refused.
DOWN_SECONDS = 2
# Past the opening of each reply below.
TOKENS_IN = 60
PLACES = ["silence", "reasoning", "text", "call"]
# Once text or a call has begun, Claude Code's interface retries neither an error nor a broken connection.
ASKS_THE_USER = {("claude", "text"), ("claude", "call")}
QUESTION, ANSWER = "Tell me the whole history of the pantry.", "The pantry is back."


def slow_reply(desk, place):
    """A reply that lingers in that place for minutes."""
    words = "Lingering" + SLOWLY * 1000
    return {
        "silence": "\x01 " * 3000,
        "reasoning": thought(words, "Never said."),
        "text": thought("A long tale.", words),
        "call": thought("A long command.", desk.agent.shell(f"touch ran; echo {words}")),
    }[place]


def restart_in_the_reply(desk):
    """Returns the request that was cut."""
    proxy = desk.proxy
    cut = wait_for(lambda: proxy.of("cut"))[0]
    wait_for(lambda: cut.status and any(one["completion_tokens"] > TOKENS_IN for one in proxy.server.running()))
    proxy.steps.clear()
    desk.expect("again", "", thought("Once more.", ANSWER))
    proxy.restart_server(DOWN_SECONDS)
    assert b"shutting down" in cut.response
    return cut


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", AGENTS)
def test_goes_on_after_a_restart(seat, name, place):
    desk = seat(name)
    desk.open()
    # Claude Code joins "go on" to the question, and after the first question of all comes much of its system text.
    desk.ask("first", "Good morning, pantry keeper.", thought("A greeting.", "At your service."), "At your service.")
    desk.expect("cut", QUESTION, slow_reply(desk, place))
    desk.terminal.enter(QUESTION)
    cut = restart_in_the_reply(desk)
    started = time.monotonic()
    if (name, place) in ASKS_THE_USER:
        desk.terminal.see("Send a message to try again")
        desk.terminal.enter("Please go on.")
    desk.terminal.see(ANSWER)
    print(f"{name}, cut in the {place}: went on {time.monotonic() - started:.0f} s after the new start")

    desk.settle()
    assert desk.proxy.of("again")[0].log["cached"] >= 0.9 * (cut.log["cached"] + cut.log["prefill"])
    assert not (desk.project / "ran").exists(), "half a call was run"


@pytest.mark.parametrize("place", ["text", "call"])
def test_claude_code_without_a_terminal_goes_on(seat, place):
    desk = seat("claude")
    desk.expect("cut", QUESTION, slow_reply(desk, place))
    with ThreadPoolExecutor() as pool:
        output = pool.submit(desk.run, "--print", QUESTION)
        restart_in_the_reply(desk)
    assert ANSWER in output.result()
