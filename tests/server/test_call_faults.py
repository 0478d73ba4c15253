"""Calls that are cut off, unmarked or oddly addressed, and schemas that a template would hide."""

import json

import pytest
from dialects import APIS, Talk
from hearth_server import WARM, ScriptedServer, prose, tool_call
from templates import model_with

TEXT = {"type": "string"}
TOOLS = {
    "write": {"type": "object", "properties": {"path": TEXT, "text": TEXT, "dc:creator": TEXT}},
    "python": {"type": "object", "properties": {"source": TEXT}},
}
AS_JSON = json.dumps({"name": "write", "arguments": {"path": "a"}})
WROTE = ("write", {"path": "a"})
SHAPES = {"qwen3": "tiny-attention", "gemma4_v10": "tiny-gemma4", "gptoss": "tiny-gpt-oss"}


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    """Gives the scripted server for a template."""
    servers = {}

    def server_for(template):
        if template not in servers:
            folder = tmp_path_factory.mktemp(template)
            servers[template] = ScriptedServer(model_with(template, folder, SHAPES[template]), folder)
        return servers[template]

    yield server_for
    for server in servers.values():
        server.stop()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_is_only_a_call_without_its_markers_is_a_call_and_stays_warm(family, api, stream):
    server = family("qwen3")
    slips = [
        AS_JSON,
        f"```json\n{AS_JSON}\n```",
        f"{AS_JSON}\n</tool_call>",
        f"```\n<tool_call>\n{AS_JSON}\n</tool_call>\n```",
    ]
    for number, script in enumerate(slips):
        talk = Talk(server, api, stream, TOOLS)
        answer = talk.ask(f"{api} {stream} {number}", **server.says(script))
        assert (answer.text, answer.calls) == ("", [WROTE]), script
        assert answer.report["repairs"], script
        after = talk.ask(**server.says("Done.")).report
        assert answer.report["prompt_tokens"] + answer.report["completion_tokens"] - after["cached_tokens"] <= WARM
    for script in (AS_JSON.replace("write", "Ada"), f"For example:\n```json\n{AS_JSON}\n```", "```c\nint a;\n```"):
        answer = Talk(server, api, stream, TOOLS).ask("Show me", **server.says(script))
        assert (answer.text, answer.calls) == (script, [])


def test_an_answer_to_a_schema_is_never_taken_for_a_call(family):
    server = family("qwen3")
    answer = Talk(server, "chat", False, TOOLS).ask("Go", schema={"type": "object"}, **server.says(AS_JSON))
    assert (answer.text, answer.calls) == (AS_JSON, [])


def test_a_key_may_hold_a_colon_on_gemma_4(family):
    server = family("gemma4_v10")
    script = '<|tool_call>call:write{dc:creator:<|"|>Ada<|"|>}<tool_call|>'
    assert Talk(server, "chat", False, TOOLS).ask("Go", **server.says(script)).calls == [
        ("write", {"dc:creator": "Ada"})
    ]


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ('analysis to=python code<|message|>print("a")\n', ("python", {"source": 'print("a")\n'})),
        ('analysis to=browser.search code<|message|>{"query": "a"}', ("browser.search", {"query": "a"})),
    ],
)
def test_a_message_to_a_built_in_recipient_of_gpt_oss_is_a_call(family, message, call):
    server = family("gptoss")
    script = f"<|channel|>analysis<|message|>so<|end|><|start|>assistant<|channel|>{message}<|call|>"
    answer = Talk(server, "chat", True, TOOLS).ask("Go", thinking=True, **server.says(script))
    assert (answer.text, answer.calls) == ("", [call])


