"""SmolLM2 from Hugging Face. The download goes to the user's own hub cache, so that it happens once."""

import os
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from real_models import skip_if_the_hub_failed

from . import mlx_checkpoints
from .checkpoints import TEXT, relative_error

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def folder(tool):
    home = {"HOME": str(tool.home), "XDG_CACHE_HOME": ""}
    tool.env = dict(os.environ) | home | {"HF_HUB_CACHE": huggingface_hub.constants.HF_HUB_CACHE}
    status, _ = tool.attempt("resolve", "smollm2-135m")
    if status == 1:
        skip_if_the_hub_failed(tool.log.splitlines()[-1])
    assert status == 0, tool.log
    return Path(huggingface_hub.try_to_load_from_cache(REPO, "config.json")).parent


def test_smollm2_matches_transformers(tool, folder):
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    prompt += "The capital of France is"
    tokens = tokenizer.encode(prompt)
    with torch.no_grad():
        model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
        expected = model(torch.tensor([tokens])).logits[0].numpy()

    for quant, bound in {"F32": 1e-4, "Q8_0": 0.1, "Q4_K_M": 0.3}.items():
        [gguf] = tool.resolve(f"smollm2-135m:{quant}")
        logits = tool.logits(gguf, tokens)
        error = relative_error(logits, expected)
        print(f"SmolLM2 {quant}: {error:.1e}, largest difference {np.abs(logits - expected).max():.1e}")
        assert error < bound
        assert tokenizer.decode(logits[-1].argmax()) == " Paris"
    assert tool.tokenize(gguf, prompt + TEXT) == tokenizer.encode(prompt + TEXT)
    assert tool.describe(gguf)["tokenizer.chat_template"] == tokenizer.chat_template


@pytest.mark.parametrize("bits", [4, *(pytest.param(bits, marks=pytest.mark.long) for bits in (6, 8))])
def test_smollm2_from_mlx_matches_mlx_lm(tool, folder, start, bits):
    quantised = mlx_checkpoints.quantise(folder, tool.home / "mlx", bits)
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    prompt = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n"
    prompt += "<|im_start|>assistant\nThe capital of France is"
    tokens = tokenizer.encode(prompt)
    expected = mlx_checkpoints.logits(quantised, tokens)
    weights = []
    for quant, bound in {"F32": 1e-4, "MLX": 0.1}.items():
        [gguf] = tool.resolve(f"{quantised}:{quant}")
        logits = tool.logits(gguf, tokens)
        error = relative_error(logits, expected)
        print(f"SmolLM2 {bits} bits, {quant}: {error:.1e}, largest difference {np.abs(logits - expected).max():.1e}")
        assert error < bound
        assert tokenizer.decode(logits[-1].argmax()) == " Paris"
        weights.append(tool.weights(gguf))
    assert tool.tokenize(gguf, prompt) == tokens
    assert all(np.array_equal(weights[0][name], weights[1][name]) for name in weights[0]) == (bits == 4)

    # Through Hearth's own kernels too: MLX's scales can be negative, and ggml's in Q4_1 never are.
    server = start("--ctx-size", "1024", model=quantised, env=tool.env)
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    reply = server.openai.chat.completions.create(model="mlx", messages=messages, temperature=0, max_tokens=12)
    assert "Paris" in reply.choices[0].message.content
