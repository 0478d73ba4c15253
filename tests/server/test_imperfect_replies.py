"""Replies that are slightly wrong, in every API. The scripted model writes them whatever the constraint says."""

import anthropic
import openai
import pytest
from dialects import APIS, Talk
from hearth_server import WARM, prose, tool_call

TEXT = {"type": "string"}
TOOLS = {
    "write": {"type": "object", "properties": {"path": TEXT, "text": TEXT}, "required": ["path", "text"]},
    "read": {"type": "object", "properties": {"path": TEXT}, "required": ["path"]},
    "plan": {"type": "object", "properties": {"steps": {"type": "array"}}},
}
WRITE, READ = tool_call("write", path="a", text="hi"), tool_call("read", path="a")
WROTE, WAS_READ = ("write", {"path": "a", "text": "hi"}), ("read", {"path": "a"})
BLOCK = READ.removeprefix("<tool_call>\n").removesuffix("\n</tool_call>")


def doubled(tag):
    return WRITE.replace(tag, f"{tag}\n{tag}", 1)


# What the model writes, the content and the calls that the client must get, and the repair that is reported.
ANSWERS = [
    (WRITE.replace("a\n</parameter>", "a"), "", [WROTE], "missing_tag"),
    (WRITE.replace("hi\n</parameter>", "hi"), "", [WROTE], "missing_tag"),
    (WRITE.replace("hi\n</parameter>", "hi") + "\n" + READ, "", [WROTE, WAS_READ], "missing_tag"),
    (WRITE.replace("</parameter>", "</parameter/>"), "", [WROTE], "misspelt_tag"),
    (WRITE.replace("</parameter>", "</parameter"), "", [WROTE], "misspelt_tag"),
    (WRITE.replace("=path>", "=path"), "", [WROTE], "misspelt_tag"),
    (WRITE.replace("</function>", "</function_invocation>"), "", [WROTE], "misspelt_tag"),
    *[
        (doubled(tag), "", [WROTE], "extra_tag")
        for tag in ("</function>", "</tool_call>", "</parameter>", "<tool_call>")
    ],
    (f"Looking.\n{BLOCK}", "Looking.", [WAS_READ], "no_wrapper"),
    ("Use <function=read> for that.", "Use <function=read> for that.", [], None),
    (WRITE.replace("</tool_call>", f"{BLOCK}\n</tool_call>"), "", [WROTE, WAS_READ], "shared_wrapper"),
    ('<tool_call>\n{"name": "read", "arguments": {"path": "a"}}\n</tool_call>', "", [WAS_READ], "json_call"),
    ('<tool_call>\n<function=read>\n{"path": "a"}\n</function>\n</tool_call>', "", [WAS_READ], "json_call"),
    (tool_call("plan", steps='["a\nb"]'), "", [("plan", {"steps": ["a\nb"]})], "loose_json"),
    (tool_call("plan", steps="['x']"), "", [("plan", {"steps": ["x"]})], "loose_json"),
    (tool_call("plan", steps='[{"on": True}]'), "", [("plan", {"steps": [{"on": True}]})], "loose_json"),
    (tool_call("write", path="a", text=READ), "", [("write", {"path": "a", "text": READ})], None),
]
REASONINGS = [
    (f"I will look.\n{READ}\n</think>\n\n", "", [WAS_READ], "call_in_reasoning"),
    ("One, two, thr<|im_end|>Four.", "Four.", [], "unclosed_reasoning"),
    ("Wait, let me check.\n" * 300 + "</think>\n\nFour.", "Four.", [], "reasoning_loop"),
    ("Two and two.\n</think>\n\n</think>\n\nFour.", "Four.", [], "extra_tag"),
    ("Two and two.\n</think>\n\nFour.\n</think>", "Four.", [], "extra_tag"),
]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_each_slip_is_repaired_and_reported_and_the_next_turn_is_warm(scripted, api, stream):
    for number, case in enumerate(ANSWERS + REASONINGS):
        script, text, calls, repair = case
        talk = Talk(scripted, api, stream, TOOLS)
        answer = talk.ask(f"{api} {stream} {number}", thinking=case in REASONINGS, **scripted.says(script))
        assert (answer.text, answer.calls) == (text, calls), script
        assert list(answer.report["repairs"]) == ([repair] if repair else []), script
        after = talk.ask(None if calls else "Thanks.", **scripted.says("Done.")).report
        assert answer.report["prompt_tokens"] + answer.report["completion_tokens"] - after["cached_tokens"] <= WARM, (
            script
        )
    assert 'hearth_reply_repairs_total{kind="no_wrapper"} 0' not in scripted.http.get("/metrics").text
    assert "shared_wrapper=1" in scripted.log


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_call_that_cannot_be_read_is_an_error_and_a_retry_is_warm(start_scripted, api, stream):
    server = start_scripted()
    talk = Talk(server, api, stream, TOOLS)
    with pytest.raises((openai.APIError, anthropic.APIError, RuntimeError), match="cannot be read"):
        talk.ask(prose(1, 300), **server.says(WRITE.replace("<parameter=text>\n", "")))
    retry = talk.ask(**server.says(WRITE))
    assert retry.calls == [WROTE] and retry.report["prefilled"] <= WARM


def test_the_loop_guard_can_be_turned_off(start_scripted):
    server = start_scripted("--loop-guard", "off")
    answer = Talk(server, "chat", False).ask("Go", thinking=True, **server.says("No.\n" * 300 + "</think>\n\nFour."))
    assert answer.report["repairs"] == {} and answer.report["reasoning_tokens"] >= 600


def test_a_block_without_its_wrapper_is_no_call_where_calls_are_ruled_out(scripted):
    answer = Talk(scripted, "chat", False, TOOLS).ask("Go", tool_choice="none", **scripted.says(BLOCK))
    assert (answer.text, answer.calls) == (BLOCK, [])
