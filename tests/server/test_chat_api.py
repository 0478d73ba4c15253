"""/v1/chat/completions through the official SDK."""

import json
import math
import re

import openai
import pytest
from hearth_server import END_OF_TURN, prose

HELLO = [{"role": "user", "content": "Hello"}]
THINKING = {"chat_template_kwargs": {"enable_thinking": True}}


def text(server, **options):
    return server.chat(HELLO, **options).choices[0].message.content


def test_health_and_models(server):
    assert server.http.get("/health").json() == {"status": "ok"}
    assert [(model.id, model.max_model_len) for model in server.openai.models.list()] == [("tiny", 32768)]
    (model,) = server.anthropic.models.list()
    assert (model.display_name, model.max_input_tokens, model.created_at.timestamp()) == ("tiny", 32768, model.created)


def test_streamed_equals_whole(server):
    whole = server.chat(HELLO, model="whatever", logprobs=True, top_logprobs=3)
    options = {"logprobs": True, "top_logprobs": 3, "stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = server.chat(HELLO, **options)
    choice = whole.choices[0]
    assert (whole.model, choice.finish_reason, whole.usage.completion_tokens) == ("whatever", "length", 20)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == choice.message.content != ""
    assert chunks[-1].choices[0].finish_reason == "length"
    assert last.usage.total_tokens == whole.usage.total_tokens
    streamed = [entry for chunk in chunks if chunk.choices[0].logprobs for entry in chunk.choices[0].logprobs.content]
    assert [entry.token for entry in streamed] == [entry.token for entry in choice.logprobs.content]


def test_logprobs_describe_the_tokens(server):
    choice = server.chat(HELLO, logprobs=True, top_logprobs=5, presence_penalty=0).choices[0]
    assert bytes(byte for entry in choice.logprobs.content for byte in entry.bytes).decode() == choice.message.content
    for entry in choice.logprobs.content:
        top = [other.logprob for other in entry.top_logprobs]
        assert len(top) == 5 and top == sorted(top, reverse=True) and top[0] == entry.logprob
        assert sum(map(math.exp, top)) < 1


def test_sampling_fields_take_effect(server):
    assert text(server, temperature=1, seed=1) == text(server, temperature=1, seed=1)
    assert text(server, temperature=1, seed=1) != text(server, temperature=1, seed=2)
    assert text(server, temperature=1) != text(server, temperature=1)
    for narrowest in ({"top_k": 1}, {"top_p": 0}, {"min_p": 1}):
        assert text(server, temperature=2, extra_body=narrowest) == text(server)


def test_defaults_are_the_publishers(server):
    def sample(**options):
        return server.chat(HELLO, max_tokens=200, seed=5, temperature=openai.omit, extra_body=options).choices[0]

    assert sample() == sample(temperature=0.7, top_p=0.8, top_k=20, presence_penalty=1.5) != sample(top_k=0)
    assert sample(**THINKING) == sample(temperature=0.6, top_p=0.95, top_k=20, presence_penalty=0, **THINKING)


def test_endings(server):
    whole = text(server)
    stopped = server.chat(HELLO, stop=["never!", whole[11:16]]).choices[0]
    assert (stopped.message.content, stopped.finish_reason) == (whole[:11].rstrip(), "stop")
    ended = server.chat(HELLO, logit_bias={END_OF_TURN: 100}).choices[0]
    assert (ended.message.content, ended.finish_reason) == ("", "stop")


def test_thinking_goes_to_reasoning_content(server):
    answer = server.chat(HELLO, extra_body=THINKING)
    assert answer.choices[0].message.reasoning_content and not answer.choices[0].message.content
    assert answer.usage.completion_tokens_details.reasoning_tokens == 20
    assert text(server, reasoning_effort=" None ") == text(server) != text(server, reasoning_effort="High")


def test_a_character_cut_by_max_tokens_leaves_valid_text(server):
    options = {"logit_bias": {0xF0: 100}, "max_tokens": 3, "presence_penalty": 0}
    chunks = server.chat(HELLO, stream=True, **options)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text(server, **options) == "\ufffd" * 2


def test_the_context_is_never_cut_silently(start):
    small = start("--ctx-size", "256")
    assert small.chat(HELLO, max_tokens=10**6).usage.total_tokens == 256
    with pytest.raises(openai.BadRequestError) as refusal:
        small.chat([{"role": "user", "content": prose(1, 300)}])
    assert refusal.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"messages": None}, "messages"),
        ({"messages": []}, "messages"),
        ({"messages": "hi"}, "messages"),
        ({"messages": [None]}, "messages[0]"),
        ({"messages": [*HELLO, {"role": "robot"}]}, "messages[1].role"),
        ({"messages": [{"role": "user", "content": 5}]}, "messages[0].content"),
        ({"messages": [{"role": "user", "content": [{"type": "text"}]}]}, "messages[0].content[0].text"),
        ({"tools": [{"type": "function", "function": {}}]}, "tools[0].function.name"),
        ({"temperature": -1}, "temperature"),
        ({"top_p": "high"}, "top_p"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"seed": 1.5}, "seed"),
        ({"n": 17}, "n"),
        ({"stop": [1]}, "stop[0]"),
        ({"stream": "yes"}, "stream"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"logit_bias": {"99999": 1}}, "logit_bias"),
        ({"chat_template_kwargs": {"enable_thinking": 1}}, "chat_template_kwargs.enable_thinking"),
        ({"chat_template_kwargs": dict.fromkeys(map(str, range(5000)), 1)}, "chat_template_kwargs"),
    ],
)
def test_a_bad_request_names_its_field(server, change, field):
    response = server.http.post("/v1/chat/completions", json={"messages": HELLO} | change)
    assert (response.status_code, response.json()["error"]["param"]) == (400, field)


@pytest.mark.parametrize(
    ("body", "cause"),
    [(b"", "not valid JSON"), (b'{"a": "\xff"}', "UTF-8"), (b"[]", "JSON object"), (b"[" * 10**5, "nests deeper")],
    ids=["empty", "not-utf-8", "array", "deep"],
)
def test_a_broken_body_gets_its_cause(server, body, cause):
    response = server.http.post("/v1/chat/completions", content=body)
    assert response.status_code == 400 and cause in response.json()["error"]["message"]


def test_ordinary_variety_is_accepted(server):
    request = {
        "messages": [{"role": "user", "content": "cut \ud83d\0" + prose(1, 5000)}],
        "max_tokens": 1,
        "stop": None,
    }
    body = b"\xef\xbb\xbf" + json.dumps(request, indent=1).replace("\n", "\r\n").encode()
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert server.http.post("/v1/chat/completions", content=body, headers=form).status_code == 200
    assert server.http.post("/v1/chat/completions", content=iter([body[:9], body[9:]])).status_code == 200


def test_an_unknown_route_is_named(server):
    assert "POST /v1/nothing" in server.http.post("/v1/nothing", json={}).json()["error"]["message"]


def test_each_request_logs_one_line(server):
    messages = [{"role": "user", "content": prose(7, 200)}]
    server.chat(messages)
    usage = server.chat(messages).usage
    cached = usage.prompt_tokens_details.cached_tokens
    miss, hit = server.log.splitlines()[-2:]
    assert f"MISS cached=0 prefill={usage.prompt_tokens} tier=none" in miss
    assert f"HIT cached={cached} prefill={usage.prompt_tokens - cached} tier=ram" in hit
    assert re.search(r"uid=\d+ .* ttft=[\d.]+s prefill_rate=[\d.]+/s reply=20 decode_rate=[\d.]+/s", hit)
