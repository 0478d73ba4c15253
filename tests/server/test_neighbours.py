"""Several conversations on one server: none is shown another's text, and none makes another cold."""

import json

import pytest
from hearth_server import WARM, ScriptedServer, events, prose, tool_call, wait_for

THINKING = {"chat_template_kwargs": {"enable_thinking": True}}
HI = {"role": "user", "content": "hi"}
GREETING = {"role": "assistant", "content": "Welcome to the shop."}
QUESTION = {"role": "user", "content": "Where is my order?"}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
READ = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]


@pytest.fixture
def start_scripted(tiny, tmp_path):
    servers = []

    def start_one(*flags):
        servers.append(ScriptedServer(tiny, tmp_path, "--ctx-size", "8192", *flags))
        return servers[-1]

    yield start_one
    for server in servers:
        server.stop()


def post(server, path, body, headers=None):
    response = server.http.post(path, json=body, headers=headers)
    assert response.status_code == 200, response.text
    return response.json()


def say(server, script, body, headers=None):
    body = {"max_tokens": 2000} | body | server.says(script)
    return post(server, "/v1/chat/completions", body, headers)


def without_reasoning(answer):
    return {key: value for key, value in answer["choices"][0]["message"].items() if key != "reasoning_content"}


def prompt_of(server, body, headers=None, dialect="chat"):
    return post(server, f"/v1/cache/explain?dialect={dialect}", body, headers)["prompt"]


def system(user, minute, private=""):
    return {"role": "system", "content": f"{prose(1, 200)}\nuser_id: {user}\nTime: 10:{minute:02}\n{private}"}


@pytest.mark.parametrize("mode", ["ids", "all"])
@pytest.mark.parametrize("opening", [[HI], [GREETING, QUESTION]], ids=["hi", "greeting"])
def test_two_users_who_open_alike_keep_their_own_system_texts(start_scripted, mode, opening):
    server = start_scripted("--stabilize", mode)
    private = {7001: "Owes 300 euros." * (mode == "all"), 7002: "Lives in Oslo." * (mode == "all")}
    first = {}
    for minute, user in enumerate(private):
        messages = [system(user, minute, private[user]), *opening]
        first[user] = say(server, "Hello there.", {"messages": messages})
    for user, other in [(7001, 7002), (7002, 7001)]:
        messages = [system(user, 30, private[user]), *opening, without_reasoning(first[user]), QUESTION]
        prompt = prompt_of(server, {"messages": messages})
        assert str(other) not in prompt and (mode == "ids" or private[other] not in prompt)
        cached = say(server, "Soon.", {"messages": messages})["usage"]["prompt_tokens_details"]["cached_tokens"]
        assert first[user]["usage"]["total_tokens"] - cached <= WARM


def test_a_greeting_that_the_client_wrote_is_no_evidence(start_scripted):
    server = start_scripted()

    def messages(session):
        return [{"role": "system", "content": f"Be kind.\nsession_id: {session}"}, GREETING, QUESTION]

    say(server, "Hello there.", {"messages": messages(7001)})
    assert "7001" not in prompt_of(server, {"messages": messages(7002)})


def test_twins_with_the_same_first_call_are_told_apart_by_its_id(start_scripted):
    server = start_scripted()
    body = {"messages": [HI], "tools": READ} | THINKING
    plans = [prose(seed, 200) for seed in (1, 2)]
    answers = [say(server, f"{plan}\n</think>\n\n{tool_call('read', path='a')}", body) for plan in plans]
    server.restart()
    for answer, own, other in zip(answers, plans, reversed(plans), strict=True):
        reply = without_reasoning(answer)
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "text"}
        later = body | {"messages": [HI, reply, result]}
        assert own in prompt_of(server, later) and other not in prompt_of(server, later)
        cached = say(server, "</think>\n\nDone.", later)["usage"]["prompt_tokens_details"]["cached_tokens"]
        assert answer["usage"]["total_tokens"] - cached <= WARM


CALLERS = {
    "user": lambda name: ({"user": name}, {}),
    "metadata": lambda name: ({"metadata": {"user_id": name}}, {}),
    "claude-code": lambda name: ({"metadata": {"user_id": json.dumps({"device_id": "d", "session_id": name})}}, {}),
    "prompt_cache_key": lambda name: ({"prompt_cache_key": name}, {}),
    "bearer": lambda name: ({}, {"Authorization": f"Bearer {name}"}),
    "x-api-key": lambda name: ({}, {"x-api-key": name}),
} | {
    header: lambda name, header=header: ({}, {header: name})
    for header in ("x-claude-code-session-id", "session-id", "x-session-affinity", "x-session-id")
}
CONVERSATION_IDS = [name for name in CALLERS if name not in ("user", "metadata", "bearer", "x-api-key")]


@pytest.mark.parametrize("kind", CALLERS)
def test_an_id_that_differs_rules_a_conversation_out(scripted, kind):
    opening = {"role": "user", "content": kind}
    for name in ("ann", "bob"):
        fields, headers = CALLERS[kind](name)
        say(scripted, f"plan of {name}\n</think>\n\nHello.", {"messages": [opening]} | fields | THINKING, headers)
    for name in ("ann", "bob", "eve"):
        fields, headers = CALLERS[kind](name)
        messages = [opening, {"role": "assistant", "content": "Hello."}, QUESTION]
        prompt = prompt_of(scripted, {"messages": messages} | fields, headers)
        assert [who for who in ("ann", "bob") if f"plan of {who}" in prompt] == [name] * (name != "eve")


