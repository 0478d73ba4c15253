"""The ways in which agents rewrite a conversation, each as a small agent of our own, on a server with default flags."""

import json

import pytest
from hearth_server import END_OF_TURN, WARM, prose, tool_call

CALL = END_OF_TURN + 3  # <tool_call>
REMINDER = "<system-reminder>\nPlan mode is on. Read, but change nothing.\n</system-reminder>"
RULES = "\n\nAnswer with whole files, each under its name, and never with a diff."


def tool(name, description="Does its job."):
    parameters = {"type": "object", "properties": {"path": {"type": "string"}}}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def trailing_context(turn):
    return {"role": "user", "content": f"Runtime context, not from the user\nTime: 10:{turn:02}\nEnd of context"}


class Agent:
    """Keeps a plain history. `decorate` makes each request's messages from it."""

    def __init__(self, server):
        self.server, self.requests, self.headers = server, 0, {}
        self.instructions = ["# AGENTS.md", "Use spaces.", "Run the tests."]
        self.tools = [
            tool("read"),
            tool("shell", f"Runs a command.\nIt may change files.\n{prose(2, 60)}"),
            tool("edit"),
        ]
        self.history = []
        self.decorate = lambda messages: messages

    def body(self):
        system = {"role": "system", "content": "\n".join([prose(1, 400), *self.instructions, "Be brief."])}
        messages = self.decorate([system, *(dict(message) for message in self.history)])
        return {"model": "any", "messages": messages, "tools": self.tools, "max_tokens": 500}

    def post(self, path, **more):
        response = self.server.http.post(path, json=self.body() | more, headers=self.headers)
        assert response.status_code == 200, response.text
        return response.json()

    def prompt(self):
        return self.post("/v1/cache/explain")["prompt"]

    def send(self, script):
        """Returns how many of the tokens that the model held were not reused."""
        self.requests += 1
        held = self.last["usage"]["total_tokens"] if self.requests > 1 else 0
        self.shown = self.prompt()
        self.last = self.post("/v1/chat/completions", **self.server.says(script))
        self.report = self.last["hearth"]
        self.history.append(self.last["choices"][0]["message"])
        return held - self.report["cached_tokens"]

    def ask(self, question, result_words=0):
        """A user's turn, with one round of tools if there is to be a result. Returns the most that a request lost."""
        self.history.append({"role": "user", "content": question})
        lost = 0
        if result_words:
            lost = self.send(tool_call("read", path=f"file{self.requests}"))
            call = self.history[-1]["tool_calls"][0]
            self.history.append(
                {"role": "tool", "tool_call_id": call["id"], "content": prose(self.requests, result_words)}
            )
        return max(lost, self.send(f"That is step {self.requests} done."))


@pytest.fixture
def agent(start_scripted):
    return Agent(start_scripted())


@pytest.fixture
def long(agent):
    agent.ask("Look at the project. The key is hunter2.", 4500)
    return agent


def on_newest_question(text):
    def decorate(messages):
        next(message for message in reversed(messages) if message["role"] == "user")["content"] += text
        return messages

    return decorate


@pytest.mark.parametrize("text", [REMINDER, RULES])
def test_text_that_moves_to_the_newest_message_stays_where_it_was_seen(agent, text):
    agent.decorate = on_newest_question(text)
    agent.ask("First question", 100)
    assert agent.ask("Second question", 100) <= WARM
    agent.server.restart()
    assert agent.ask("Third question") <= WARM
    assert agent.shown.count(text) == 3 and agent.report["stabilized"] == ["reminder"]
    assert agent.report["stabilized_lines"] > 0 and agent.report["miss"] is None


def test_a_reminder_in_the_middle_of_a_message_stays_where_it_was_seen(agent):
    def decorate(messages):
        question = next(message for message in reversed(messages) if message["role"] == "user")
        question["content"] = question["content"].replace("\n", f"\n{REMINDER.replace('on', str(agent.requests))}\n")
        return messages

    agent.decorate = decorate
    agent.ask("A file\nFirst question")
    assert agent.ask("Another file\nSecond question") <= WARM and agent.report["stabilized"] == ["reminder"]


def test_a_last_message_that_moves_stays_where_it_was_seen(agent):
    agent.decorate = lambda messages: [*messages, trailing_context(agent.requests)]
    assert max(agent.ask(f"Question {number}", 50) for number in range(3)) <= WARM
    assert agent.shown.count("Runtime context") == 6 and agent.report["stabilized"] == ["moved_message"]


def test_a_last_message_that_stays_the_same_is_shown_again_only_once_it_is_far_back(agent):
    minute = 0
    agent.decorate = lambda messages: [*messages, trailing_context(minute)]
    assert max(agent.ask(f"Question {number}", 50) for number in range(2)) <= WARM
    assert agent.shown.count("Runtime context") == 1 and agent.report["stabilized"] == ["moved_message"]
    agent.server.restart()
    assert agent.ask("Read a long file", 2500) <= WARM and agent.shown.count("Runtime context") == 2
    # A value that comes back is news too.
    for minute, copies in [(1, 3), (0, 4), (0, 4)]:
        assert agent.ask("And now?") <= WARM and agent.shown.count("Runtime context") == copies
        assert agent.shown.rpartition("Runtime context")[2].count(f"10:{minute:02}") == 1


