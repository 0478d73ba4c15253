"""Replay, interrupts, the stabiliser, explanations and images, on unlike Jinja templates."""

import json
import os

import pytest
from hearth_server import WARM, ScriptedServer, Server, events, hearth, prose, synthesize, wait_for
from templates import FOLDER, model_with, source_of

from .test_images import CELLS, ask, part, picture, user

# In the manner of SmolLM3's: it prints the date, leaves its first turn open, and drops calls and later system messages.
DATED = """<|im_start|>system
Today is {{ strftime_now('%d %B %Y') }}.
{{ messages[0].content if messages[0].role == 'system' }}
{% if tools %}{{ tools }}
Put each call within <tool_call></tool_call> XML tags.<|im_end|>
{% endif %}
{% for message in messages if message.role != 'system' %}
<|im_start|>{{ 'assistant' if message.role == 'assistant' else 'user' }}
{{ message.content }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}
"""
TEMPLATES = ["dated", "glm4moe", "deepseekv3_v5", "mistral_medium_3_5", "llama3_1", "gemma3", "smolvlm", "qwen3"]
OFF = {"chat_template_kwargs": {"enable_thinking": False}}


def file_of(name, folder):
    if name != "dated":
        return FOLDER / f"{name}.jinja"
    (folder / "dated.jinja").write_text(DATED)
    return folder / "dated.jinja"


@pytest.fixture(scope="module", params=TEMPLATES)
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return synthesize(folder / "m.gguf", "tiny-vision", "--template", file_of(request.param, folder))


@pytest.fixture(scope="module")
def served(model):
    running = Server(model, model.parent)
    yield running
    running.stop()


def opening(seed, *lines):
    system = "\n".join([prose(seed, 400), *lines])
    return [{"role": "system", "content": system}, user(prose(seed + 1, 300))]


def grow(server, messages, question, **options):
    """Asks, adds the reply and the next question, and returns the report."""
    body = {"messages": messages, "max_tokens": 40, "temperature": 0} | OFF | options
    answer = server.http.post("/v1/chat/completions", json=body).json()
    messages += [answer["choices"][0]["message"], user(question)]
    return answer["hearth"]


def explain(server, messages, **more):
    return server.http.post("/v1/cache/explain", json={"messages": messages} | OFF | more).json()


def lost(earlier, later):
    return earlier["prompt_tokens"] + earlier["completion_tokens"] - later["cached_tokens"]


def test_replies_are_replayed_as_sampled_and_warm_equals_cold_after_a_restart(served):
    messages = opening(10)
    first = grow(served, messages, "And then?")
    second = grow(served, messages, "Why?")
    served.restart()
    _, warm, third = ask(served, messages, **OFF)
    assert max(lost(first, second), lost(second, third)) <= 1 and third["miss"] is None

    served.flags = ["--reuse", "off"]
    served.restart()
    _, cold, report = ask(served, messages, **OFF)
    served.flags = []
    served.restart()
    assert (report["cached_tokens"], report["prompt_tokens"]) == (0, third["prompt_tokens"])
    assert warm == pytest.approx(cold, abs=1e-3)


def test_an_interrupted_reply_stays_warm_and_its_turn_is_closed(served):
    messages = opening(20)
    body = {"messages": messages, "max_tokens": 20000, "stream": True, "logit_bias": {"65": 100}} | OFF
    said = ""
    with served.http.stream("POST", "/v1/chat/completions", json=body) as response:
        for event in events(response.iter_lines()):
            if len(said := said + (event["choices"][0]["delta"].get("content") or "")) >= 600:
                break
    wait_for(lambda: not served.running())
    asked = explain(served, messages)
    after = explain(served, [*messages, {"role": "assistant", "content": said}, user("Stop.")])
    stranger = explain(served, [*opening(22), {"role": "assistant", "content": said}, user("Stop.")])
    assert after["cached_tokens"] >= asked["prompt_tokens"] + len(said) - 256
    assert after["prompt"].startswith(asked["prompt"] + said)
    assert after["prompt"].split(said)[1] == stranger["prompt"].split(said)[1]


def test_a_new_id_is_told_in_a_note_and_an_edit_is_explained(served):
    messages = opening(30, "message_id: 1001")
    first = grow(served, messages, "And then?")
    messages[0] = opening(30, "message_id: 1002")[0]
    assert "message_id: 1002" in explain(served, messages)["prompt"]
    second = grow(served, messages, prose(32, 200))
    third = grow(served, messages, "How?")
    assert max(lost(first, second), lost(second, third)) <= 1 and second["stabilized"] == ["ids"]

    messages[5] = user("Actually " + prose(32, 200))
    miss = explain(served, messages)["miss"]
    assert (miss["cause"], miss["place"]) == ("edited_message", "messages[5]") and "Actually" in miss["after"]


