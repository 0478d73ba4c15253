"""A broken converter or resolver must fail the tests of real weights, and not skip them."""

import pytest
from real_models import fetch


def test_a_hub_that_cannot_be_reached_is_a_skip(monkeypatch, tmp_path):
    for name, value in {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": tmp_path, "XDG_CACHE_HOME": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(pytest.skip.Exception):
        fetch("smollm2-135m")


def test_any_other_error_is_a_failure(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(AssertionError):
        try:
            fetch(tmp_path)
        except pytest.skip.Exception:
            pytest.fail("it skipped")
