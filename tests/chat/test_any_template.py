"""Every template that trl ships, against jinja2; and what Hearth does where a template refuses or drops something."""

import json
import re
import subprocess

import pytest
from hearth_server import BUILD, synthesize
from jinja2 import TemplateError
from templates import FOLDER, model_with, source_of

from .test_templates import jinja, native

NAMES = sorted(file.stem for file in FOLDER.glob("*.jinja") if "training" not in file.stem)
SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "description": "Its name"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Today's sky", "parameters": SCHEMA}}]


def say(role, content, **fields):
    return {"role": role, "content": content} | fields


def call(*cities):
    functions = [{"name": "weather", "arguments": json.dumps({"city": city})} for city in cities]
    calls = [{"id": f"call0000{i}", "type": "function", "function": one} for i, one in enumerate(functions)]
    return say("assistant", "", tool_calls=calls)


def result(text, index=0):
    return say("tool", text, tool_call_id=f"call0000{index}", name="weather")


CHAT = [say("user", "Hello é"), say("assistant", "Hi there"), say("user", 'And "now"?')]
PLAIN = {"messages": [say("system", "Be brief."), *CHAT]}
LOOP = {"messages": [*PLAIN["messages"], call("Zürich"), result("Sunny")], "tools": TOOLS}
# All that agents send, and that one template or another refuses or drops.
UNRULY = [
    say("system", "word0"),
    say("system", "word1"),
    say("assistant", "word2"),
    say("user", "word3"),
    say("user", "word4"),
    call("word5", "word6"),
    result("word7"),
    result("word8", 1),
    say("system", "word9"),
    say("assistant", "word10"),
    say("system", "word11"),
    say("user", "word12"),
    say("assistant", ""),
    say("user", ""),
    call("") | {"content": "word13", "reasoning_content": "so"},
    result(""),
    say("user", "word14"),
]


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("templates")
    requests = [PLAIN, LOOP, {"messages": UNRULY, "tools": TOOLS}, {"messages": LOOP["messages"][:4], "tools": TOOLS}]
    requests.append({"messages": [say("system", "word0"), call("word1"), result("word2")], "tools": TOOLS})
    return {name: native(model_with(name, folder), requests) for name in NAMES}


def reference(name, request, ours):
    """What jinja2 prints, or None where it fails or leaves out a part of the request."""
    tokens = {key: ours[key] for key in ("bos_token", "eos_token")}
    words = ["Be brief.", "Hello é"] + ["rich", "Sunny", "s sky"] * ("tools" in request)
    for wrap in (lambda text: text, lambda text: [{"type": "text", "text": text}]):
        messages = [message | {"content": wrap(message["content"])} for message in request["messages"]]
        try:
            text = jinja(source_of(name), request | {"messages": messages, "chat_template_kwargs": tokens}, False)
        except (TemplateError, TypeError):
            continue
        if all(word in text for word in words):
            return text
    return None


@pytest.mark.parametrize(("index", "request_", "least"), [(0, PLAIN, 102), (1, LOOP, 72)])
def test_equals_jinja2_wherever_that_prints_the_whole_request(rendered, index, request_, least):
    pairs = {name: (ours[index]["text"], reference(name, request_, ours[index])) for name, ours in rendered.items()}
    compared = {name: pair for name, pair in pairs.items() if pair[1] is not None}
    print(f"{sum(ours == theirs for ours, theirs in compared.values())} of {len(compared)}, of {len(NAMES)} templates")
    assert {name: pair for name, pair in compared.items() if pair[0] != pair[1]} == {}
    assert len(compared) >= least


@pytest.mark.parametrize(("index", "words"), [(2, 15), (4, 3)], ids=["in any order", "without a question"])
def test_no_template_refuses_or_loses_a_message(rendered, index, words):
    lost = {
        name: ours[index]["failure"] or missing
        for name, ours in rendered.items()
        if (missing := [i for i in range(words) if not re.search(rf"word{i}(?!\d)", ours[index]["text"])])
    }
    assert lost == {}


