"""The working day that every client is taken through."""

import random

GOODS = ["plums", "beans", "honey", "pickled onions", "lentils", "quince jelly", "barley", "tomatoes", "mustard"]
# With the white space that one client strips from the ends of lines.
SUMMARY = "# Pantry  \n\nSixty shelves, of which one is bare."
RULES = "# House rules\n\n- Count jars one by one.\n- Never move a jar without a note.\n"
NEW_RULE = "- Report every cracked lid at once.\n"
GIST = "The user keeps a pantry. Its lists have been read, and summary.md sums them up."
PARTS = ["text", "reasoning"]  # of a reply
# Twenty tokens a second.
SLOWLY = "\x01 and\x01 so\x01 on"


def thought(reasoning, reply):
    return f"{reasoning}\n</think>\n\n{reply}"


def last_line(room):
    return f"That is all of the {room}."


def stock(room):
    """About 2,300 tokens."""
    rng = random.Random(room)
    lines = [f"Shelf {number} holds {rng.randrange(50)} jars of {rng.choice(GOODS)}." for number in range(1, 161)]
    return "\n".join([*lines, last_line(room), ""])


def read(desk, room):
    """A reply that reads a room's list."""
    (desk.project / f"{room}.txt").write_text(stock(room))
    return thought(f"The {room} has a list of its own.", "Reading it.\n\n" + desk.agent.shell(f"cat {room}.txt"))


def survey(desk, step, *rooms):
    """A question that takes one tool call for each room."""
    answer = f"I have been through the {rooms[-1]}."
    replies = [*(read(desk, room) for room in rooms), thought("That was the last list.", answer)]
    for room, reply in zip(rooms, replies[1:], strict=True):
        desk.expect(f"{step}: {room}", last_line(room), reply)
    desk.ask(step, f"Please go through the stock of the {' and the '.join(rooms)}.", replies[0], answer)


def write_summary(desk):
    summary = desk.project / "summary.md"
    desk.expect("write: done", "[tool]", thought("It is written.", "The summary is ready."))
    reply = thought("Now sum it up.", desk.agent.write(summary, SUMMARY))
    desk.ask("write", "Please sum up the pantry list in a new file.", reply, "The summary is ready.")
    assert summary.read_text().split() == SUMMARY.split()


def follow_up(desk, step, shelf):
    question = f"A new question about the pantry: how many jars does the list give for shelf {shelf}?"
    answer = f"Shelf {shelf} is in the list."
    desk.ask(step, question, thought(f"The list has a line for shelf {shelf}.", answer), answer)


def plan(desk):
    desk.switch_mode(desk.agent.modes.plan)
    survey(desk, "plan", "attic")
    follow_up(desk, "plan again", 21)
    desk.switch_mode(desk.agent.modes.work)
    follow_up(desk, "back from plan", 22)


def edit_rules(desk):
    (desk.project / desk.agent.rules).write_text(RULES + NEW_RULE)
    if desk.agent.reload:
        desk.slash(desk.agent.reload)
    follow_up(desk, "new rules", 23)


def delegate(desk, step, room):
    """A subagent reads a list and reports. Some clients run it in the background, and tell its parent later."""
    task, report, answer = (
        f"Count what the {room} holds.",
        f"Nothing is amiss in the {room}.",
        f"The {room} is counted.",
    )
    desk.expect(
        f"{step}: started", "[tool]", lambda latest: thought("It is at work.", desk.agent.await_subagent(latest))
    )
    desk.expect(f"{step}: task", f"[user] {task}", read(desk, room))
    desk.expect(f"{step}: {room}", last_line(room), thought("All is in order.", report))
    desk.expect(f"{step}: report", report, thought("The report is in.", answer))
    reply = thought("This is a job for another.", desk.agent.subagent(task))
    desk.ask(step, f"Have a subagent look at the {room}.", reply, answer)


def first_words(part):
    return f"Here begins the {part} that is cut."


def interrupt(desk, part):
    """Stops a reply some 40 tokens into its "text" or its "reasoning"."""
    question = f"Tell me the whole history of the pantry, at length in your {part}."
    words = first_words(part) + SLOWLY * (1000 if desk.agent.hangs_up else 50)
    script = thought(words, "Never said.") if part == "reasoning" else thought("A long tale.", words)
    desk.expect(f"cut {part}", question, script)
    desk.terminal.enter(question)
    exchange = desk.request(f"cut {part}")
    desk.terminal.wait(lambda: exchange.response.count(b"data:") > 40, "the reply")
    desk.interrupt()
    assert exchange.log["end"] == "cancelled" or not desk.agent.hangs_up


def interrupts(desk):
    for shelf, part in enumerate(PARTS, 12):
        interrupt(desk, part)
        follow_up(desk, f"after {part}", shelf)


def compact(desk):
    summary = desk.agent.summary(GIST)
    desk.expect("summary", "", thought("Keep it short.", summary), any_request=True)
    desk.terminal.enter(desk.agent.compact)
    desk.request("summary")
    desk.settle()


def begin(desk):
    (desk.project / desk.agent.rules).write_text(RULES)
    desk.open()
    survey(desk, "first", "pantry", "cellar")
    write_summary(desk)


def until_evening(desk):
    begin(desk)
    if desk.agent.modes:
        plan(desk)
    edit_rules(desk)
    if desk.agent.subagent:
        delegate(desk, "subagent", "shed")
        delegate(desk, "second subagent", "barn")
    interrupts(desk)
    if desk.agent.compact:
        compact(desk)
    survey(desk, "compacted" if desk.agent.compact else "afternoon", "larder", "dairy")
    follow_up(desk, "evening", 24)
    desk.quit()


def next_morning(desk):
    desk.proxy.server.restart()
    desk.turn_the_date()
    desk.open(*desk.agent.resume(desk.home))
    follow_up(desk, "resumed", 25)
    survey(desk, "morning", "scullery")


def new_conversation(desk):
    """Later on the second day. The server has seen all these openings, though not on this date."""
    desk.quit()
    desk.open(*desk.agent.afresh)
    survey(desk, "new conversation", "porch")
    if desk.agent.subagent:
        delegate(desk, "new subagent", "loft")
    if desk.agent.compact:
        survey(desk, "new survey", "garage", "garden")
        compact(desk)
        follow_up(desk, "new compacted", 26)
