"""/v1/responses through OpenAI's SDK, whose types check every event."""

import json

import openai
import pydantic
import pytest
from hearth_server import WARM, prose, tool_call
from openai.types.responses import ResponseStreamEvent

PARAMETERS = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
RUN = {"type": "function", "name": "run", "parameters": PARAMETERS, "strict": False}
TOOLS = [
    RUN,
    {"type": "namespace", "name": "agents", "description": "Helpers.", "tools": [RUN]},
    {"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: /.+/"}},
    {"type": "web_search"},
]
CALLS = "\n".join([tool_call("run", count=1), tool_call("agents.run", count=2), tool_call("patch", input='a\n"b"')])
REPLY = f"{prose(1, 100)}\n</think>\n\nOn it.\n\n{CALLS}"
OPTIONS = {"model": "m", "tools": TOOLS, "reasoning": {"effort": "high"}}


def recomputed(earlier, later):
    return earlier.usage.total_tokens - later.usage.input_tokens_details.cached_tokens


def items(response):
    return [item.model_dump(exclude={"id", "call_id"}, exclude_none=True) for item in response.output]


def results(response):
    calls = [item for item in response.output if item.type.endswith("_call")]
    return [{"type": f"{call.type}_output", "call_id": call.call_id, "output": "done"} for call in calls]


def test_every_kind_of_item_streamed_and_whole(scripted):
    script = scripted.says("\x01" * 8 + REPLY)
    whole = scripted.openai.responses.create(input="Hello", extra_body=script, **OPTIONS)
    reasoning, _, plain, nested, custom = whole.output
    assert (whole.status, whole.output_text, reasoning.content[0].text) == ("completed", "On it.", prose(1, 100))
    assert (plain.name, json.loads(plain.arguments), nested.namespace, nested.name) == (
        "run",
        {"count": 1},
        "agents",
        "run",
    )
    assert (custom.type, custom.input) == ("custom_tool_call", 'a\n"b"')

    with scripted.openai.responses.stream(input="Hello", extra_body=script, **OPTIONS) as stream:
        assert stream.get_final_response().output_text == "On it."
    lines = scripted.http.post("/v1/responses", json={"input": "Hello", "stream": True} | OPTIONS | script).text
    adapter = pydantic.TypeAdapter(ResponseStreamEvent)
    events = [adapter.validate_json(line[6:]) for line in lines.splitlines() if line.startswith("data: ")]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [event.type for event in events[:3]] == ["response.created", *["response.in_progress"] * 2]
    assert events[-1].type == "response.completed" and items(events[-1].response) == items(whole)


def test_items_that_come_back_are_replayed_even_without_the_reasoning(scripted):
    history = [{"role": "developer", "content": prose(2, 300)}, {"role": "user", "content": "Go."}]
    first = scripted.openai.responses.create(input=history, store=False, extra_body=scripted.says(REPLY), **OPTIONS)
    for output in (first.output, first.output[1:]):
        late = [{"role": "developer", "content": "A late note."}]
        second = scripted.openai.responses.create(input=history + output + results(first) + late, **OPTIONS)
        assert recomputed(first, second) <= WARM
    with pytest.raises(openai.BadRequestError, match="previous_response_id"):
        scripted.openai.responses.create(input="x", previous_response_id=first.id, **OPTIONS)


def test_previous_response_id_works_across_restarts(scripted):
    options = OPTIONS | {"instructions": prose(3, 300)}
    response = scripted.openai.responses.create(input="Go.", extra_body=scripted.says(REPLY), **options)
    for new in (results(response), "And now?"):
        scripted.restart()
        script = scripted.says(prose(4, 50) + "</think>\n\nDone.")
        after = scripted.openai.responses.create(
            input=new, previous_response_id=response.id, extra_body=script, **options
        )
        assert recomputed(response, after) <= WARM and after.usage.input_tokens > response.usage.total_tokens
        response = after


def test_an_image_is_stored_as_its_placeholder(start):
    server = start("--cache-size", "16M")
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "A" * 2**21}
    message = {"role": "user", "content": [{"type": "input_text", "text": prose(5, 100)}, image]}
    first = server.openai.responses.create(model="m", input=[message], max_output_tokens=1)
    second = server.openai.responses.create(model="m", input="And?", previous_response_id=first.id, max_output_tokens=1)
    assert recomputed(first, second) <= WARM


def test_limits_and_formats(server, scripted):
    cut = server.openai.responses.create(model="m", input="Hi", max_output_tokens=5)
    assert (cut.status, cut.incomplete_details.reason, cut.usage.output_tokens) == (
        "incomplete",
        "max_output_tokens",
        5,
    )
    text = {"format": {"type": "json_schema", "name": "s", "schema": PARAMETERS}}
    assert "count" in json.loads(server.openai.responses.create(model="m", input="Hi", text=text).output_text)
    choice = {"tool_choice": {"type": "function", "name": "run"}, "parallel_tool_calls": False}
    assert server.openai.responses.create(model="m", input="Hi", tools=TOOLS, **choice).output[0].name == "run"
    with pytest.raises(openai.BadRequestError) as refusal:
        scripted.openai.responses.create(model="m", input=prose(1, 9000))
    assert refusal.value.code == "context_length_exceeded"
