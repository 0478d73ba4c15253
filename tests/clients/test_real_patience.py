"""A cold prompt on a slow machine can take 20 minutes. No client may give up, or ask again, in that time."""

import pytest

PAUSES = 20 * 60 * 20  # of 50 ms each
QUESTION = "Take all the time that you need."


@pytest.mark.long
def test_clients_wait_twenty_minutes_for_the_first_token(seat):
    desks = [seat(name) for name in ["claude", "codex", "opencode", "pi", "qwen"]]
    for desk in desks:
        desk.open()
        desk.expect("wait", QUESTION, "\x01" * PAUSES + "At last.\n</think>\n\nWorth the wait.")
        desk.terminal.enter(QUESTION)
        desk.request("wait")

    outcomes = {}
    for desk in desks:
        first = desk.request("wait")
        desk.terminal.wait(lambda first=first: first.done, "the end of the reply", 3600)
        if first.log["end"] == "complete":
            desk.terminal.see("Worth the wait.")
        outcomes[desk.agent.name] = (first.log["end"], len(desk.proxy.of("wait")))
        print(desk.agent.name, first.log)
    assert outcomes == dict.fromkeys(outcomes, ("complete", 1))
