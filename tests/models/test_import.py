import json
import os
import shutil

import numpy as np
import pytest
import torch
import transformers
from tokenizers.processors import TemplateProcessing

from .checkpoints import (
    SPLITTERS,
    TEMPLATE,
    TEXT,
    TOKENS,
    edit_header,
    edit_json,
    edit_tensors,
    relative_error,
    save_tokenizer,
)

TOLERANCE = 1e-4
KINDS = ["dense", "dense-with-vision", "moe-separate-experts", "moe-stacked-sharded", "llama", "smollm3"]


@pytest.mark.parametrize("kind", KINDS)
def test_logits_equal_those_of_transformers(tool, checkpoint, kind):
    model = checkpoint(kind)
    [gguf] = tool.resolve(f"{model.folder}:F32")
    worst = np.abs(tool.logits(gguf, TOKENS) - model.logits).max()
    print(f"{kind}: largest difference {worst:.1e}, deviation {model.logits.std():.2f}")
    assert worst < TOLERANCE


def test_the_checkpoints_have_both_layouts_of_experts(checkpoint):
    assert b"experts.3.up_proj" in (checkpoint("moe-separate-experts").folder / "model.safetensors").read_bytes()
    index = (checkpoint("moe-stacked-sharded").folder / "model.safetensors.index.json").read_text()
    assert "model.language_model.layers.0.mlp.experts.gate_up_proj" in index
    assert "model.visual." in index


def test_two_swapped_decays_would_show(tool, checkpoint, folder):
    def swap(tensors):
        decays = next(tensor for name, tensor in tensors.items() if name.endswith("layers.2.linear_attn.A_log"))
        decays[[0, 1]] = decays[[1, 0]]

    edit_tensors(folder, swap)
    [gguf] = tool.resolve(f"{folder}:F32")
    assert np.abs(tool.logits(gguf, TOKENS) - checkpoint("dense").logits).max() > 100 * TOLERANCE


@pytest.fixture
def smollm3(checkpoint, tmp_path):
    return shutil.copytree(checkpoint("smollm3").folder, tmp_path / "SmolLM3")


def test_rope_in_every_layer_of_a_smollm3_would_show(tool, checkpoint, smollm3):
    edit_json(smollm3 / "config.json", model_type="llama")
    [gguf] = tool.resolve(f"{smollm3}:F32")
    assert np.abs(tool.logits(gguf, TOKENS) - checkpoint("smollm3").logits).max() > 100 * TOLERANCE


def test_a_smollm3_takes_the_defaults_of_transformers(tool, smollm3):
    absent = dict.fromkeys(["no_rope_layers", "no_rope_layer_interval", "tie_word_embeddings", "rope_parameters"])
    edit_json(smollm3 / "config.json", **absent)
    facts = tool.describe(tool.resolve(smollm3)[0])
    assert float(facts["smollm3.rope.freq_base"]) == transformers.SmolLM3Config.default_theta


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"no_rope_layers": [1, 1, 1, 1, 1]}, "every fourth layer"),
        ({"no_rope_layers": [1, 1, 1, 0, 0]}, "every fourth layer"),
        ({"no_rope_layers": None, "no_rope_layer_interval": 2}, "every fourth layer"),
        ({"no_rope_layers": [1, 1, 1, 0]}, "must list every layer"),
        ({"layer_types": ["full_attention"] * 3 + ["sliding_attention", "full_attention"]}, "sliding window"),
        ({"layer_types": None, "use_sliding_window": True, "sliding_window": 8}, "sliding window"),
    ],
)
def test_a_smollm3_that_libllama_would_compute_wrongly_is_refused(tool, smollm3, changes, message):
    edit_json(smollm3 / "config.json", **changes)
    assert message in tool.error("resolve", smollm3)


