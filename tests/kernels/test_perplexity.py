"""The accuracy gate: on real weights, Hearth's kernels predict a text as well as ggml's own.

A model that cannot be fetched is reported as skipped.
"""

import subprocess
from pathlib import Path

import pytest
from hearth_server import BUILD
from real_models import fetch

TEXT = Path(__file__).with_name("ferry.txt")
GATE = 0.005


def perplexity(gguf, kernels, kv_type="f16"):
    value, nodes_taken = subprocess.check_output([BUILD / "perplexity_tool", gguf, TEXT, kernels, kv_type]).split()
    assert (int(nodes_taken) > 0) == (kernels == "hearth")
    return float(value)


@pytest.mark.parametrize(
    "model",
    [
        "smollm2-135m:Q8_0",
        pytest.param("smollm2-135m:Q4_K_M", marks=pytest.mark.long),
        pytest.param("qwen3.5-0.8b", marks=pytest.mark.long),
    ],
)
def test_perplexity_is_that_of_ggml(model):
    gguf = fetch(model)
    ours, theirs = perplexity(gguf, "hearth"), perplexity(gguf, "ggml")
    print(f"{model}: {ours:.3f} against ggml's {theirs:.3f}, {ours / theirs - 1:+.2%}")
    assert 2 < theirs < 60, "the model makes sense of the text"
    assert ours == pytest.approx(theirs, rel=GATE)


def test_the_gate_notices_a_cache_rounded_to_four_bits():
    gguf = fetch("smollm2-135m:Q8_0")
    assert perplexity(gguf, "hearth", "q4_0") > (1 + GATE) * perplexity(gguf, "hearth")
