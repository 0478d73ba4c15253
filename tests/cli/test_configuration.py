"""The configuration file, as every command reads it, and its sections for single models."""

import json
import os
from types import MappingProxyType

import pytest
from hearth_server import Server, hearth, synthesize

HELLO = [{"role": "user", "content": "Hello"}]


def test_every_command_finds_the_cache_and_the_server_of_the_usual_file(start, tmp_path):
    server = start("--api-key", "secret")
    server.chat(HELLO)
    file = tmp_path / ".config/hearth/config.toml"
    file.parent.mkdir(parents=True)
    file.write_text(
        f'cache-dir = "{server.cache_dir}"\nhost = "0.0.0.0"\nport = {server.port}\napi-key = "secret"\nmax-tokens = 2'
    )
    home = {"env": {"HOME": str(tmp_path)}}
    assert json.loads(hearth("status", "--json", **home).stdout)["total_requests_processed"] == 1
    assert server.url in hearth("launch", "--print", **home).stdout
    assert hearth("chat", input="Hi\n", **home).returncode == 0
    assert (
        server.http.get("/v1/cache/turns", headers={"x-api-key": "secret"}).json()["recent"][-1]["completion_tokens"]
        == 2
    )
    # The key is for the file's own server.
    assert "needs a key" in hearth("status", "--url", server.url, **home).stderr
    server.stop()
    assert "2 conversations" in hearth("cache", "ls", **home).stdout
    assert "2 conversations" in hearth("cache", "ls", "--config", file).stdout
    assert "2 conversations" in hearth("cache", "ls", env=os.environ | {"HEARTH_CONFIG": str(file)}).stdout
    assert "there is no cache" in hearth("cache", "ls", "--cache-dir", tmp_path / "other", **home).stdout


def test_a_servers_file_never_turns_a_local_command_on_the_bucket(tmp_path):
    file = tmp_path / "hearth.toml"
    file.write_text(f'cache-dir = "{tmp_path}"\nshared-cache = "s3://team/hearth"\n')
    done = hearth(
        "cache", "clear", "--config", file, env={"HOME": str(tmp_path), "AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
    )
    assert done.stdout == f"there is no cache in {tmp_path}\n"


class Unflagged(Server):
    DEFAULTS = MappingProxyType({flag: value for flag, value in Server.DEFAULTS.items() if flag != "--ctx-size"})


def test_a_section_beats_the_rest_of_the_file_and_gives_way_to_the_command_line(tiny, tmp_path, request):
    other = synthesize(tmp_path / "other-3.5.gguf", "tiny-attention")
    (tmp_path / "t.jinja").write_text("{% for m in messages %}<|im_start|>OWN {{ m.content }}<|im_end|>{% endfor %}")
    lines = [
        f'models = ["{tiny}", "{other}"]',
        "ctx-size = 2048",
        "max-tokens = 2",
        "[model.other-3.5]",
        'ctx-size = "1k"',
    ]
    lines += [
        "max-tokens = 5",
        "default-temperature = 0",
        f'chat-template = "{tmp_path}/t.jinja"',
        "n-cpu-moe = 0",
        "threads = 1",
    ]
    (tmp_path / "hearth.toml").write_text("\ufeff" + "\r\n".join(lines))
    server = Unflagged(None, tmp_path, "--config", tmp_path / "hearth.toml")
    request.addfinalizer(server.stop)

    def seen(name):
        body = {"model": name, "messages": HELLO, "logit_bias": dict.fromkeys(range(65, 91), 100)}
        answers = [server.http.post("/v1/chat/completions", json=body).json() for _ in range(8)]
        return (
            server.http.get(f"/v1/models/{name}").json()["max_model_len"],
            answers[0]["usage"]["completion_tokens"],
            len({str(answer["choices"]) for answer in answers}) == 1,
            "OWN" in server.http.post("/apply-template", json=body).json()["prompt"],
        )

    assert (seen("tiny"), seen("other-3.5")) == ((2048, 2, False, False), (1024, 5, True, True))
    server.flags += ["--ctx-size", "512"]
    server.restart()
    assert seen("other-3.5") == (512, 5, True, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[model.a]\nctx-sise = 1", "[model.a]: there is no flag --ctx-sise; did you mean --ctx-size?"),
        ('[model."a.b"]\nctx-size = x', "[model.a.b]: ctx-size: 'x'"),
        ("[model.a]\ncache-size = 1", "--cache-size"),
        ("[model.a]\nkernels = ggml", "is for all the models"),
        ("[model]\nctx-size = 99", "[model.qwen3.5-9b]"),
        ("port = 1".encode("utf-16").decode("latin-1"), "UTF-16"),
    ],
)
def test_a_bad_section_is_named(tmp_path, text, words):
    (tmp_path / "hearth.toml").write_text(text, encoding="latin-1")
    done = hearth("serve", "absent.gguf", "--config", tmp_path / "hearth.toml")
    assert done.returncode == 2 and words in done.stderr