def test_an_image_is_seen_and_stays_warm(served):
    messages = [user("What is this?", part("chat", picture(1)))]
    blind = explain(served, [user("What is this?")])
    first = grow(served, messages, "And then?")
    assert first["prompt_tokens"] >= blind["prompt_tokens"] + CELLS
    assert lost(first, grow(served, messages, "Why?")) <= 1


def test_a_date_in_the_template_does_not_make_midnight_a_miss(tmp_path):
    model = synthesize(tmp_path / "m.gguf", "tiny", "--template", file_of("dated", tmp_path))
    server = Server(model, tmp_path, env=os.environ | {"TZ": "WEST+12"})
    try:
        messages = opening(40)
        first = grow(server, messages, "And then?")
        yesterday = explain(server, messages)["prompt"].splitlines()[1]
        server.popen["env"]["TZ"] = "EAST-12"
        server.restart()
        prompt = explain(server, messages)["prompt"]
        assert lost(first, grow(server, messages, "Why?")) <= 1
        assert prompt.splitlines()[1] == yesterday and "Current date: " in prompt
        assert explain(server, opening(42))["prompt"].splitlines()[1] != yesterday
    finally:
        server.stop()


def test_calls_that_a_template_drops_are_shown_all_the_same(start, tmp_path):
    server = start("--chat-template", file_of("dated", tmp_path))
    call = {"id": "1", "function": {"name": "read", "arguments": '{"path": "a</tool_call>"}'}}
    messages = [user("Go"), {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "ok"}]
    prompt = explain(server, messages, tools=[{"type": "function", "function": {"name": "read"}}])["prompt"]
    assert '<tool_call>\n{"name": "read", "arguments": {"path": "a</tool_call>"}}\n</tool_call><|im_end|>' in prompt


def test_a_conversation_stays_warm_under_another_template_that_prints_the_same(start, tmp_path):
    """The release's stores are such a case, as their turns were cut by other renderers."""
    server = start(model=model_with("qwen3_5_think", tmp_path))
    messages = opening(50)
    reports = [grow(server, messages, question) for question in ("And then?", "Why?")]
    assert "qwen3.5 format" in server.log
    server.flags = ["--chat-template", FOLDER / "qwen3_5_think.jinja"]
    server.restart()
    assert lost(reports[-1], grow(server, messages, "How?")) <= 1 and "qwen3.5 format" not in server.log

    (tmp_path / "t.jinja").write_text(source_of("qwen3_5_think").replace("assistant\\n", "helper\\n"))
    server.flags = ["--chat-template", tmp_path / "t.jinja"]
    server.restart()
    assert "<think>" not in explain(server, messages)["prompt"].split("<|im_start|>helper")[0]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: json.dumps({"bos_token": None, "chat_template": text}).encode(),
    ],
    ids=["from Notepad", "tokenizer_config.json"],
)
def test_a_template_file_is_read_as_people_save_it(start, tmp_path, saved):
    (tmp_path / "saved").write_bytes(saved(DATED))
    servers = [start("--chat-template", file) for file in (file_of("dated", tmp_path), tmp_path / "saved")]
    clean, other = (explain(server, opening(60))["prompt"] for server in servers)
    assert other == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [(DATED.encode("utf-16"), "not UTF-8"), (b"{}", "chat_template"), (b"\n\n{% for %}", "line 3"), (b"", "not print")],
)
def test_a_template_file_that_cannot_work_stops_the_start(tiny, tmp_path, content, cause):
    (tmp_path / "t").write_bytes(content)
    run = hearth("serve", tiny, "--port", "0", "--cache-dir", tmp_path, "--chat-template", tmp_path / "t")
    assert run.returncode == 1 and cause in run.stderr and str(tmp_path / "t") in run.stderr


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages", "/v1/messages/count_tokens"])
def test_a_request_that_the_template_refuses_is_a_400_that_names_the_line(tiny, tmp_path, path):
    (tmp_path / "t").write_text(DATED + "{{ raise_exception('no cats') if 'cat' in messages[-1].content }}")
    server = ScriptedServer(tiny, tmp_path, "--chat-template", tmp_path / "t")
    try:
        refused, fine = (
            server.http.post(path, json={"model": "m", "max_tokens": WARM, "messages": [user(word)]})
            for word in ("cat", "dog")
        )
        assert (refused.status_code, fine.status_code) == (400, 200) and "line 13: no cats" in refused.text
    finally:
        server.stop()
