import functools
import json
import os
import shutil

import numpy as np
import pytest
import torch

from . import mlx_checkpoints
from .checkpoints import LLAMA, TOKENS, edit_header, edit_json, edit_tensors, relative_error

DENSE, MOE = "dense-with-vision", "moe-stacked-sharded"
# The source, the bits, the group size and further options.
RECIPES = {
    "dense-4": (DENSE, 4, 64, {}),
    "dense-6": (DENSE, 6, 32, {}),
    "dense-6-f32": (DENSE, 6, 64, {"dtype": "float32"}),
    "dense-8": (DENSE, 8, 128, {}),
    "dense-unquantised": (DENSE, None, 64, {}),
    "moe-4": (MOE, 4, 64, {}),
    "moe-varied": (MOE, 4, 32, {"quant_predicate": mlx_checkpoints.varied}),
    "llama-4-f16": ("llama", 4, 128, {"dtype": "float16"}),
}
REPO = "mlx-community/Qwen3.5-122B-A10B-4bit"
GGUF_REPO = "unsloth/Qwen3.5-122B-A10B-GGUF"
LAYER = "language_model.model.layers.0.mlp.up_proj"


@pytest.fixture(scope="module")
def quantised(checkpoint, tmp_path_factory):
    @functools.cache
    def make(recipe):
        kind, bits, group, options = RECIPES[recipe]
        folder = tmp_path_factory.mktemp(recipe) / "M"
        mlx_checkpoints.quantise(checkpoint(kind).folder, folder, bits, group, **options)
        if kind == "llama":
            # mlx-lm reads a Llama's RoPE base only from where `transformers` 4 wrote it.
            edit_json(folder / "config.json", rope_theta=LLAMA["rope_parameters"]["rope_theta"])
        return folder

    return make


@pytest.fixture
def four_bits(quantised, tmp_path):
    """A small dense Qwen3.5 in four bits that the test may change."""
    return shutil.copytree(quantised("dense-4"), tmp_path / "Small")


def edit_text_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    edit_json(folder / "config.json", text_config=config["text_config"] | changes)


def rms(values) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))


@pytest.mark.parametrize("recipe", RECIPES)
def test_logits_equal_those_of_mlx_lm(tool, quantised, recipe):
    folder = quantised(recipe)
    expected = mlx_checkpoints.logits(folder, TOKENS)
    worst = np.abs(tool.logits(tool.resolve(f"{folder}:F32")[0], TOKENS) - expected).max()
    error = relative_error(tool.logits(tool.resolve(folder)[0], TOKENS), expected)
    print(f"{recipe}: F32 largest difference {worst:.1e}, default {error:.4f}")
    assert worst < 1e-4
    assert error < 0.05


@pytest.mark.parametrize(
    ("recipe", "types"),
    [
        ("dense-4", {"q4_1", "f32"}),
        ("moe-4", {"q4_1", "bf16", "f32"}),
        ("moe-varied", {"q4_1", "q5_1", "q8_0", "bf16", "f32"}),
        ("llama-4-f16", {"q4_1", "f16", "f32"}),
    ],
)
def test_weights_of_up_to_five_bits_are_kept_exactly(tool, quantised, recipe, types):
    exact = tool.weights(tool.resolve(f"{quantised(recipe)}:F32")[0])
    kept = tool.weights(tool.resolve(quantised(recipe))[0])
    assert set(tool.types.values()) == types
    changed = {name for name in exact if not np.array_equal(kept[name], exact[name])}
    wider = {"token_embd.weight", *(f"blk.{layer}.ffn_up_exps.weight" for layer in range(4))}
    assert changed == (wider if recipe == "moe-varied" else set())


@pytest.mark.parametrize(
    ("recipe", "most_moved", "most_in_all"),
    [("dense-6", 0.2, 1.01), ("dense-6-f32", 0.02, 1.01), ("dense-8", 0.7, 1.2)],
)
def test_wider_weights_lose_little_beside_what_mlx_lost(tool, checkpoint, quantised, recipe, most_moved, most_in_all):
    name = "blk.0.attn_qkv.weight"
    original, exact, kept = (
        tool.weights(tool.resolve(model)[0])[name]
        for model in (f"{checkpoint(DENSE).folder}:F32", f"{quantised(recipe)}:F32", quantised(recipe))
    )
    moved, in_all = (rms(kept - other) / rms(exact - original) for other in (exact, original))
    print(f"{recipe}: of MLX's own error, moved by {moved:.3f}, in all {in_all:.3f}")
    assert tool.types[name] == "q8_0"
    assert moved < most_moved
    assert in_all < most_in_all


def test_a_scale_below_half_precision_moves_its_weights_by_next_to_nothing(tool, four_bits):
    def shrink(tensors):
        tensors[f"{LAYER}.scales"] *= 2**-14

    edit_tensors(four_bits, shrink)
    kept, exact = (tool.weights(tool.resolve(f"{four_bits}{q}")[0])["blk.0.ffn_up.weight"] for q in ("", ":F32"))
    assert 0 < np.abs(kept - exact).max() < 5e-7


def test_the_vision_tower_is_left_out_and_a_stale_index_is_passed_over(tool, four_bits):
    before = tool.resolve(four_bits)[0].read_bytes()
    edit_tensors(four_bits, lambda tensors: tensors.update({"vision_tower.merger.norm.weight": torch.ones(4)}))
    (four_bits / "model.safetensors").rename(four_bits / "model-00001-of-00001.safetensors")
    edit_json(four_bits / "model.safetensors.index.json", weight_map={"a": "model-00001-of-00039.safetensors"})
    assert tool.resolve(four_bits)[0].read_bytes() == before


