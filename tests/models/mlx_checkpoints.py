"""Checkpoints that `mlx-lm` itself has quantised, and the logits that it computes for them."""

from pathlib import Path

import numpy as np

# First, for it brings the newer C++ library, which MLX's wheel can use too.
import torch  # noqa: F401

# isort: split
import mlx.core as mx
import mlx_lm

# Metal's matrix products are less exact than the tests' tolerance.
mx.set_default_device(mx.cpu)


def varied(path: str, _module) -> dict | bool:
    """Every width and group size in one model, and some matrices left as floats."""
    for part, bits, group in [
        ("embed_tokens", 6, 128),
        ("in_proj_qkv", 5, 32),
        ("in_proj_z", 3, 128),
        ("out_proj", 4, 64),
        ("q_proj", 2, 32),
        ("switch_mlp.up_proj", 8, 128),
        ("switch_mlp.down_proj", 5, 64),
    ]:
        if part in path:
            return {"bits": bits, "group_size": group}
    return "k_proj" not in path


def quantise(source: Path, folder: Path, bits: int | None, group: int = 64, **options) -> Path:
    mlx_lm.convert(str(source), str(folder), quantize=bits is not None, q_bits=bits, q_group_size=group, **options)
    return folder


def logits(folder: Path, tokens: list[int]) -> np.ndarray:
    """In single precision, which holds the stored scales and biases exactly."""
    model, _ = mlx_lm.load(str(folder))
    model.set_dtype(mx.float32)
    # On the CPU, products with packed weights take a hundred times as long.
    model = mlx_lm.utils.dequantize_model(model) if len(model.layers) > 4 else model
    return np.array(model(mx.array([tokens]))[0])
