"""Help, suggestions and variables. What the server does with its options is tested in tests/server."""

import json
import os
import re
from pathlib import Path

import pytest
from hearth_server import hearth

COMMANDS = [
    "",
    "serve",
    "chat",
    "doctor",
    "launch",
    "pull",
    "models",
    "cache",
    "bench",
    "bench agent",
    "help",
    "completions",
    "manual",
]


def misuse(*arguments, **variables):
    done = hearth(*arguments, env=os.environ | variables)
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and not done.stdout, done
    return done.stderr


def test_the_version_names_libllamas_build():
    assert re.fullmatch(r"hearth [\d.]+\nlibllama build \S+, with ggml \d\S* \(.+\)\n", hearth("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_examples_and_each_flag_is_in_the_reference(command):
    done = hearth(*command.split(), "--help")
    assert done.returncode == 0 and f"hearth {command}" in done.stdout.split("EXAMPLES:")[1]
    reference = (Path(__file__).parents[2] / "docs/reference.md").read_text()
    manual = reference + (Path(__file__).parents[2] / "docs/qmlx.md").read_text()
    flags = set(re.findall(r"--[a-z][a-z-]+", done.stdout.split("EXAMPLES:")[0]))
    assert flags and not flags - set(re.findall(r"--[a-z][a-z-]+", manual))


def test_no_command_gets_the_help():
    for arguments, offered in [([], "serve"), (["cache"], "prune")]:
        done = hearth(*arguments)
        assert done.returncode == 2 and offered in done.stderr


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("sevre model", "serve"),
        ("cache prun", "prune"),
        ("serve --prot 80 model", "--port"),
        ("serve model --ctx_size=80", "--ctx-size"),
        ("serve model --temperature 0", "--default-temperature"),
        ("serve --stabilise off", "--stabilize"),
        ("bench agent --trget 9", "--target"),
        ("--verison", "--version"),
    ],
)
def test_a_slip_gets_a_suggestion(typed, meant):
    assert f"did you mean {meant}?" in misuse(*typed.split())


def test_nothing_far_fetched_is_suggested_and_no_key_is_echoed():
    assert "there is no flag --zebra; see `hearth serve --help`" in misuse("serve", "model", "--zebra")
    assert "secret" not in misuse("serve", "model", "--apikey=secret")
    assert "'two' was not expected" in misuse("pull", "one", "two")
    assert "MODEL" in misuse("pull")


@pytest.mark.parametrize(
    "setting",
    [
        "--port 65536",
        "--port 80x",
        "--timeout nan",
        "--max-num-seqs 0",
        "--draft guess",
        "--default-top-p 1.5",
        "--snapshot-interval 1",
        "--max-request-bytes big",
        "--no-thinking=perhaps",
    ],
)
def test_a_bad_value_names_its_flag_or_variable(setting):
    flag, value = re.split("[ =]", setting)
    assert f"{flag}: '{value}'" in misuse("serve", "model", f"{flag}={value}")
    variable = "HEARTH" + flag[1:].replace("-", "_").upper()
    assert f"{variable}: '{value}'" in misuse("serve", "model", **{variable: value})


def test_a_flag_beats_a_variable(start):
    variables = {"HEARTH_CACHE_SIZE": "3G", "HEARTH_CTX_SIZE": "unreadable", "HEARTH_SERVED_MODEL_NAME": "named"}
    server = start("--ctx-size", "4096", env=os.environ | variables)
    model = server.http.get("/v1/models").json()["data"][0]
    assert (model["id"], model["max_model_len"]) == ("named", 4096) and "of 3.0 GiB" in server.log


def test_a_variable_reaches_each_command_that_has_the_flag(tmp_path):
    assert str(tmp_path) in hearth("cache", "ls", env=os.environ | {"HEARTH_CACHE_DIR": str(tmp_path)}).stdout


def test_pull_and_models_are_commands(tiny, tmp_path):
    environment = {"HOME": str(tmp_path)}
    assert Path(hearth("pull", tiny, env=environment).stdout.strip()).samefile(tiny)
    assert "qwen3.5-122b" in json.dumps(json.loads(hearth("models", "--json", env=environment).stdout))
