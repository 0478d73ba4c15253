"""qMLX's flags and variables, through a running server."""

import os
import re
import subprocess

import httpx
import pytest
from hearth_server import BUILD, hearth, prose, wait_for

README = """serve mlx-community/Qwen3.5-122B-A10B-4bit --text-only --host 0.0.0.0 --port 8095
  --max-num-seqs 1 --enable-prefix-cache --kv-disk-checkpoint-interval 256
  --default-temperature 0.6 --default-top-p 0.95 --default-top-k 20 --default-repetition-penalty 1.05"""
NEEDLESS = """--continuous-batching --enable-auto-tool-choice --tool-call-parser qwen3_xml
  --reasoning-parser qwen3"""


@pytest.fixture
def serve(tmp_path):
    """Runs a command as it is typed. Variables keep the server small, and on a port and in a folder of its own."""
    running = []

    def serve_one(*words, **variables):
        ours = {"PORT": "0", "CACHE_DIR": tmp_path, "CACHE_MIN_FREE": "0", "GPU_LAYERS": "0", "CTX_SIZE": "4096"}
        environment = os.environ | {f"HEARTH_{name}": value for name, value in ours.items()} | variables
        log = tmp_path / f"{len(running)}.log"
        with log.open("w") as errors:
            running.append(subprocess.Popen([BUILD / "hearth", *words], stderr=errors, env=environment))

        def address():
            assert running[-1].poll() is None, log.read_text()
            return re.search(r"serving .* at (\S+)\n", log.read_text())

        client = httpx.Client(base_url=wait_for(address)[1], timeout=120, trust_env=False)
        client.log = log.read_text()
        return client

    yield serve_one
    for process in running:
        process.terminate()
        assert process.wait(60) == 0


def ask(client, key="none", **fields):
    body = {"messages": [{"role": "user", "content": prose(1, 200)}], "max_tokens": 4} | fields
    return client.post("/v1/chat/completions", json=body, headers={"Authorization": f"Bearer {key}"})


def reuses(client):
    return [ask(client).json()["usage"]["prompt_tokens_details"]["cached_tokens"] for _ in range(2)][1] > 0


def budget(client, tier):
    return client.get("/v1/cache/stats").json()[tier]["budget"]


def test_the_readmes_command_serves(serve, tiny):
    changed = {"mlx-community/Qwen3.5-122B-A10B-4bit": tiny, "0.0.0.0": "127.0.0.1", "8095": "0"}
    client = serve(*(changed.get(word, word) for word in README.split()))
    assert reuses(client) and budget(client, "disk") == 100 << 30
    assert "has no meaning here" not in client.log


def test_what_has_no_meaning_says_so_once(serve, tiny):
    client = serve(
        "serve", tiny, *NEEDLESS.split(), "--continuous-batching", "--no-mllm", QMLX_KV_CHECKPOINT_LOW_WATER="0.8"
    )
    expected = [*re.findall(r"--\S+", NEEDLESS), "QMLX_KV_CHECKPOINT_LOW_WATER"]
    assert re.findall(r"(\S+) has no meaning here", client.log) == expected


def test_the_other_listed_flags_are_taken_in_qmlxs_forms(serve, tiny):
    flags = """--log-level INFO --timeout 1800.0 --max-request-bytes 8388608 --rate-limit 0 --max-num-seqs 2
      --cors-origins http://a.test http://b.test --max-concurrent-requests 256 --prefill-step-size 2048
      --enable-disk-kv-restore --cache-memory-mb 64 --kv-cache-dtype bf16 --served-model-name named --no-thinking
      --max-tokens 3 --default-min-p 0.05 --default-presence-penalty -0.5 --default-frequency-penalty 0.1"""
    draft = '{"method": "suffix", "num_speculative_tokens": 8, "min_confidence": 0.3}'
    client = serve("serve", tiny, *flags.split(), "--speculative-config", draft)
    assert budget(client, "ram") == 64 << 20 and client.log.count("has no meaning here") == 1
    reply = ask(client, max_tokens=None, seed=1).json()
    assert reply["model"] == "named" and reply["usage"]["completion_tokens"] == 3
    assert "reasoning_content" not in reply["choices"][0]["message"]
    allowed = client.get("/v1/models", headers={"Origin": "http://b.test"}).headers["Access-Control-Allow-Origin"]
    assert allowed == "http://b.test"


@pytest.mark.parametrize("flags", ["--kv-disk-checkpoint-interval 0", "--disable-disk-kv-restore"])
def test_the_disk_can_be_turned_off_whatever_the_variables_say(serve, tiny, flags):
    client = serve("serve", tiny, *flags.split(), QMLX_KV_CHECKPOINT_MAX_BYTES="999999999", HEARTH_CACHE_SIZE="1G")
    assert budget(client, "disk") == 0 and reuses(client)


def test_the_prefix_cache_can_be_turned_off(serve, tiny):
    assert not reuses(serve("serve", tiny, "--enable-prefix-cache", "--disable-prefix-cache"))


def test_the_size_variable_comes_last_and_its_zero_is_no_cap(serve, tiny):
    assert budget(serve("serve", tiny, QMLX_KV_CHECKPOINT_MAX_BYTES="214748364800"), "disk") == 200 << 30
    assert budget(serve("serve", tiny, QMLX_KV_CHECKPOINT_MAX_BYTES="0"), "disk") > 1 << 50
    assert budget(serve("serve", tiny, QMLX_KV_CHECKPOINT_MAX_BYTES="0", HEARTH_CACHE_SIZE="1G"), "disk") == 1 << 30


def test_the_key_variable_guards_the_server_and_reaches_hearths_clients(serve, tiny):
    client = serve("serve", tiny, QMLX_API_KEY="s3cret")
    assert (ask(client).status_code, ask(client, "s3cret").status_code) == (401, 200) and "s3cret" not in client.log
    command = ["bench", "agent", "--repeat", "9", "--reply-tokens", "1", "--url", str(client.base_url)]
    assert "needs a key; give --api-key" in hearth(*command).stderr
    assert hearth(*command, env=os.environ | {"QMLX_API_KEY": "s3cret"}).returncode == 0


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("mtp", "a JSON object"),
        ('{"method": "dflash"}', "'dflash' is not one of mtp"),
        ('{"method": "mtp", "num_speculative_tokens": 0}', "num_speculative_tokens '0'"),
    ],
)
def test_a_bad_speculative_config_names_its_fault(config, said):
    done = hearth("serve", "model", "--speculative-config", config)
    assert done.returncode == 2 and "--speculative-config: " in done.stderr and said in done.stderr


def test_the_prefills_step_is_not_clamped(serve, tiny):
    assert "batches of 512" in serve("serve", tiny).log
    assert "batches of 2048" in serve("serve", tiny, "--prefill-step-size", "2048").log


def test_the_journals_size_follows_the_disk_and_not_the_memory_flag(serve, tiny):
    client = serve("serve", tiny, "--cache-memory-mb", "2", "--cache-size", "512M")
    assert reuses(client) and budget(client, "ram") == 2 << 20 and budget(client, "journal") == 32 << 20
    assert client.get("/v1/cache/stats").json()["journal"]["bytes"] > 0
