"""Tests on real weights. They are too slow for the gate, which skips them; `make test-real` runs them."""

import os
from pathlib import Path

import loopback
import pytest


@pytest.fixture(scope="session")
def real_model():
    """The GGUF of SmolLM3-3B."""
    if "HEARTH_REAL_MODEL" not in os.environ:
        pytest.skip("needs real weights: run `make test-real`")
    path = Path(os.environ["HEARTH_REAL_MODEL"])
    assert path.is_file(), f"HEARTH_REAL_MODEL is not a file: {path}"
    if loopback.is_isolated():
        loopback.bring_up()
    return path