@pytest.mark.parametrize("template", ["gemma4_v10", "gptoss"])
def test_what_a_pydantic_schema_refers_to_is_in_the_prompt(family, template):
    parameters = {
        "type": "object",
        "properties": {
            "home": {"$ref": "#/$defs/Address"},
            "unit": {"anyOf": [{"$ref": "#/$defs/Unit"}, {"type": "null"}], "default": None},
            "pets": {"type": "array", "items": {"$ref": "#/$defs/Pet"}},
            "size": {"anyOf": [{"type": "integer"}, {"type": "string", "enum": ["gigantic"]}]},
            "shape": {"oneOf": [{"$ref": "#/$defs/Circle"}, {"$ref": "#/$defs/Unit"}]},
            "level": {"allOf": [{"$ref": "#/$defs/Level"}]},
        },
        "$defs": {
            "Address": {"type": "object", "properties": {"postcode": TEXT, "next": {"$ref": "#/$defs/Address"}}},
            "Unit": {"type": "string", "enum": ["kelvin", "rankine"]},
            "Pet": {"type": "object", "properties": {"species": TEXT, "nickname": TEXT, "colour": TEXT}},
            "Circle": {"type": "object", "properties": {"radius": TEXT}},
            "Level": {"type": "integer", "enum": [7001, 7002]},
        },
    }
    tools = [{"type": "function", "function": {"name": "save", "parameters": parameters}}]
    request = {"messages": [{"role": "user", "content": "Go"}], "tools": tools}
    prompt = family(template).http.post("/v1/cache/explain", json=request).json()["prompt"]
    assert [
        word for word in ("postcode", "rankine", "species", "gigantic", "radius", "7002") if word not in prompt
    ] == []


# One whole call, and one in whose value `max_tokens` falls.
CUT = tool_call("write", path="a") + "\n" + tool_call("write", path="b", text=prose(1, 2000))


@pytest.mark.parametrize("api", APIS)
def test_a_whole_response_leaves_out_a_call_that_was_cut_off(scripted, api):
    assert Talk(scripted, api, False, TOOLS).ask("Go", max_tokens=400, **scripted.says(CUT)).calls == [WROTE]


def events_of(server, path, body):
    body |= {"model": "m", "stream": True, "chat_template_kwargs": {"enable_thinking": False}}
    lines = server.http.post(path, json=body).text.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]


def test_a_stream_of_messages_does_not_close_a_call_that_was_cut_off(start_scripted):
    # The shared server soon sends a sign of life, which opens a block of its own before a slow first token.
    scripted = start_scripted()
    tools = [{"name": "write", "input_schema": TOOLS["write"]}]
    body = {"messages": [{"role": "user", "content": "Go"}], "tools": tools, "max_tokens": 400}
    events = events_of(scripted, "/v1/messages", body | scripted.says(CUT))
    assert [event["index"] for event in events if event["type"] == "content_block_start"] == [0, 1]
    assert [event["index"] for event in events if event["type"] == "content_block_stop"] == [0]
    assert events[-2]["delta"]["stop_reason"] == "max_tokens"


def test_a_stream_of_responses_does_not_close_a_call_that_was_cut_off(scripted):
    tools = [{"type": "function", "name": "write", "parameters": TOOLS["write"], "strict": False}]
    body = {"input": "Go", "tools": tools, "max_output_tokens": 400}
    events = events_of(scripted, "/v1/responses", body | scripted.says(CUT))
    assert {event["output_index"] for event in events if event["type"].endswith(".done")} == {0}
    assert events[-1]["type"] == "response.incomplete"
    assert [item["arguments"] for item in events[-1]["response"]["output"]] == ['{"path":"a"}']


def test_a_stream_of_chat_never_leaves_a_cut_call_with_arguments_that_can_be_used(scripted):
    script = tool_call("write", path="a")
    tools = [{"type": "function", "function": {"name": "write", "parameters": TOOLS["write"]}}]
    seen = set()
    for max_tokens in range(5, 36):
        body = {"messages": [{"role": "user", "content": "Go"}], "tools": tools, "max_tokens": max_tokens}
        choices = [
            event["choices"][0] for event in events_of(scripted, "/v1/chat/completions", body | scripted.says(script))
        ]
        parts = [call["function"]["arguments"] for choice in choices for call in choice["delta"].get("tool_calls", [])]
        if parts and choices[-1]["finish_reason"] == "length":
            seen.add("".join(parts))
    # Clients take empty arguments for a call that has none.
    assert "{" in seen and "" not in seen
    assert all(arguments == '{"path":"a"}' or not arguments.endswith("}") for arguments in seen)
