"""What the published GGUF files say beside their weights: a sampling temperature, and an edited chat template."""

import openai
import pytest
from hearth_server import WARM, prose, synthesize
from templates import source_of

HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "run", "parameters": {}}}]
QWEN_3_6 = source_of("qwen3_6")
# An edit of the kind that unsloth's files have.
MERGING = """{%- if messages[1:2] | selectattr('role', 'eq', 'system') | list %}
{%- set merged_system = messages[0].content | trim ~ '\\n' ~ messages[1].content | trim %}
{%- set messages = [{'role': 'system', 'content': merged_system}] + messages[2:] %}
{%- endif %}
"""


@pytest.fixture
def serve(start, tmp_path):
    def serve_with(template, *options):
        (tmp_path / "template").write_text(template)
        return start(model=synthesize(tmp_path / "m.gguf", "tiny", "--template", tmp_path / "template", *options))

    return serve_with


@pytest.mark.parametrize(("named", "used", "unused"), [(1.0, 0.6, 1.0), (0.3, 0.3, 0.6)])
def test_the_general_temperature_in_a_file_leaves_the_one_for_coding(serve, named, used, unused):
    server = serve(QWEN_3_6, "--temperature", str(named))

    def sample(temperature):
        return server.chat(HELLO, max_tokens=200, seed=5, temperature=temperature).choices[0]

    assert sample(openai.omit) == sample(used) != sample(unused)
    assert "qwen3.6 format" in server.log


def prompt(server, messages, tools):
    response = server.http.post("/v1/cache/explain", json={"messages": messages, "tools": tools})
    return response.raise_for_status().json()["prompt"]


@pytest.mark.parametrize("merges", [False, True])
def test_two_leading_system_messages_are_one_turn_where_the_template_says_so(serve, merges):
    server = serve(MERGING * merges + QWEN_3_6)
    turn = "<|im_end|>\n<|im_start|>system\n"
    texts = [("system", " one "), ("developer", " two "), ("system", "three"), ("user", "Hi"), ("developer", "late")]
    messages = [{"role": role, "content": text} for role, text in texts]
    for tools in ([], TOOLS):
        shown = prompt(server, messages, tools)
        assert ("</IMPORTANT>\n\n" if tools else "<|im_start|>system\n") + "one" + ("\n" if merges else turn) in shown
        assert f"two{turn}three<|im_end|>" in shown and f"Hi{turn}late<|im_end|>" in shown
        assert "one<|im_end|>\n<|im_start|>user\nHi" in prompt(server, [messages[0], messages[3]], tools)


def test_a_merged_turn_stays_warm_and_a_change_in_its_second_half_is_seen(serve):
    server = serve(MERGING + QWEN_3_6)
    messages = [{"role": "system", "content": prose(1, 200)}, {"role": "developer", "content": "Be brief."}, *HELLO]
    first = server.chat(messages)
    messages += [first.choices[0].message.model_dump(exclude_none=True), *HELLO]
    assert first.usage.total_tokens - server.chat(messages).usage.prompt_tokens_details.cached_tokens <= WARM
    messages[1]["content"] = "Be thorough."
    assert "\nBe thorough.<|im_end|>" in prompt(server, messages, [])
