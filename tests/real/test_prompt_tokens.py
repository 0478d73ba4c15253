"""SmolLM3's prompts, token for token, against `transformers` with the publisher's template and tokeniser."""

import pytest

from ..chat.test_any_template import CHAT, PLAIN, TOOLS, say
from ..chat.test_templates import native


@pytest.mark.parametrize("thinking", [True, False])
def test_the_tokens_are_those_of_transformers(real_model, thinking):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM3-3B", local_files_only=True)
    requests = [PLAIN, {"messages": CHAT}, PLAIN | {"tools": TOOLS}, {"messages": [say("system", "/no_think"), *CHAT]}]
    switch = {"enable_thinking": thinking}
    ours = native(real_model, [request | {"chat_template_kwargs": switch} for request in requests])
    for request, rendered in zip(requests, ours, strict=True):
        expected = tokenizer.apply_chat_template(
            request["messages"], tools=request.get("tools"), add_generation_prompt=True, **switch
        )
        assert rendered["tokens"] == expected["input_ids"], rendered["text"]
    assert [rendered["thinking"] for rendered in ours] == [thinking] * 3 + [False]
