"""`hearth pull` and `hearth models`."""

import json
import subprocess
from pathlib import Path

import pytest
from hearth_server import synthesize

from .tool import PROGRAM

REPO = "owner/M-GGUF"
SHARDS = [f"Q8_0/M-Q8_0-0000{i}-of-00002.gguf" for i in (1, 2)]


def hearth(tool, *args) -> subprocess.CompletedProcess:
    return subprocess.run([PROGRAM.with_name("hearth"), *args], env=tool.env, text=True, capture_output=True)


def listed(tool) -> dict[str, dict]:
    return {model["name"]: model for model in json.loads(hearth(tool, "models", "--json").stdout)["models"]}


def test_an_empty_disk_still_shows_the_aliases(tool):
    shown = hearth(tool, "models").stdout
    assert "No model is on disk" in shown
    assert "mlx-community/Qwen3.5-122B-A10B-6bit, unsloth/Qwen3.5-122B-A10B-GGUF:Q6_K" in shown
    assert list(tool.home.iterdir()) == []


def test_a_failed_pull_prints_no_path(tool):
    done = hearth(tool, "pull", REPO)
    assert (done.returncode, done.stdout) == (1, "")
    assert "HF_HUB_OFFLINE" in done.stderr


@pytest.mark.parametrize(
    ("others", "fetched"),
    [
        (["mmproj-BF16.gguf", "mmproj-F16.gguf", "mmproj-F32.gguf"], ["mmproj-F16.gguf"]),
        (["N-Q4_K_M.gguf", "mmproj-N-F16.gguf", "mmproj-M-Q8_0.gguf"], ["mmproj-M-Q8_0.gguf"]),
        (["N-Q4_K_M.gguf", "mmproj-F16.gguf"], []),
    ],
)
def test_a_model_is_pulled_with_its_own_projector_and_no_other(tool, hub, others, fetched):
    hub.repos[REPO] = {name: b"GGUF" + name.encode() for name in ["M-Q4_K_M.gguf", *others]}
    model = Path(hearth(tool, "pull", f"{REPO}:M-Q4_K_M.gguf").stdout.strip())
    assert [path.name for path in model.parent.glob("mmproj*")] == fetched
    hub.requests.clear()
    assert hearth(tool, "pull", f"{REPO}:M-Q4_K_M.gguf").returncode == 0 and not hub.requests


def test_what_was_pulled_is_listed_by_a_name_that_resolves_to_it(tool, hub, folder):
    names = [*SHARDS, "A-Q6_K.gguf", "B-Q6_K.gguf", "M-Q4_K_M.gguf"]
    hub.repos[REPO] = {name: b"GGUF" + name.encode() for name in names}
    hub.add_folder("owner/Small", folder)
    first, twin, converted = (
        hearth(tool, "pull", model).stdout.removesuffix("\n")
        for model in (f"{REPO}:Q8_0", f"{REPO}:B-Q6_K.gguf", "owner/Small")
    )
    hub.requests.clear()
    assert {name: (model["format"], model["bytes"]) for name, model in listed(tool).items()} == {
        f"{REPO}:Q8_0": ("gguf", sum(len(hub.repos[REPO][name]) for name in SHARDS)),
        f"{REPO}:B-Q6_K.gguf": ("gguf", Path(twin).stat().st_size),
        "owner/Small": ("safetensors", (folder / "model.safetensors").stat().st_size),
        converted: ("converted", Path(converted).stat().st_size),
    }
    assert {str(tool.resolve(name)[0]) for name in listed(tool)} == {first, twin, converted}
    assert f"gguf         {REPO}:Q8_0\n" in hearth(tool, "models").stdout
    assert hub.requests == []

    Path(first).unlink()
    assert f"{REPO}:Q8_0" not in listed(tool)


def test_rm_frees_one_models_blobs_and_no_other(tool, hub, tmp_path):
    content = synthesize(tmp_path / "m.gguf").read_bytes()
    hub.repos[REPO] = {"M-Q4_K_M.gguf": content, SHARDS[0]: content + b"1", SHARDS[1]: content + b"2"}
    for quant in ("Q4_K_M", "Q8_0"):
        tool.resolve(f"{REPO}:{quant}")
    assert "name one" in hearth(tool, "models", "rm", REPO).stderr
    assert "no model on disk" in hearth(tool, "models", "rm", tmp_path / "m.gguf").stderr
    assert hearth(tool, "models", "rm", f"{REPO}:Q8_0").returncode == 0
    (left,) = listed(tool).values()
    blobs = Path(left["path"]).resolve().parent
    assert [blob.read_bytes() for blob in blobs.iterdir()] == [content]
    assert len(tool.resolve(f"{REPO}:Q8_0")) == 2