@pytest.mark.parametrize("kind", CALLERS)
def test_a_returned_call_id_outweighs_a_new_conversation_id_but_not_another_person(scripted, kind):
    fields, headers = CALLERS[kind]("before")
    body = {"messages": [{"role": "user", "content": f"resume {kind}"}], "tools": READ} | THINKING
    call = without_reasoning(say(scripted, f"plan one\n</think>\n\n{tool_call('read')}", body | fields, headers))
    body["messages"] += [call, {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": "text"}]
    text = without_reasoning(say(scripted, "plan two\n</think>\n\nDone.", body | fields, headers))
    body["messages"] += [text, QUESTION]
    fields, headers = CALLERS[kind]("after")
    prompt = prompt_of(scripted, body | fields, headers)
    assert ("plan one" in prompt) == ("plan two" in prompt) == (kind in CONVERSATION_IDS)


def chat_results(calls, results):
    made = [{"id": name, "function": {"name": "read", "arguments": json.dumps({"path": name})}} for name in calls]
    returned = [{"role": "tool", "tool_call_id": name, "content": f"text of {name}"} for name in results]
    return {"messages": [HI, {"role": "assistant", "tool_calls": made}, *returned]}


def messages_results(calls, results):
    made = [{"type": "tool_use", "id": name, "name": "read", "input": {"path": name}} for name in calls]
    returned = [{"type": "tool_result", "tool_use_id": name, "content": f"text of {name}"} for name in results]
    return {"messages": [HI, {"role": "assistant", "content": made}, {"role": "user", "content": returned}]}


def responses_results(calls, results):
    made = [{"type": "function_call", "call_id": n, "name": "read", "arguments": {"path": n}} for n in calls]
    returned = [{"type": "function_call_output", "call_id": name, "output": f"text of {name}"} for name in results]
    return {"input": [HI, *made, *returned]}


@pytest.mark.parametrize("shape", [chat_results, messages_results, responses_results], ids=lambda f: f.__name__)
@pytest.mark.parametrize(
    ("returned", "shown"),
    [("cab", "abc"), ("abc", "abc"), ("c", "--c"), ("ba", "ab"), ("xca", "axc"), ("zyx", "zyx"), ("baab", "abab")],
)
def test_results_are_paired_with_their_calls_by_id(server, shape, returned, shown):
    prompt = prompt_of(server, shape("abc", returned), dialect=shape.__name__.removesuffix("_results"))
    results = [part.split("\n")[0] for part in prompt.split("<tool_response>\n")[1:]]
    assert results == ["[no result was returned]" if name == "-" else f"text of {name}" for name in shown]


@pytest.mark.parametrize("role", ["user", "tool"])
@pytest.mark.parametrize("limit", [{"max_tokens": 2000}, {"max_tokens": 64000}, {"max_tokens": None}], ids=str)
def test_reasoning_that_the_client_never_sent_leaves_the_reply_its_room(start_scripted, role, limit):
    server = start_scripted()
    messages = [HI]
    for turn in range(7):
        script = f"{prose(turn, 1500)}\n</think>\n\nAnswer {turn}."
        answer = say(server, script, {"messages": messages} | limit | THINKING)
        assert answer["choices"][0]["message"]["content"] == f"Answer {turn}."
        messages += [without_reasoning(answer), {"role": role, "content": "More."}]


@pytest.mark.parametrize("changing_id", [False, True])
def test_the_request_that_follows_an_interrupt_at_once_is_warm(start_scripted, changing_id):
    server = start_scripted()
    for attempt in range(8):
        rules = {"role": "system", "content": f"message_id: 1\n{prose(attempt, 400)}"}
        # The model is in the middle of a slow step when the client hangs up and asks again.
        script = f"{prose(attempt, 600)}\n</think>\n\nThe first part{chr(1) * 6} and the rest."
        body = {"messages": [rules, HI], "stream": True, "max_tokens": 2000} | THINKING | server.says(script)
        kept = ""
        with server.http.stream("POST", "/v1/chat/completions", json=body) as response:
            for event in events(response.iter_lines()):
                kept += event["choices"][0]["delta"].get("content") or ""
                if kept.endswith("part"):
                    break
        rules["content"] = rules["content"].replace("id: 1", "id: 2" if changing_id else "id: 1")
        later = {"messages": [rules, HI, {"role": "assistant", "content": kept}, QUESTION]}
        usage = say(server, "Yes.", later)["usage"]
        assert usage["prompt_tokens_details"]["cached_tokens"] >= 1000 - 256


def test_polling_the_tree_does_not_keep_an_idle_server_from_saving(start):
    server = start()
    server.chat([{"role": "user", "content": prose(1, 300)}])
    wait_for(lambda: server.http.get("/v1/cache/tree") and list(server.store.glob("*.snapshot")), 30)


def test_a_prompt_that_is_only_warmed_gets_no_reply_when_a_longer_one_joins_it(start):
    server = start("--kernels", "ggml", "--threads", "1", "--prefill-step-size", "64")
    text = prose(1, 5000)
    with server.begin("/v1/cache/warm", {"prompt": text, "max_tokens": 200}):
        wait_for(server.computed)
        post(server, "/v1/completions", {"prompt": f"{text} {prose(2, 100)}", "max_tokens": 1})
        wait_for(lambda: not server.running())
    turns = server.http.get("/v1/cache/turns").json()["recent"]
    assert sorted(turn["completion_tokens"] for turn in turns) == [0, 1]
    assert server.computed() <= 5100 + WARM
