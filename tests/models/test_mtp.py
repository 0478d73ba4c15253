import json
import os
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from .checkpoints import TOKENS, add_mtp_head, edit_tensors

# As llama.cpp's convert_hf_to_gguf.py names them.
HEAD = {
    "nextn.eh_proj": "fc",
    "nextn.enorm": "pre_fc_norm_embedding",
    "nextn.hnorm": "pre_fc_norm_hidden",
    "nextn.shared_head_norm": "norm",
    "attn_norm": "layers.0.input_layernorm",
    "post_attention_norm": "layers.0.post_attention_layernorm",
    "attn_q": "layers.0.self_attn.q_proj",
    "attn_k": "layers.0.self_attn.k_proj",
    "attn_v": "layers.0.self_attn.v_proj",
    "attn_output": "layers.0.self_attn.o_proj",
    "attn_q_norm": "layers.0.self_attn.q_norm",
    "attn_k_norm": "layers.0.self_attn.k_norm",
    "ffn_gate": "layers.0.mlp.gate_proj",
    "ffn_up": "layers.0.mlp.up_proj",
    "ffn_down": "layers.0.mlp.down_proj",
}


def test_the_head_is_kept_under_llama_cpps_names(tool, checkpoint, folder):
    edit_tensors(folder, add_mtp_head)
    [gguf] = tool.resolve(f"{folder}:F32")
    facts = tool.describe(gguf)
    assert (facts["qwen35.block_count"], facts["qwen35.nextn_predict_layers"]) == ("5", "1")
    stored, weights = load_file(folder / "model.safetensors"), tool.weights(gguf)
    assert {name for name in weights if name.startswith("blk.4.")} == {f"blk.4.{ours}.weight" for ours in HEAD}
    for ours, theirs in HEAD.items():
        expected = stored[f"mtp.{theirs}.weight"].flatten() + ("norm" in ours)
        assert np.array_equal(weights[f"blk.4.{ours}.weight"], expected), ours
    assert np.abs(tool.logits(gguf, TOKENS) - checkpoint("dense").logits).max() < 1e-4


def test_a_head_may_store_its_experts_one_by_one_beside_a_trunk_that_stacks_them(tool, checkpoint, tmp_path):
    separate = load_file(checkpoint("moe-separate-experts").folder / "model.safetensors")
    add_mtp_head(separate)
    head = {name: tensor for name, tensor in separate.items() if name.startswith("mtp.")}
    (folder := tmp_path / "moe").mkdir()
    for path in checkpoint("moe-stacked-sharded").folder.iterdir():
        (folder / path.name).write_bytes(path.read_bytes())
    save_file(head, folder / "mtp.safetensors")
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    index["weight_map"] |= dict.fromkeys(head, "mtp.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))

    [gguf] = tool.resolve(f"{folder}:F32")
    assert tool.describe(gguf)["qwen35moe.nextn_predict_layers"] == "1"
    experts = torch.stack([head[f"mtp.layers.0.mlp.experts.{expert}.up_proj.weight"] for expert in range(4)])
    assert np.array_equal(tool.weights(gguf)["blk.4.ffn_up_exps.weight"], experts.float().flatten())


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda tensors: tensors.pop("mtp.norm.weight"), "mtp.norm.weight is missing"),
        (lambda tensors: tensors.update({"mtp.layers.1.input_layernorm.weight": torch.ones(256)}), "has no place"),
    ],
)
def test_a_head_that_libllama_cannot_run_is_left_out(tool, folder, change, reason):
    without = tool.resolve(folder)[0].read_bytes()
    edit_tensors(folder, add_mtp_head)
    edit_tensors(folder, change)
    assert tool.resolve(folder)[0].read_bytes() == without
    assert "leaving out the MTP head" in tool.log
    assert reason in tool.log


@pytest.mark.skipif(sys.platform != "linux", reason="the name depends on the C++ library's clock")
def test_a_conversion_by_the_first_release_is_used_as_it_is(tool):
    """Converting again would add the head, and other weights are another model to the cache."""
    repo = tool.home / ".cache/huggingface/hub/models--a--b"
    config = {"model_type": "qwen3_5_text", "mtp_num_hidden_layers": 1, "num_hidden_layers": 4}
    sizes = ["hidden_size", "vocab_size", "intermediate_size", "num_attention_heads"]
    sizes += ["linear_num_key_heads", "linear_num_value_heads", "linear_key_head_dim", "linear_value_head_dim"]
    files = {"config.json": json.dumps(config | dict.fromkeys(sizes, 32))}
    files |= dict.fromkeys(["tokenizer.json", "tokenizer_config.json", "model.safetensors"], "never read")
    for path, text in {"refs/main": "c", **{f"snapshots/c/{name}": text for name, text in files.items()}}.items():
        (repo / path).parent.mkdir(parents=True, exist_ok=True)
        (repo / path).write_text(text)
        os.utime(repo / path, (1e9, 1e9))
    earlier = tool.home / ".cache/hearth/models/b-Q8_0-2ec33675-1c8c121a4a0c4604.gguf"
    earlier.parent.mkdir(parents=True)
    earlier.write_bytes(b"GGUF")
    assert tool.resolve("a/b") == [earlier]
    assert earlier.read_bytes() == b"GGUF"
