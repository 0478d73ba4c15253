"""The conversion of the real SmolLM3 against `transformers`, which reads the publisher's files from the hub's cache."""

import json
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

from ..models.tool import Tool

REPO = "HuggingFaceTB/SmolLM3-3B"
QUESTION = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n"


@pytest.fixture
def publisher(real_model):
    return Path(huggingface_hub.try_to_load_from_cache(REPO, "config.json")).parent


@pytest.fixture
def tool(real_model, tmp_path):
    tool = Tool(tmp_path / "home")
    yield tool
    for file in tool.converted():
        file.unlink()


def test_the_publishers_template_and_sampling_are_in_the_file(tool, real_model, publisher):
    facts = tool.describe(real_model)
    sampling = json.loads((publisher / "generation_config.json").read_text())
    assert facts["tokenizer.chat_template"] == (publisher / "chat_template.jinja").read_text()
    assert float(facts["general.sampling.temp"]) == pytest.approx(sampling["temperature"])
    assert float(facts["general.sampling.top_p"]) == pytest.approx(sampling["top_p"])


def test_tokens_and_logits_match_transformers(tool, real_model, publisher):
    # Imported here, so that the gate does not pay for them to skip the test.
    import torch
    import transformers

    from ..models.checkpoints import TEXT, relative_error

    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(publisher)
    assert tool.tokenize(real_model, QUESTION + TEXT) == tokenizer.encode(QUESTION + TEXT)
    tokens = tokenizer.encode(QUESTION + "The capital of France is")

    # The weights are BF16. Each layer is widened to F32 only while it runs, which halves the memory.
    model = transformers.SmolLM3ForCausalLM.from_pretrained(publisher, dtype=torch.bfloat16)
    for shared in (model.model.embed_tokens, model.model.norm, model.lm_head):
        shared.float()
    for layer in model.model.layers:
        layer.register_forward_pre_hook(lambda layer, _inputs: layer.float() and None)
        layer.register_forward_hook(lambda layer, _inputs, _output: layer.bfloat16() and None)
    with torch.no_grad():
        expected = model(torch.tensor([tokens])).logits[0].numpy()
    del model

    [exact] = tool.resolve(f"{publisher}:F16")
    for name, gguf, bound in [("F16", exact, 0.01), ("default", real_model, 0.3)]:
        logits = tool.logits(gguf, tokens)
        error = relative_error(logits, expected)
        print(f"SmolLM3 {name}: {error:.1e}, largest difference {np.abs(logits - expected).max():.1e}")
        assert error < bound
        assert tokenizer.decode(logits[-1].argmax()) == " Paris"
