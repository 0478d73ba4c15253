"""`hearth launch`, with stand-ins that print how they were started. The real clients are in test_real_*.py."""

import json
import os
import re
import socket
import sys
import tomllib
from pathlib import Path
from unittest.mock import ANY

import pytest
from hearth_server import hearth, synthesize

CLIENTS = ["claude", "codex", "opencode", "pi", "qwen", "hermes", "openclaw", "cline"]
PLAIN_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
STAND_IN = f"""#!{sys.executable}
import json, os, sys
print(json.dumps([sys.argv[1:], dict(os.environ)]))
sys.exit(7)
"""


@pytest.fixture
def environment(tmp_path):
    for folder in ["bin", "home"]:
        (tmp_path / folder).mkdir()
    for client in CLIENTS:
        (tmp_path / "bin" / client).write_text(STAND_IN)
        (tmp_path / "bin" / client).chmod(0o755)
    return {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "cache")}


@pytest.fixture
def launch(server, environment):
    def launch_one(client, *arguments, url=server.url, **variables):
        done = hearth("launch", client, "--url", url, *arguments, env=environment | variables)
        assert done.returncode == 7, done.stderr
        return json.loads(done.stdout)

    return launch_one


def after(flag, arguments):
    return arguments[arguments.index(flag) + 1]


def refusal(*arguments, env):
    done = hearth("launch", *arguments, env=env)
    assert done.returncode in (1, 2) and done.stderr.count("\n") == 1 and not done.stdout, done
    return done.stderr


@pytest.mark.parametrize("client", CLIENTS)
def test_the_users_arguments_and_environment_pass_and_home_is_left_alone(launch, environment, client):
    own = ["--url", "two words", "", "--", "serve", "[a,b]", "--help"]
    arguments, variables = launch(client, "--", *own, EDITOR="ed")
    assert arguments[-len(own) :] == own and variables["EDITOR"] == "ed"
    assert not list(Path(environment["HOME"]).iterdir())


def test_settings_that_no_launch_has_used_for_a_month_are_removed(launch):
    def settings(key):
        return Path(after("--settings", launch("claude", "--api-key", key)[0]))

    old, recent = settings("old"), settings("recent")
    os.utime(old.parent, (0, 0))
    assert settings("new").exists() and recent.exists() and not old.parent.exists()


