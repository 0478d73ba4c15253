"""The doctor's checks of the weights themselves, under scripted replies and on a real model."""

import re
import subprocess

import pytest
from hearth_server import BUILD, tool_call
from real_models import fetch
from templates import model_with

from .test_doctor import ENVIRONMENT, SMALL, failures, findings

CALL = tool_call("count_parcels", city="Oslo")
# By the seed of each of the doctor's requests. 20 and 21 are the second try of the tool, without reasoning.
SOUND = {1: "It is 6158.", 10: f"hm\n</think>\n\n{CALL}", 11: "hm\n</think>\n\n731 wait.", 30: "Paris.", 31: "9023"}


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    return model_with("qwen3_5_think", tmp_path_factory.mktemp("thinker"))


@pytest.fixture
def examine(thinker, tmp_path):
    def run(scripts, *flags, model=thinker, program="hearth_scripted"):
        for seed, text in scripts.items():
            (tmp_path / f"{seed}.txt").write_text(text)
        command = [BUILD / program, "doctor", model, *SMALL, "--cache-size", "0", "--cache-dir", tmp_path, *flags]
        env = ENVIRONMENT | {"HEARTH_SCRIPTS": str(tmp_path)}
        return findings(subprocess.run(command, env=env, text=True, capture_output=True, timeout=600))

    return run


def test_a_model_that_does_all_three_passes(examine):
    verdicts, said = examine(SOUND)
    assert [verdicts[check] for check in ("answer", "tools", "note")] == ["ok"] * 3, said


@pytest.mark.parametrize(
    ("scripts", "flags", "check", "words"),
    [
        ({10: "hm\n</think>\n\nSeven."}, "--kv-cache-dtype q4_0", "tools", "Seven.*--kv-cache-dtype f16"),
        ({10: "hm\n</think>\n\n" + tool_call("count_parcels", city="Rome")}, "", "tools", "Rome.*--kernels ggml"),
        ({11: "hm\n</think>\n\nNone.", 20: CALL, 21: "731"}, "", "tools", "None.*--no-thinking"),
        ({31: "It is 4417."}, "", "note", "It is 4417.*--stabilize off"),
    ],
)
def test_a_wrong_reply_fails_its_own_check_and_names_a_flag(examine, scripts, flags, check, words):
    verdicts, said = examine(SOUND | scripts, *flags.split())
    assert failures(verdicts) == [check] and re.search(words, said[check], re.DOTALL), said


def test_the_advised_flag_ends_the_failure_of_the_note(examine):
    verdicts, _ = examine(SOUND | {31: "4417"}, "--stabilize", "off")
    assert not failures(verdicts) and verdicts["note"] == "skipped"


def test_noise_fails_unless_the_model_is_synthetic(examine, tiny, tmp_path):
    (tmp_path / "real.gguf").write_bytes(tiny.read_bytes().replace(b"Qwen3.5 synthetic", b"Qwen3.5 authentic", 1))
    verdicts, said = examine({}, model=tmp_path / "real.gguf", program="hearth")
    assert failures(verdicts) == ["answer"] and "--kernels ggml" in said["answer"]
    assert verdicts["tools"] == verdicts["note"] == "skipped"


def test_a_real_model_without_tools_heeds_a_note_and_gets_a_warning(examine):
    fetch("smollm2-135m")
    verdicts, said = examine({}, model="smollm2-135m", program="hearth")
    assert [verdicts[check] for check in ("answer", "tools", "note")] == ["ok", "warning", "ok"], said
