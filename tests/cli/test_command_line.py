import json

import pytest
from hearth_server import hearth, synthesize


def refusal(*arguments):
    result = hearth(*arguments)
    assert result.returncode in (1, 2) and result.stderr.count("\n") == 1, result.stderr
    return result.stderr


@pytest.mark.parametrize("keep", [0, 3, 100, 20_000, -1000])
def test_a_cut_model_gets_one_line(tiny, tmp_path, keep):
    (tmp_path / "cut.gguf").write_bytes(tiny.read_bytes()[:keep])
    assert "cut.gguf" in refusal("serve", tmp_path / "cut.gguf", "--port", "0")


def test_a_missing_or_unsuitable_model_gets_one_line(tmp_path):
    assert "absent.gguf" in refusal("serve", tmp_path / "absent.gguf", "--port", "0")
    assert "cannot load" in refusal(
        "serve", synthesize(tmp_path / "m.gguf"), "--mmproj", tmp_path / "m.gguf", "--port", "0"
    )


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--cache-size", "lots"), ("--cache-ram", "1K"), ("--threads", "0"), ("--kernels", "x"), ("--ctx-size", "-1")],
)
def test_a_bad_value_names_its_flag(tiny, flag, value):
    assert flag in refusal("serve", tiny, "--port", "0", flag, value)


def test_a_taken_port_gets_one_line(tiny, server):
    assert "in use" in refusal("serve", tiny, "--port", server.url.rsplit(":", 1)[1])


@pytest.mark.parametrize(("kernels", "shown"), [("hearth", "Hearth's"), ("ggml", "ggml's")])
def test_bench_measures_each_kind_of_work(tiny, kernels, shown):
    result = hearth("bench", tiny, "--depth", "600", "--kernels", kernels, "--gpu-layers", "0", "--json")
    report = json.loads(result.stdout)
    rows = [(row["work"], row["tokens"], row["depth"]) for row in report["results"]]
    assert rows == [("cold-prefill", 600, 0), ("prefill", 512, 600), ("follow-up", 32, 600), ("decode", 64, 600)]
    assert shown in report["device"]


@pytest.mark.parametrize("depth", [0, 100])
def test_bench_decodes_several_sequences_at_once(tiny, depth):
    flags = ["--prefill", "0", "--follow-up", "0", "--decode", "5", "--sequences", "3", "--gpu-layers", "0", "--json"]
    rows = json.loads(hearth("bench", tiny, "--depth", str(depth), *flags).stdout)["results"]
    assert [(row["work"], row["tokens"]) for row in rows[-2:]] == [("decode", 5), ("batch-decode", 15)]


def test_an_agents_flag_before_the_dashes_gets_a_hint():
    assert "put -- before it" in hearth("launch", "claude", "--continue").stderr
