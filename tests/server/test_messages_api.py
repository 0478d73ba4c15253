"""/v1/messages through Anthropic's SDK."""

import json

import anthropic
import pytest
from hearth_server import WARM, prose, tool_call

HELLO = [{"role": "user", "content": "Hello"}]
SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
RUN = {"name": "run", "description": "Runs.", "input_schema": SCHEMA}
ADAPTIVE = {"type": "adaptive"}


def create(server, messages=HELLO, **options):
    return server.anthropic.messages.create(**{"model": "m", "max_tokens": 300, "messages": messages} | options)


def prompt_tokens(usage):
    return usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens


def recomputed(earlier, later):
    return prompt_tokens(earlier.usage) + earlier.usage.output_tokens - later.usage.cache_read_input_tokens


def blocks(message):
    return [block.model_dump(exclude={"id"}, exclude_none=True) for block in message.content]


@pytest.mark.parametrize("wait", ["", "\x01" * 8], ids=["at-once", "kept-alive"])
def test_thinking_text_and_calls_streamed_and_whole(scripted, wait):
    script = scripted.says(f"{wait}plan\n</think>\n\nOn it.\n\n{tool_call('run', count=1)}\n{tool_call('run')}")
    options = {"tools": [RUN], "thinking": ADAPTIVE, "extra_body": script}
    whole = create(scripted, **options)
    with scripted.anthropic.messages.stream(model="m", max_tokens=300, messages=HELLO, **options) as stream:
        streamed = stream.get_final_message()
    assert blocks(streamed) == blocks(whole)
    thinking, text, first, second = whole.content
    assert (thinking.thinking, text.text, first.input, second.input) == ("plan", "On it.", {"count": 1}, {})
    assert thinking.signature and whole.stop_reason == streamed.stop_reason == "tool_use"

    counted = scripted.anthropic.messages.count_tokens(model="m", messages=HELLO, tools=[RUN], thinking=ADAPTIVE)
    assert prompt_tokens(streamed.usage) == prompt_tokens(whole.usage) == counted.input_tokens
    assert streamed.usage.input_tokens <= WARM


@pytest.mark.parametrize("count", [-44568547747654021234, 2**64, 10**30 + 1])
def test_an_integer_beyond_64_bits_keeps_its_digits_in_both_directions(scripted, count):
    as_json = "<tool_call>\n" + json.dumps({"name": "run", "arguments": {"count": count}}) + "\n</tool_call>"
    for call in [tool_call("run", count=count), as_json]:
        (block,) = create(scripted, tools=[RUN], extra_body=scripted.says(call)).content
        assert str(block.input["count"]) == str(count)
    result = {"type": "tool_result", "tool_use_id": block.id, "content": "Done."}
    messages = [
        {"role": "user", "content": "A question that this server has not seen."},
        {"role": "assistant", "content": [block.model_dump(exclude_none=True)]},
        {"role": "user", "content": [result]},
    ]
    body = {"model": "m", "max_tokens": 1, "messages": messages, "tools": [RUN]}
    assert f"\n{count}\n" in scripted.http.post("/v1/cache/explain?dialect=messages", json=body).json()["prompt"]


def test_a_session_shaped_like_claude_codes_stays_warm(scripted):
    deferred = {"name": "fetch", "description": prose(1, 200), "input_schema": SCHEMA, "defer_loading": True}
    messages = [{"role": "user", "content": [{"type": "text", "text": "Go.", "cache_control": {"type": "ephemeral"}}]}]

    def turn(number, tools, script):
        system = [f"x-anthropic-billing-header: build={number}", prose(2, 500)]
        system = [{"type": "text", "text": text} for text in system]
        extra = scripted.says(script) | {"context_management": {"edits": []}}
        return create(scripted, messages, system=system, tools=tools, thinking=ADAPTIVE, extra_body=extra)

    first = turn(1, [RUN], prose(3, 100) + "\n</think>\n\n" + tool_call("run", count=1))
    messages[0]["content"] = "Go."
    loaded = {"type": "tool_result", "tool_use_id": "t", "content": [{"type": "tool_reference", "tool_name": "fetch"}]}
    messages += [{"role": "assistant", "content": first.content}, {"role": "user", "content": [loaded]}]
    messages.append({"role": "system", "content": "A late note."})
    second = turn(2, [deferred, RUN], "</think>\n\n" + tool_call("fetch", count=2))
    assert recomputed(first, second) <= WARM and second.usage.input_tokens > 200
    assert second.content[-1].input == {"count": 2}


def test_stop_reasons(scripted):
    script = scripted.says("one two END three")
    assert create(scripted, extra_body=script).stop_reason == "end_turn"
    assert create(scripted, max_tokens=2, extra_body=script).stop_reason == "max_tokens"
    stopped = create(scripted, stop_sequences=["END"], extra_body=script)
    assert (stopped.stop_reason, stopped.stop_sequence, stopped.content[0].text) == ("stop_sequence", "END", "one two")


def test_a_last_assistant_message_is_continued(scripted):
    plain = create(scripted, extra_body=scripted.says("x"))
    continued = create(scripted, [*HELLO, {"role": "assistant", "content": "1"}], extra_body=scripted.says("\n2"))
    assert continued.content[0].text == "\n2" and prompt_tokens(continued.usage) == prompt_tokens(plain.usage) + 1


def test_the_budget_the_tool_choice_and_the_format_bind_a_random_model(server):
    choice = {"type": "any", "disable_parallel_tool_use": True}
    answer = create(server, tools=[RUN], tool_choice=choice, thinking={"type": "enabled", "budget_tokens": 10})
    assert [block.type for block in answer.content] == ["thinking", "tool_use"]
    assert isinstance(answer.content[1].input["count"], int)
    answer = create(server, output_config={"format": {"type": "json_schema", "schema": {"enum": ["only"]}}})
    assert json.loads(answer.content[0].text) == "only"


def test_errors_have_anthropics_shape(scripted):
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 8191 maximum") as refusal:
        create(scripted, [{"role": "user", "content": prose(1, 9000)}])
    assert (refusal.value.body["type"], refusal.value.body["error"]["type"]) == ("error", "invalid_request_error")
    with pytest.raises(anthropic.BadRequestError, match=r"messages\[0\]\.role"):
        create(scripted, [{"role": "tool", "content": "x"}])
