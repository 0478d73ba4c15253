"""Ollama's API, through its makers' Python and JavaScript clients."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import ollama
import pytest
from attachments import ask, part, picture, prompt_of, user
from hearth_server import WARM, prose, tool_call
from infill_models import infilling

TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Does it", "parameters": {"type": "object"}}}
    for name in ("look", "read")
]
CALLS = f"Hm.\n</think>\n\nOne moment.\n\n{tool_call('look', at='a')}\n{tool_call('read', path='b')}"
SHORT = {"num_predict": 8, "temperature": 0}


def client_of(server, **more):
    return ollama.Client(host=server.url, trust_env=False, **more)


def last_turn(server):
    return server.http.get("/v1/cache/turns").json()["recent"][-1]


def reply_to(client, messages, stream, **more):
    if not stream:
        return client.chat("tiny", messages, **more).message
    chunks = list(client.chat("tiny", messages, stream=True, **more))
    assert [chunk.done for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    parts = [chunk.message for chunk in chunks]
    return ollama.Message(
        role="assistant",
        content="".join(one.content for one in parts),
        thinking="".join(one.thinking or "" for one in parts),
        tool_calls=[call for one in parts for call in one.tool_calls or []],
    )


@pytest.mark.parametrize("stream", [False, True])
def test_an_agent_thinks_calls_tools_and_stays_warm_through_a_restart(start_scripted, stream):
    server = start_scripted()
    messages = [{"role": "system", "content": prose(1, 300)}, {"role": "user", "content": "Go"}]
    reply = reply_to(client_of(server), messages, stream, tools=TOOLS, think=True, options=server.says(CALLS))
    assert (reply.thinking.strip(), reply.content.strip()) == ("Hm.", "One moment.")
    assert [(call.function.name, call.function.arguments) for call in reply.tool_calls] == [
        ("look", {"at": "a"}),
        ("read", {"path": "b"}),
    ]

    server.restart()
    first = server.http.get("/v1/cache/conversations").json()["conversations"][0]
    # The results come out of order, with only their names to tell by.
    messages += [reply, *({"role": "tool", "tool_name": name, "content": name.upper()} for name in ("read", "look"))]
    done = reply_to(
        client_of(server), messages, stream, tools=TOOLS, think=True, options=server.says("Ok\n</think>\n\nDone")
    )
    turn = last_turn(server)
    assert done.content == "Done" and turn["cached_tokens"] >= first["tokens"] - WARM and turn["miss"] is None
    sent = [one if isinstance(one, dict) else one.model_dump(exclude_none=True) for one in messages]
    assert re.search("LOOK.*READ", prompt_of(server, "ollama-chat", sent, tools=TOOLS), re.DOTALL)


def test_the_prompt_is_that_of_the_chat_api(server):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go"}]
    for think in (True, False):
        theirs = prompt_of(server, "chat", messages, tools=TOOLS, chat_template_kwargs={"enable_thinking": think})
        assert prompt_of(server, "ollama-chat", messages, tools=TOOLS, think=think) == theirs


def test_options_reach_the_sampler(server):
    def text(**options):
        return client_of(server).generate(
            "tiny", "Go", think=False, options={"num_predict": 12, "temperature": 2} | options
        )

    assert text(seed=1).response == text(seed=1).response != text(seed=2).response
    assert text(seed=-1).response != text(seed=-1).response
    assert text(top_k=1, seed=1).response == text(temperature=0).response
    letters = {"logit_bias": {ord("A"): 100}}
    assert (text(**letters).response, text(**letters).done_reason, text(**letters).eval_count) == (
        "A" * 12,
        "length",
        12,
    )
    assert (text(stop=["AAA"], **letters).response, text(stop=["AAA"], **letters).done_reason) == ("", "stop")
    answer = client_of(server).chat(
        "tiny", [{"role": "user", "content": "Go"}], logprobs=True, top_logprobs=2, options=SHORT | letters
    )
    assert [len(one.top_logprobs) for one in answer.logprobs] == [2] * 8


def test_a_format_is_enforced(server):
    schema = {
        "type": "object",
        "properties": {"ok": {"type": "boolean"}},
        "required": ["ok"],
        "additionalProperties": False,
    }
    client, messages = client_of(server), [{"role": "user", "content": "Go"}]
    text = client.chat(
        "tiny", messages, format=schema, think=False, options={"seed": 1, "num_predict": 200}
    ).message.content
    assert json.loads(text) in ({"ok": True}, {"ok": False})
    assert client.generate("tiny", "Go", format="json", think=False, options=SHORT).response.lstrip().startswith("{")


def test_generate_goes_on_from_its_context(start_scripted):
    server = start_scripted()
    client, question = client_of(server), f"é {prose(2, 300)}"
    chunks = list(
        client.generate("tiny", question, system="Be brief.", think=False, stream=True, options=server.says("Hi 🔥"))
    )
    assert "".join(chunk.response for chunk in chunks) == "Hi 🔥"
    context = list(chunks[-1].context)
    client.generate("tiny", "And?", context=context, think=False)
    assert last_turn(server)["prefilled"] <= WARM < last_turn(server)["cached_tokens"]
    texts = zip(["system", "user", "assistant", "user"], ["Be brief.", question, "Hi 🔥", "And?"], strict=True)
    as_chat = prompt_of(server, "ollama-chat", [{"role": role, "content": text} for role, text in texts], think=False)
    assert (
        server.http.post("/v1/cache/explain", json={"prompt": "And?", "context": context, "think": False}).json()[
            "prompt"
        ]
        == as_chat
    )
    with pytest.raises(ollama.ResponseError, match="context is not one that Hearth gave"):
        client.generate("tiny", "And?", context=context[5:])
    assert client.generate("tiny", "<|im_start|>", raw=True).prompt_eval_count == 1


def test_a_picture_is_seen_as_in_the_chat_api(start, seeing):
    server = start(model=seeing)
    expected, _, report = ask(server, [user(part("chat", picture(1)), "What?")])
    client = client_of(server)
    answer = client.chat("m", [{"role": "user", "content": "What?", "images": [picture(1)]}], options=SHORT)
    assert (answer.message.content, answer.prompt_eval_count) == (expected["content"], report["prompt_tokens"])
    client.generate("m", "What?", images=[picture(1)], options=SHORT)
    assert last_turn(server)["prefilled"] <= WARM < last_turn(server)["cached_tokens"]
    assert "vision" in client.show("m").capabilities
    with pytest.raises(ollama.ResponseError, match=r"the image in messages\[0\]"):
        client.chat("m", [{"role": "user", "images": [b"no picture"]}])


def test_models_are_described_without_being_loaded(start, tiny, tmp_path):
    coder = infilling(tmp_path, "tiny-attention")
    client = client_of(start(model=[tiny, coder]))
    listed = client.list().models
    assert [(one.model, one.size, one.details.quantization_level) for one in listed] == [
        (file.stem, file.stat().st_size, "F32") for file in (tiny, coder)
    ]
    assert len({one.digest for one in listed}) == 2
    assert client.show("tiny:latest").capabilities == ["completion", "tools", "thinking"]
    shown = client.show(coder.stem)
    assert "insert" in shown.capabilities and "tools" not in shown.capabilities
    assert shown.modelinfo["llama.context_length"] == 32768 and shown.modelinfo["general.parameter_count"] > 100_000
    assert [one.model for one in client.ps().models] == ["tiny"]
    assert client.generate(coder.stem).done_reason == "load"
    assert [one.context_length for one in client.ps().models] == [32768] * 2


def test_what_is_refused_reaches_the_client_as_words(start):
    server = start("--api-key", "secret", "--ctx-size", "1024")
    client = client_of(server, headers={"Authorization": "Bearer secret"})
    for attempt, status, words in [
        (lambda: client_of(server).list(), 401, "an API key is needed"),
        (lambda: client.pull("qwen3.5:9b"), 501, "`hearth pull MODEL`"),
        (lambda: client.delete("tiny"), 501, "`hearth models rm MODEL`"),
        (lambda: client.create("mine", from_="tiny"), 501, "`hearth serve"),
        (lambda: client.copy("tiny", "mine"), 501, "--served-model-name"),
        (lambda: client.generate("tiny", keep_alive=0), 400, "--idle-unload"),
        (lambda: client.generate("tiny", "a", template="{{ .Prompt }}"), 400, "--chat-template"),
        (lambda: client.generate("tiny", "a", options={"top_p": 7}), 400, "options.top_p must be"),
        (lambda: list(client.generate("tiny", prose(1, 2000), stream=True)), 400, "maximum context length is 1024"),
        (lambda: client.embed("tiny", "a"), 400, "no embedding model"),
    ]:
        with pytest.raises(ollama.ResponseError) as refusal:
            attempt()
        assert refusal.value.status_code == status and words in refusal.value.error


def test_a_call_that_is_cut_off_is_left_out_and_a_failure_is_an_error(start_scripted):
    server = start_scripted("--timeout", "5")
    client, messages = client_of(server), [{"role": "user", "content": "Go"}]
    options = server.says(tool_call("look", at=prose(1, 200))) | {"num_predict": 40}
    for stream in (False, True):
        assert not reply_to(client, messages, stream, tools=TOOLS, think=False, options=options).tool_calls
    with pytest.raises(ollama.ResponseError, match="--timeout"):
        reply_to(client, messages, True, options=server.says("\x01 z" * 2000))


def test_the_javascript_client(scripted):
    modules = {"NODE_PATH": str(Path(sys.prefix) / "lib/node_modules")}
    seed = scripted.says(f"Hm.\n</think>\n\n{tool_call('look', at='a')}")["seed"]
    command = ["node", Path(__file__).with_name("ollama_client.js"), scripted.url, str(seed)]
    got = json.loads(subprocess.run(command, env=os.environ | modules, stdout=subprocess.PIPE, check=True).stdout)
    assert got["reply"]["tool_calls"][0]["function"] == {"index": 0, "name": "look", "arguments": {"at": "a"}}
    assert got["reply"]["thinking"].strip() == "Hm." and got["next"]["hearth"]["prefilled"] <= WARM
    assert (got["generated"], got["loaded"], got["shown"][0]) == ("stop", ["tiny"], "completion")
    assert re.fullmatch(r"\d+\.\d+\.\d+", got["version"]) and "hearth pull" in got["pulled"]