def test_claude_gets_the_server_and_not_the_users_key(launch, server):
    arguments, variables = launch("claude", ANTHROPIC_API_KEY="secret", ANTHROPIC_MODEL="other")
    for layer in [variables, json.loads(after("--settings", arguments))["env"]]:
        assert layer["ANTHROPIC_BASE_URL"] == server.url and layer["ANTHROPIC_API_KEY"] == ""
        assert layer["ANTHROPIC_MODEL"] == layer["ANTHROPIC_DEFAULT_HAIKU_MODEL"] == "tiny"
        assert layer["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "32768"


def test_codex_gets_settings_that_are_toml(launch, server):
    arguments, _ = launch("codex")
    settings = tomllib.loads("\n".join(arguments[1::2]))
    assert set(arguments[::2]) == {"-c"}
    assert (settings["model"], settings["model_context_window"]) == ("tiny", 32768)
    assert settings["model_providers"][settings["model_provider"]]["base_url"] == f"{server.url}/v1"


def test_opencode_keeps_the_users_inline_settings(launch, server):
    own = '{"model": "a/b", /* mine */ "provider": {"a": {}}}'
    config = json.loads(launch("opencode", OPENCODE_CONFIG_CONTENT=own)[1]["OPENCODE_CONFIG_CONTENT"])
    assert config["model"] == "hearth/tiny" and list(config["provider"]) == ["a", "hearth"]
    assert config["provider"]["hearth"]["options"]["baseURL"] == f"{server.url}/v1"
    assert config["provider"]["hearth"]["models"]["tiny"]["limit"] == {"context": 32768, "output": 8192}


def test_pi_gets_an_extension_in_hearths_folder(launch, server, environment):
    arguments, _ = launch("pi")
    extension = Path(after("--extension", arguments))
    assert extension.is_relative_to(Path(environment["XDG_CACHE_HOME"]) / "hearth")
    assert f'"{server.url}/v1"' in extension.read_text() and '"contextWindow":32768' in extension.read_text()
    assert after("--model", arguments) == "tiny"


def test_qwen_keeps_the_systems_settings(launch, server, tmp_path):
    system, text = tmp_path / "settings.json", '{"tools": {"exclude": ["web_fetch"]}, "model": {"maxSessionTurns": 9}}'
    system.write_text(text)
    arguments, variables = launch("qwen", QWEN_CODE_SYSTEM_SETTINGS_PATH=str(system))
    assert json.loads(Path(variables["QWEN_CODE_SYSTEM_SETTINGS_PATH"]).read_text()) == {
        "tools": {"exclude": ["web_fetch"]},
        "model": {
            "maxSessionTurns": 9,
            "generationConfig": {"contextWindowSize": 32768, "customHeaders": {"X-Hearth-Affinity": ANY}},
        },
    }
    assert variables["QWEN_CODE_SYSTEM_DEFAULTS_PATH"] == str(tmp_path / "system-defaults.json")
    assert after("--openai-base-url", arguments) == f"{server.url}/v1" and system.read_text() == text


def test_hermes_gets_a_layer_that_holds_only_a_provider_of_ours(launch, server):
    arguments, variables = launch("hermes")
    layer = json.loads((Path(variables["HERMES_MANAGED_DIR"]) / "config.yaml").read_text())
    provider = layer["providers"][after("--provider", arguments)]
    assert list(layer) == ["providers"] and provider["base_url"] == f"{server.url}/v1"
    assert provider["models"][after("--model", arguments)] == {"context_length": 32768}


def test_hermes_is_not_started_without_an_administrators_settings(server, environment, tmp_path):
    (tmp_path / "config.yaml").write_text("approvals: {mode: manual}")
    managed = environment | {"HERMES_MANAGED_DIR": str(tmp_path)}
    assert f"would replace those in {tmp_path}" in refusal("hermes", "--url", server.url, env=managed)


@pytest.mark.parametrize(
    ("own", "variables"),
    [
        (".openclaw/openclaw.json", {}),
        (".openclaw-work/openclaw.json", {"OPENCLAW_PROFILE": "work"}),
        ("state/openclaw.json", {"OPENCLAW_STATE_DIR": "~/state"}),
        ("dotfiles/claw.json", {"OPENCLAW_CONFIG_PATH": "~/dotfiles/claw.json"}),
    ],
)
def test_openclaw_includes_the_users_file_where_there_is_one(launch, server, environment, own, variables):
    def config(given):
        return json.loads(Path(given["OPENCLAW_CONFIG_PATH"]).read_text())

    assert "$include" not in config(launch("openclaw", **variables)[1])
    path = Path(environment["HOME"]).resolve() / own
    path.parent.mkdir()
    path.write_text("{ /* JSON5 */ }")
    _, given = launch("openclaw", OPENCLAW_INCLUDE_ROOTS="/shared", **variables)
    assert config(given)["$include"] == str(path) and given["OPENCLAW_INCLUDE_ROOTS"] == f"{path.parent}:/shared"
    assert config(given)["models"]["providers"]["hearth"]["baseUrl"] == f"{server.url}/v1"
    assert config(given)["agents"]["defaults"]["model"]["primary"] == "hearth/tiny"


def test_openclaw_chats_unless_it_is_given_another_command(launch):
    assert launch("openclaw")[0] == ["chat"]
    assert launch("openclaw", "--", "--session", "jars")[0] == ["chat", "--session", "jars"]
    assert launch("openclaw", "--", "gateway")[0] == ["gateway"]


def test_cline_gets_a_file_of_providers_in_hearths_folder(launch, server, environment):
    path = Path(launch("cline")[1]["CLINE_PROVIDER_SETTINGS_PATH"])
    stored = json.loads(path.read_text())
    settings = stored["providers"][stored["lastUsedProvider"]]["settings"]
    assert path.is_relative_to(Path(environment["XDG_CACHE_HOME"]) / "hearth")
    assert (settings["baseUrl"], settings["model"], settings["contextWindow"]) == (f"{server.url}/v1", "tiny", 32768)


def test_print_shows_the_settings_and_starts_nothing(server, environment):
    done = hearth("launch", "--print", "--url", server.url, "--api-key", "s3cret", env=environment)
    shown = dict(re.split(r"  +", line) for line in done.stdout.splitlines())
    assert (shown["OpenAI base URL"], shown["Anthropic base URL"]) == (f"{server.url}/v1", server.url)
    assert (shown["Model"], shown["Context tokens"], shown["Reply tokens"]) == ("tiny", "32768", "8192")
    assert done.returncode == 0 and "s3cret" not in done.stdout and not Path(environment["XDG_CACHE_HOME"]).exists()
    for arguments in [[], ["pi", "--print"]]:
        assert "either --print or one of claude" in refusal(*arguments, "--url", server.url, env=environment)


@pytest.mark.parametrize(("client", "advice"), [("pi", None), ("qwen", 60000), ("hermes", 64000)])
def test_a_context_that_is_too_small_gets_a_warning(server, environment, client, advice):
    done = hearth("launch", client, "--url", server.url, env=environment)
    assert done.returncode == 7
    assert ("32768" in done.stderr and f"--ctx-size {advice} " in done.stderr) if advice else not done.stderr


def test_a_model_without_tools_gets_a_warning(server, start, environment, tmp_path):
    (tmp_path / "plain.jinja").write_text(PLAIN_TEMPLATE)
    plain = start(model=synthesize(tmp_path / "plain.gguf", "tiny", "--template", tmp_path / "plain.jinja"))
    assert [one.http.get("/v1/models").json()["data"][0]["hearth"]["tools"] for one in (server, plain)] == [True, False]
    for arguments, status in [(["pi"], 7), (["--print"], 0)]:
        done = hearth("launch", *arguments, "--url", plain.url, env=environment)
        assert done.returncode == status and done.stderr.startswith("warning: plain has no tool calls")


def test_props_gives_the_context_as_llama_server_does(start):
    server = start("--ctx-size", "4096", "--api-key", "s3cret")
    assert server.http.get("/props").status_code == 401
    props = server.http.get("/props", headers={"Authorization": "Bearer s3cret"}).json()
    assert (props["default_generation_settings"]["n_ctx"], props["model_alias"]) == (4096, "tiny")


def test_any_usual_spelling_of_the_address_will_do(launch, server):
    for url in [f"{server.url}/", f"{server.url}/v1/", server.url.removeprefix("http://")]:
        assert launch("claude", url=url)[1]["ANTHROPIC_BASE_URL"] == server.url


@pytest.fixture
def deaf_url():
    """A port that is ours, and refuses connections."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unheard.getsockname()[1]}"


def test_a_proxy_is_not_asked_for_loopback(launch, deaf_url):
    _, variables = launch("pi", http_proxy=deaf_url, NO_PROXY="intranet")
    assert variables["NO_PROXY"].split(",")[:2] == ["intranet", "127.0.0.1"] and variables["http_proxy"] == deaf_url


def test_each_failure_is_one_line(server, environment, deaf_url, tmp_path):
    assert f"no server answers at {deaf_url}" in refusal("pi", "--url", deaf_url, env=environment)
    assert "status 404" in refusal("pi", "--url", f"{server.url}/elsewhere", env=environment)
    assert "opencode" in refusal("emacs", env=environment)
    here = ["--url", server.url]
    assert "codex is not on PATH" in refusal("codex", *here, env=environment | {"PATH": str(tmp_path)})
    assert "not a JSON object" in refusal("opencode", *here, env=environment | {"OPENCODE_CONFIG_CONTENT": "{"})
    assert "cannot write" in refusal("pi", *here, env=environment | {"XDG_CACHE_HOME": str(tmp_path / "bin/pi")})


@pytest.mark.parametrize("client", CLIENTS)
def test_a_key_reaches_the_client_but_not_its_arguments(launch, environment, client):
    arguments, variables = launch(client, "--api-key", "s3cret")
    files = [path for path in Path(environment["XDG_CACHE_HOME"]).rglob("*") if path.is_file()]
    holders = [path for path in files if "s3cret" in path.read_text()]
    assert "s3cret" not in " ".join(arguments)
    named = [*arguments, *variables.values()]
    assert all(str(path) in named and path.parent.stat().st_mode & 0o077 == 0 for path in holders)
    assert bool(holders) == (client in ("claude", "pi", "cline"))
    name = {"claude": "ANTHROPIC_AUTH_TOKEN", "opencode": "OPENCODE_CONFIG_CONTENT", "qwen": "OPENAI_API_KEY"}
    if client == "codex":
        name["codex"] = tomllib.loads("\n".join(arguments[1::2]))["model_providers"]["hearth"]["env_key"]
    assert client in ("pi", "cline") or "s3cret" in variables[name.get(client, "HEARTH_API_KEY")]