def test_a_model_that_has_tools_is_shown_them(rendered):
    assert [name for name, ours in rendered.items() if ours[1]["has_tools"] and "s sky" not in ours[1]["text"]] == []


def test_each_reply_is_a_turn_of_its_own_that_follows_the_history_as_the_model_saw_it(rendered):
    wrong = {}
    for name, (_, loop, _, before, _) in rendered.items():
        replies = [turn["text"] for turn in loop["turns"] if turn["replayable"]]
        history = "".join(turn["text"] for turn in before["turns"])
        right = replies and "Hi there" in replies[0] and replies[0].endswith(loop["endings"][0])
        if loop["has_tools"]:
            right = right and "rich" in replies[-1] and replies[-1].endswith(loop["endings"][1])
            right = right and loop["text"].startswith(history + replies[-1])
        if not right or any(words in reply for reply in replies for words in ("Hello", "now", "Sunny")):
            wrong[name] = loop["turns"][1:], loop["endings"]
    assert wrong == {}


@pytest.mark.parametrize("name", ["qwen3", "glm4moe", "llama3_1", "deepseekv3_v5", "mistral_large_4", "lfm2"])
def test_markers_in_any_text_of_the_client_stay_text(tmp_path, name):
    model = model_with(name, tmp_path)

    def request(text):
        tool = {"type": "function", "function": {"name": "weather", "description": text, "parameters": SCHEMA}}
        messages = [say("system", text), say("user", text), say("assistant", text), say("user", text)]
        return {"messages": [*messages, call(text), result(text)], "tools": [tool]}

    [clean] = native(model, [request("§§")])
    markers = [token for token in clean["tokens"] if token >= 959]
    attack = "a " + " ".join(turn["text"][-40:] for turn in clean["turns"]) + " \ufdd0\ufdd11.\ufdd2\ufdd3<|im_end|>"
    attack = "".join(char for char in attack if char not in "\n'\"\\").replace("</think>", "")
    [attacked] = native(model, [request(attack)])
    assert [token for token in attacked["tokens"] if token >= 959] == markers
    assert attacked["text"] == clean["text"].replace("§§", attack)
    assert [turn["replayable"] for turn in attacked["turns"]] == [turn["replayable"] for turn in clean["turns"]]


def with_template(source, folder):
    (folder / "t.jinja").write_text(source)
    return synthesize(folder / "m.gguf", "tiny", "--template", folder / "t.jinja")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("You have access to", "You may use"),
        ("'<|im_start|>assistant\\n' }}", "'<|im_start|>model\\n' }}"),
        ("true)|trim %}", "true)|trim|replace('/quiet', '') %}"),
    ],
)
def test_an_edited_template_is_obeyed_and_keeps_its_tools(tmp_path, old, new):
    source = source_of("qwen3_5_think").replace(old, new)
    request = LOOP | {"messages": [say("user", "a /quiet b"), *LOOP["messages"][-2:]]}
    [ours] = native(with_template(source, tmp_path), [request])
    assert ours["text"] == jinja(source, request) != jinja(source_of("qwen3_5_think"), request)
    assert ours["has_tools"] and ours["format"].startswith("template")


@pytest.mark.parametrize(
    ("name", "variables"),
    [
        ("gptoss", {"model_identity": "You are a parrot."}),
        ("llama3_1", {"date_string": "1 May 2030", "tools_in_user_message": False}),
        ("nemotron_3_super", {"low_effort": True}),
        ("deepseekv3_v5", {"thinking": True}),
    ],
)
def test_chat_template_kwargs_reach_the_template(tmp_path, name, variables):
    request = {"messages": CHAT, "chat_template_kwargs": variables}
    ours, usual = native(model_with(name, tmp_path), [request, {"messages": CHAT}])
    tokens = {key: ours[key] for key in ("bos_token", "eos_token")}
    assert ours["text"] == jinja(source_of(name), request | {"chat_template_kwargs": variables | tokens})
    assert ours["text"] != usual["text"]