@pytest.mark.parametrize("own_message", [False, True])
@pytest.mark.parametrize("mode, kept", [("all", True), ("agents", False)])
def test_only_all_keeps_a_reminder_that_just_goes_and_the_choice_lasts(agent, mode, kept, own_message):
    agent.headers = {"X-Hearth-Stabilize": mode}
    agent.decorate = on_newest_question(REMINDER)
    if own_message:
        agent.decorate = lambda messages: [*messages[:2], {"role": "user", "content": REMINDER}, *messages[2:]]
    agent.ask("Make a plan", 4500)
    agent.decorate = lambda messages: messages
    assert (agent.ask("Now do it", 100) <= WARM) == kept
    agent.headers = {}
    assert agent.ask("And test it") <= WARM
    assert (REMINDER in agent.shown) == kept


def test_a_block_that_loses_a_line_is_given_whole(agent):
    todo = "<system-reminder>\nTo do:\n{}ship\n</system-reminder>"
    agent.ask(todo.format("pay\n"), 4500)
    agent.history[0]["content"] = todo.format("")
    assert max(agent.ask("What is left?"), agent.ask("And then?")) <= WARM
    assert agent.shown.count("in full:\n" + todo.format("")) == 1 and agent.shown.count("pay") == 1


@pytest.mark.parametrize("canned_reply", [False, True])
def test_a_block_that_the_agent_writes_afresh_is_stated_in_a_note(agent, canned_reply):
    listing = "<system-reminder>\nFiles:\na.py\n{}</system-reminder>Look at the project."
    if canned_reply:
        agent.history = [{"role": "user", "content": listing.format("")}, {"role": "assistant", "content": "Got it."}]
    agent.ask("Go on." if canned_reply else listing.format(""), 4500)
    agent.history[0]["content"] = listing.format("b.py\n")
    assert max(agent.ask("What is new?"), agent.ask("And then?")) <= WARM
    assert agent.shown.count("These lines are new:\nb.py") == 1


def test_a_compaction_request_without_tools_is_warm(long):
    long.tools = []
    assert long.ask("Sum up our work.") <= WARM
    assert "No tool is available any more" in long.shown and long.report["stabilized"] == ["tools"]


@pytest.mark.parametrize("change", [lambda tools: tools[1:], lambda tools: [tool("read", "Reads less."), *tools[1:]]])
def test_a_tool_that_changes_or_goes_is_obeyed_and_going_back_costs_only_what_came_between(long, change):
    own, long.tools = long.tools, change(long.tools)
    assert long.ask("Make a plan", 100) > 4500 and "Update to" not in long.shown
    assert json.dumps(own[0]) not in long.shown
    long.tools = own
    assert long.ask("Do it") <= 600 and "Update to" not in long.shown


def test_a_new_tool_comes_in_a_note_and_leaves_the_prompt_when_it_goes(long):
    long.tools.append(tool("search"))
    assert long.ask("Look it up", 100) <= WARM and long.report["stabilized"] == ["tools"]
    long.tools.pop()
    assert long.ask("Go on") <= 700 and "search" not in long.shown
    assert long.ask("And on") <= WARM and "search" not in long.shown and "Update to" not in long.shown


def test_each_note_states_only_what_is_new_and_all_last_through_a_restart(long):
    long.headers = {"X-Hearth-Stabilize": "all"}
    build_tools = long.tools
    long.tools = [build_tools[0], tool("shell", f"Runs a command.\n{prose(2, 60)}"), tool("leave_plan")]
    long.decorate = on_newest_question(REMINDER)
    assert long.ask("Make a plan", 100) <= WARM
    long.instructions.append("Use tabs.")
    long.server.restart()
    assert long.ask("Think again") <= WARM
    assert long.report["stabilized"] == ["reminder", "system_text", "tools"]
    for news in [
        "no longer apply:\nIt may change files.",
        "cannot be called:\nedit",
        '"leave_plan"',
        "can call are now: read, shell, leave_plan.",
        "new:\nUse tabs.",
    ]:
        assert long.shown.count(news) == 1, news

    long.tools, long.decorate = build_tools, lambda messages: messages
    assert long.ask("Do it") <= 400
    assert "cannot be called:\nleave_plan" in long.shown and long.shown.count("Use tabs.") == 1


@pytest.mark.parametrize("secret", [" The key is hunter2.", "hunter2"])
def test_a_persons_edit_is_obeyed(long, secret):
    long.history[0]["content"] = long.history[0]["content"].replace(secret, "")
    assert long.ask("Is hunter safe?") > 4500
    assert "hunter2" not in long.shown and long.report["stabilized"] == []
    assert long.report["miss"]["place"] == "messages[1]"


