"""A real model answers each case twice: from the client's exact prompt, and from the stabiliser's.

No kind of rewrite that the default mode makes may get fewer answers right. With -s the test prints the table in
docs/design/stabilizer.md, and every pair that is not right twice.
"""

import pytest
from hearth_server import Server

from .stabilizer_cases import KINDS, ROLE, SMALL_TALK, STYLE


@pytest.fixture(scope="module")
def server(real_model, tmp_path_factory):
    # The default mode obeys a change to prompts as short as these. `all` makes the rewrites that it makes to long ones.
    running = Server(real_model, tmp_path_factory.mktemp("answers"), "--ctx-size", "4096", "--stabilize", "all")
    yield running
    running.stop()


def body(request, history, max_tokens):
    """`history` has the questions, replies and results, without what the client adds to them."""
    messages = [dict(message) for message in history]
    messages[0]["content"] = request.first_block + messages[0]["content"]
    messages[-1]["content"] = request.newest_block + messages[-1]["content"]
    for message in messages:
        if message["role"] == "tool":
            message["content"] = request.result
    if request.last_message:
        messages.append({"role": "user", "content": request.last_message})
    system = {"role": "system", "content": "\n".join([ROLE, STYLE, request.system]).strip()}
    return {
        "messages": [system, *messages],
        "tools": request.tools,
        "max_tokens": max_tokens,
        "temperature": 0,
        "presence_penalty": 0,
        "chat_template_kwargs": {"enable_thinking": False},
    }


def words(reply):
    calls = [f"{call['function']['name']}({call['function']['arguments']})" for call in reply.get("tool_calls") or []]
    return " ".join([reply["content"] or "", *calls]).strip()


def answer_twice(server, kind, case, name):
    """Returns the answers from the exact prompt and from the stabiliser's, after the same earlier replies."""

    def post(path, content, mode="all"):
        headers = {"X-Session-Id": f"{name} {mode}", "X-Hearth-Stabilize": mode}
        return server.http.post(path, json=content, headers=headers).raise_for_status().json()

    def reply_to(content, mode="all"):
        return post("/v1/chat/completions", content, mode)["choices"][0]["message"]

    *earlier, last = case.requests
    history = []
    for request, question in zip(earlier, [case.opening, *SMALL_TALK[1:]], strict=False):
        history.append({"role": "user", "content": question})
        if request.result:
            call = reply_to(body(request, history, 48) | {"tool_choice": "required", "parallel_tool_calls": False})
            history += [call, {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": ""}]
        history.append(reply_to(body(request, history, 24)))
    asked = body(last, [*history, {"role": "user", "content": case.question}], 48 if last.tools else 32)

    exact, stable = (post("/v1/cache/explain", asked, mode) for mode in ("off", "all"))
    assert (exact["stabilized"], stable["stabilized"]) == ([], kind.reported), (case, stable["prompt"])
    assert (stable["prompt"] == exact["prompt"]) == kind.obeyed, (case, stable["prompt"], exact["prompt"])
    assert not case.gone or case.gone not in stable["prompt"], (case, stable["prompt"])
    return [words(reply_to(asked, mode)) for mode in ("off", "all")]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_the_stabilisers_prompt_gets_as_many_right_answers_as_the_exact_one(server, kind):
    exact = stable = 0
    for number, case in enumerate(kind.cases):
        answers = answer_twice(server, kind, case, f"{kind.name} {number}")
        marks = [case.is_right(answer) for answer in answers]
        exact, stable = exact + marks[0], stable + marks[1]
        if not all(marks):
            print(f"\n  case {number}, {case.question!r}: {list(zip(marks, answers, strict=True))}", end="")
    print(f"\n| {kind.name} | {len(kind.cases)} | {exact} | {stable} |")
    assert exact > 0, "the cases are too hard to show anything"
    assert stable >= exact or not kind.in_default