# The MoE has rows that only Q8_0 divides, and the Llama has some that no block does.
@pytest.mark.parametrize("kind", ["dense", "moe-stacked-sharded", "llama", "smollm3"])
def test_fewer_bits_give_smaller_files_and_bounded_errors(tool, checkpoint, kind):
    model, sizes = checkpoint(kind), []
    for quant, bound in {"F16": 0.005, "Q8_0": 0.05, "Q6_K": 0.12, "Q5_K_M": 0.25, "q4_k_m": 0.4}.items():
        [gguf] = tool.resolve(f"{model.folder}:{quant}")
        error = relative_error(tool.logits(gguf, TOKENS), model.logits)
        print(f"{kind} {quant}: {error:.4f}")
        assert error < bound
        sizes.append(gguf.stat().st_size)
    assert sizes == sorted(set(sizes), reverse=True)


def test_bf16_can_be_kept(tool, checkpoint):
    model = checkpoint("llama")
    assert relative_error(tool.logits(tool.resolve(f"{model.folder}:BF16")[0], TOKENS), model.logits) < 0.02


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_tokens_equal_those_of_the_tokenizer(tool, folder, splitter):
    tokenizer = save_tokenizer(folder, splitter)
    [gguf] = tool.resolve(folder)
    assert tool.describe(gguf)["tokenizer.ggml.pre"] == splitter
    assert tool.tokenize(gguf, TEXT) == tokenizer.encode(TEXT).ids


def test_a_leading_token_is_added_where_the_tokenizer_adds_one(tool, folder):
    tokenizer = save_tokenizer(folder, "gpt-2")
    bos = ("<|endoftext|>", tokenizer.token_to_id("<|endoftext|>"))
    tokenizer.post_processor = TemplateProcessing(single="<|endoftext|> $A", special_tokens=[bos])
    tokenizer.save(str(folder / "tokenizer.json"))
    assert tool.tokenize(tool.resolve(folder)[0], "hi") == tokenizer.encode("hi").ids


def test_the_publishers_settings_are_embedded(tool, folder):
    tokenizer = save_tokenizer(folder, "qwen35")
    ends = [tokenizer.token_to_id(text) for text in ("<|im_end|>", "<|endoftext|>")]
    sampling = {"temperature": 0.6, "top_p": 0.95, "top_k": 20, "min_p": 0.05, "repetition_penalty": 1.05}
    edit_json(folder / "generation_config.json", eos_token_id=ends[::-1], **sampling)
    facts = tool.describe(tool.resolve(folder)[0])
    keys = ["temp", "top_p", "top_k", "min_p", "penalty_repeat"]
    assert [float(facts[f"general.sampling.{key}"]) for key in keys] == pytest.approx(list(sampling.values()))
    assert [int(facts[f"tokenizer.ggml.{end}_token_id"]) for end in ("eos", "eot")] == ends
    assert facts["tokenizer.chat_template"] == TEMPLATE
    assert facts["general.file_type"] == "7"

    (folder / "chat_template.jinja").write_text("newer\n")
    assert tool.describe(tool.resolve(folder)[0])["tokenizer.chat_template"] == "newer\n"


def test_conversion_happens_once_for_each_version_of_the_source(tool, folder):
    first = tool.resolve(folder)
    assert (tool.name, "converting" in tool.log) == ("Small", True)
    assert tool.resolve(f"{folder}/:Q8_0") == first
    assert tool.log == ""

    other = tool.resolve(f"{folder}:F16")
    edit_tensors(folder, lambda tensors: tensors.update({"mtp.fc.weight": torch.zeros(4, 4)}))
    second = tool.resolve(folder)
    assert second != first
    assert tool.converted() == sorted(second + other)


def test_what_a_killed_conversion_left_is_replaced(tool, folder):
    [gguf] = tool.resolve(folder)
    whole = gguf.read_bytes()
    gguf.unlink()
    gguf.with_suffix(".gguf.partial").write_bytes(b"x" * 2 * len(whole))
    assert tool.resolve(folder) == tool.converted() == [gguf]
    assert gguf.read_bytes() == whole