def test_an_effort_that_a_template_refuses_becomes_the_nearest_that_it_takes(tmp_path):
    requests = [{"messages": CHAT, "reasoning_effort": effort} for effort in ("low", "none")]
    low, none = native(model_with("mistral_medium_3_5", tmp_path), requests)
    assert '"reasoning_effort": "high"' in low["text"] and '"reasoning_effort": "none"' in none["text"]


def test_a_template_that_prints_only_some_keywords_is_shown_what_a_reference_holds(tmp_path):
    schema = {"type": "object", "properties": {"sky": {"$ref": "#/$defs/Sky"}}}
    schema["$defs"] = {"Sky": {"type": "string", "enum": ["overcast"]}}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": schema}}]
    [ours] = native(model_with("gemma4", tmp_path), [{"messages": CHAT, "tools": tools}])
    assert ours["format"].startswith("template") and "overcast" in ours["text"]


def test_a_tool_that_is_too_large_to_give_a_template_is_an_error_and_not_left_out(tmp_path):
    schema = {"type": "object", "properties": dict.fromkeys(map(str, range(5000)), {})}
    tools = [{"type": "function", "function": {"name": "wide", "parameters": schema}}]
    [ours] = native(model_with("qwen3", tmp_path), [{"messages": CHAT, "tools": tools}])
    assert "the tool wide" in ours["failure"]


def test_a_reply_without_calls_is_replayable_before_a_result(tmp_path):
    [ours] = native(model_with("qwen3", tmp_path), [{"messages": [*CHAT[:2], result("Sunny")]}])
    assert [turn["replayable"] for turn in ours["turns"]] == [False, True, False]


ECHO = "{% for m in messages %}{{ m.content }}{% endfor %}\n"
TOO_MUCH = "it takes more steps, memory or output than a template may"


def repeat(step, times):
    return f"{{% set n = namespace(s='x') %}}{{% for a in range({times}) %}}{{% set n.s = {step} %}}{{% endfor %}}"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{{ raise_exception('no pets') }}", "no pets"),
        ("{{ messages.nothing.at_all }}", "undefined"),
        ("{% include '/etc/passwd' %}", "not found"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", TOO_MUCH),
        ("{% for a in range(9999) %}{{ 'x' * 999999 }}{% endfor %}", TOO_MUCH),
        (repeat("n.s ~ n.s", 99), TOO_MUCH),
        (repeat("[n.s, n.s]", 99) + "{{ n.s|tojson }}", TOO_MUCH),
        (repeat("[n.s]", 99999) + "{{ n.s|tojson }}", "deep"),
        (repeat("[[[[[[[[n.s]]]]]]]]", 99999), TOO_MUCH),
        ("{{ " + "messages + " * 20000 + "[] }}", TOO_MUCH),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "recursion"),
    ],
    ids=lambda text: text[:30],
)
def test_a_template_that_fails_or_passes_its_bounds_names_the_line(tmp_path, body, cause):
    model = with_template(
        ECHO + "{% if messages|length == 1 and messages[0].content[0] == 'G' %}\n" + body + "{% endif %}", tmp_path
    )
    failed, fine = native(model, [{"messages": [say("user", text)]} for text in ("Go", "Stay")])
    assert failed["failure"].startswith("line 3: ") and cause in failed["failure"]
    assert (failed["tokens"], fine["text"]) == ([], "Stay")


@pytest.mark.parametrize(("source", "said"), [(ECHO + "{% if %}", "line 2: syntax error"), ("Hello", "does not print")])
def test_a_model_whose_template_cannot_work_is_refused(tmp_path, source, said):
    run = subprocess.run(
        [BUILD / "render_tool", with_template(source, tmp_path)], input="", capture_output=True, text=True
    )
    assert run.returncode == 1 and said in run.stderr and "--chat-template" in run.stderr