def test_the_default_has_a_name_and_is_converted_once(tool, four_bits):
    first = tool.resolve(four_bits)
    assert tool.resolve(f"{four_bits}:mlx") == first
    assert tool.log == ""


def test_weights_that_mlx_has_not_quantised_cannot_take_its_name(tool, folder):
    assert "cannot be converted to MLX" in tool.error("resolve", f"{folder}:MLX")


DAMAGE = {
    "not from 'mxfp4'": lambda f: edit_json(f / "config.json", quantization={"bits": 4, "mode": "mxfp4"}),
    "must have 2, 3, 4, 5, 6 or 8 bits": lambda f: edit_json(f / "config.json", quantization={"bits": 7}),
    "up_proj is not quantised in MLX's affine mode": lambda f: edit_header(f, f"{LAYER}.scales", dtype="U8"),
    "up_proj.biases is missing": lambda f: edit_tensors(f, lambda t: t.pop(f"{LAYER}.biases")),
    "biases [512, 2], but": lambda f: edit_header(f, f"{LAYER}.biases", shape=[512, 2]),
    "codes [512, 16], scales": lambda f: edit_header(f, f"{LAYER}.weight", shape=[512, 16]),
    "do not fit its shape": lambda f: edit_header(f, f"{LAYER}.weight", shape=[256, 64]),
    "not finite": lambda f: edit_tensors(f, lambda t: t[f"{LAYER}.scales"].fill_(torch.nan)),
    "far too large": lambda f: edit_tensors(f, lambda t: t[f"{LAYER}.biases"].fill_(1e6)),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_bad_input_gets_one_clear_line_and_leaves_nothing(tool, four_bits, message):
    DAMAGE[message](four_bits)
    assert message in tool.error("resolve", four_bits)
    assert tool.converted() == []


def test_weights_on_disk_that_would_not_fit_in_memory_are_not_converted(tool, four_bits):
    # Twelve sparse matrices of 16 GiB.
    ffn = 1 << 24
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") > 200 * 2**30:
        pytest.skip("they would fit here")
    edit_text_config(four_bits, intermediate_size=ffn)
    data = (four_bits / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header, end = json.loads(data[8:start]), len(data) - start
    for name in [name for name in header if ".mlp." in name]:
        del header[name]
        if name.endswith(".weight"):
            shape = [256, ffn] if "down_proj" in name else [ffn, 256]
            header[name] = {"dtype": "F32", "shape": shape, "data_offsets": [end, end := end + 4 * 256 * ffn]}
    text = json.dumps(header).encode()
    (four_bits / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data[start:])
    os.truncate(four_bits / "model.safetensors", 8 + len(text) + end)
    assert "would take 192" in tool.error("resolve", four_bits)
    assert tool.converted() == []


def test_memory_and_disk_are_checked_before_the_download(tool, hub, four_bits):
    edit_text_config(four_bits, hidden_size=1 << 16, intermediate_size=1 << 24, vocab_size=1 << 24)
    hub.add_folder(REPO, four_bits)
    assert "add :MLX to convert it regardless" in tool.error("resolve", REPO)
    assert "counting the download and its conversion" in tool.error("resolve", f"{REPO}:MLX")
    assert hub.transfers() == []


def test_a_repository_is_fetched_after_pointing_out_the_gguf(tool, hub, quantised):
    hub.add_folder(REPO, quantised("moe-4"))
    files = tool.resolve(REPO)
    assert tool.name == REPO
    assert f"{GGUF_REPO}:Q4_K_M is ready to serve" in tool.log
    hub.requests.clear()
    assert tool.resolve(REPO) == files
    assert (tool.log, hub.requests) == ("", [])


def test_an_alias_takes_mlx_weights_on_disk_and_otherwise_the_gguf(tool, hub, quantised):
    hub.add_folder(REPO, quantised("moe-4"))
    hub.repos[GGUF_REPO] = {f"M-{quant}.gguf": b"GGUF" + quant.encode() for quant in ("Q4_K_M", "Q6_K", "Q8_0")}
    for bits, quant in {4: "Q4_K_M", 6: "Q6_K", 8: "Q8_0"}.items():
        assert tool.resolve(f"qwen3.5-122b-{bits}bit")[0].name == f"M-{quant}.gguf"
    converted = tool.resolve(REPO)
    assert tool.resolve("qwen3.5-122b-4bit") == converted
    assert tool.resolve("qwen3.5-122b")[0].name == "M-Q4_K_M.gguf"


def test_an_alias_falls_back_to_mlx_weights(tool, hub, quantised):
    hub.add_folder("mlx-community/Qwen3.6-27B-4bit", quantised("dense-4"))
    assert "cannot get" in tool.error("resolve", "qwen3.6-27b")
    converted = tool.resolve("qwen3.6-27b-4bit")
    assert tool.resolve("qwen3.6-27b") == converted
    assert "cannot get" in tool.error("resolve", "qwen3.6-27b:Q8_0")


def test_every_alias_of_qmlx_is_known(tool):
    sizes = ["3.5-4b", "3.5-9b", "3.5-27b", "3.5-35b", "3.5-122b", "3.6-27b", "3.6-35b"]
    for name in (f"qwen{size}-{bits}bit" for size in sizes for bits in (4, 6, 8)):
        assert f"{name[-5:]} is not on disk" in tool.error("resolve", name)