@pytest.mark.footprint
def test_memory_stays_far_below_the_models_size(tool, folder):
    # Twelve sparse matrices of 128 MiB, so that holding any one of them whole would break the bound.
    ffn = 1 << 18
    edit_json(folder / "config.json", intermediate_size=ffn)
    data = (folder / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header, end = json.loads(data[8:start]), len(data) - start
    for name, tensor in header.items():
        if ".mlp." in name:
            shape = [256, ffn] if "down_proj" in name else [ffn, 256]
            tensor |= {"dtype": "BF16", "shape": shape, "data_offsets": [end, end := end + 2 * 256 * ffn]}
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data[start:])
    os.truncate(folder / "model.safetensors", 8 + len(text) + end)

    peak = tool.peak_memory("resolve", folder)
    print(f"{peak / 2**20:.0f} MiB to convert {end / 2**20:.0f} MiB")
    assert tool.converted()[0].stat().st_size > end / 2
    assert peak < end / 12


NORM = "model.norm.weight"
DAMAGE = {
    "is truncated: tensor": lambda f: os.truncate(f / "model.safetensors", 100_000),
    "model.safetensors is truncated": lambda f: os.truncate(f / "model.safetensors", 100),
    "is not a safetensors file": lambda f: (f / "model.safetensors").write_text("version 1 of a pointer"),
    "has a damaged header": lambda f: (f / "model.safetensors").write_bytes(b"\2" + bytes(7) + b"{{"),
    "has bad offsets": lambda f: edit_header(f, NORM, data_offsets=[-8, 1016]),
    "do not fit its shape": lambda f: edit_header(f, NORM, data_offsets=[0, 4]),
    "its tensors overlap": lambda f: edit_header(f, NORM, data_offsets=[0, 1024]),
    "has a bad shape": lambda f: edit_header(f, NORM, shape=[2**40, 2**40]),
    "is F8_E4M3": lambda f: edit_header(f, NORM, dtype="F8_E4M3"),
    "norm.weight is missing": lambda f: edit_tensors(f, lambda t: t.pop(NORM)),
    "has no place": lambda f: edit_tensors(f, lambda t: t.update({"model.norm.bias": torch.zeros(256)})),
    "not finite": lambda f: edit_tensors(f, lambda t: t[NORM].fill_(torch.nan)),
    "config.json implies": lambda f: edit_json(f / "config.json", intermediate_size=128),
    "lm_head.weight is missing": lambda f: edit_json(f / "config.json", tie_word_embeddings=False),
    "hidden_size must be": lambda f: edit_json(f / "config.json", hidden_size="wide"),
    "even interval": lambda f: edit_json(f / "config.json", layer_types=["full_attention", "linear_attention"] * 2),
    "'yarn' is not supported": lambda f: edit_json(f / "config.json", rope_parameters={"rope_type": "yarn"}),
    "quantised (fp8)": lambda f: edit_json(f / "config.json", quantization_config={"quant_method": "fp8"}),
    "quantised (gptq)": lambda f: edit_json(f / "config.json", quantization_config={"quant_method": "gptq"}),
    "nested more than 64": lambda f: (f / "config.json").write_text('{"a":' * 100_000 + "1" + "}" * 100_000),
    "config.json is not a JSON object": lambda f: (f / "config.json").write_text("{"),
    "no tokenizer.json": lambda f: (f / "tokenizer.json").unlink(),
    "only byte-level BPE": lambda f: edit_json(f / "tokenizer.json", pre_tokenizer={"type": "Metaspace"}),
    "lies outside": lambda f: edit_json(f / "tokenizer.json", added_tokens=[{"id": 512, "content": "<x>"}]),
    "has two ids": lambda f: edit_json(f / "tokenizer.json", added_tokens=[{"id": 511, "content": "a"}]),
    "not a weight file beside it": lambda f: (f / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {NORM: "../model.safetensors"}})
    ),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_bad_input_gets_one_clear_line_and_leaves_nothing(tool, folder, message):
    DAMAGE[message](folder)
    assert message in tool.error("resolve", folder)
    assert tool.converted() == []


def test_a_missing_weight_file_is_named(tool, checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("moe-stacked-sharded").folder, tmp_path / "moe")
    [shard] = folder.glob("model-00002-*")
    shard.unlink()
    assert shard.name in tool.error("resolve", folder)


def test_an_unknown_quantisation_lists_the_choices(tool, folder):
    assert "cannot be converted to IQ2_M; choose from F32, F16" in tool.error("resolve", f"{folder}:IQ2_M")