@pytest.mark.parametrize("gone", ["<file>\nkey = hunter2\n</file>", None])
def test_so_is_the_removal_of_a_persons_own_block_or_message(agent, gone):
    agent.history.append({"role": "user", "content": "Here it is."})
    agent.ask(f"Read this. {gone or 'hunter2'}", 4500)
    if gone:
        agent.history[1]["content"] = "Read this."
    else:
        del agent.history[1]
    agent.history.append({"role": "user", "content": "Forget that."})
    agent.ask("Read this. <file>\nno key\n</file>")
    assert "hunter2" not in agent.shown


@pytest.mark.parametrize("mode", ["ids", "agents", "all"])
def test_a_reworded_rule_is_obeyed_whatever_it_costs(long, mode):
    long.headers = {"X-Hearth-Stabilize": mode}
    long.instructions[1] = "Use tabs."
    assert long.ask("Go on") > 4500 and "Use spaces." not in long.shown
    assert long.report["miss"]["place"] == "messages[0]" and "--stabilize" not in long.report["miss"]["advice"]
    assert long.ask("And on") <= WARM


def test_leaving_plan_mode_costs_only_the_turns_since_it_began(long):
    for _ in range(2):
        before = long.last["usage"]["total_tokens"]
        long.instructions.append("Plan, and change nothing.")
        assert long.ask("Make a plan", 100) <= WARM and "Plan, and change nothing." in long.shown
        long.instructions.pop()
        long.server.restart()
        long.ask("Do it")
        assert "Plan, and" not in long.shown and long.report["cached_tokens"] >= before - WARM


def test_a_short_conversation_and_one_without_tools_get_the_exact_prompt(agent):
    agent.ask("Hello", 100)
    agent.instructions.append("Use tabs.")
    assert agent.ask("Again") > WARM and "Update to" not in agent.shown
    chat = Agent(agent.server)
    chat.tools = []
    chat.ask(prose(3, 4500))
    chat.instructions.append("Use tabs.")
    assert chat.ask("Again") > 4500 and "Update to" not in chat.shown


def test_the_header_chooses_the_mode_of_one_request(long):
    long.instructions.append("Use tabs.")
    long.history.append({"role": "user", "content": "Go on"})
    assert "Update to" in long.prompt()
    for mode in ["off", "IDS"]:
        long.headers = {"X-Hearth-Stabilize": mode}
        explained = long.post("/v1/cache/explain")
        assert "Update to" not in explained["prompt"] and "--stabilize agents" in explained["miss"]["advice"]
    refused = long.server.http.post("/v1/chat/completions", json=long.body(), headers={"X-Hearth-Stabilize": "yes"})
    assert refused.status_code == 400 and "X-Hearth-Stabilize" in refused.text


@pytest.mark.parametrize("mode, kept", [("all", True), ("agents", False)])
def test_only_all_keeps_a_result_that_the_client_has_cleared(agent, mode, kept):
    agent.headers = {"X-Hearth-Stabilize": mode}
    agent.ask("Read it", 300)
    agent.ask("Read more", 4500)
    agent.history[2]["content"] = "[cleared]"
    assert (agent.ask("Go on") <= WARM) == kept == ("[cleared]" not in agent.shown)


def test_kept_text_gives_way_to_the_reply(start_scripted):
    agent = Agent(start_scripted("--ctx-size", "4096"))
    agent.decorate = on_newest_question(f"<system-reminder>{prose(4, 700)}</system-reminder>")
    counts = []
    for number in range(6):
        agent.ask(f"Question {number}")
        counts.append(agent.shown.count("<system-reminder>"))
        assert agent.report["prompt_tokens"] + 500 <= 4096
    assert max(counts) > 1 and counts.count(1) > 1


def test_a_tool_that_was_taken_away_cannot_be_called(start):
    server = start("--stabilize", "all")
    tools = [tool("read"), tool("reap"), tool("write")]
    messages = [{"role": "user", "content": "Hello"}]
    messages.append({"role": "assistant", "content": server.chat(messages, tools=tools).choices[0].message.content})
    messages.append({"role": "user", "content": "Go on"})
    explained = server.http.post("/v1/cache/explain", json={"messages": messages, "tools": tools[1:]}).json()
    assert json.dumps(tools[0]["function"]) in explained["prompt"]

    # A random model that is all but forced to begin a call.
    eager = {"temperature": 1, "max_tokens": 30, "logit_bias": {CALL: 100}}
    names = set()
    for seed in range(12):
        reply = server.chat(messages, tools=tools[1:], seed=seed, **eager).choices[0].message
        names |= {call.function.name for call in reply.tool_calls or []}
    assert names and names <= {"reap", "write"}
    reply = server.chat(messages, seed=1, **eager).choices[0].message
    assert not reply.tool_calls and "<tool_call>" not in reply.content
