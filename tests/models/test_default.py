"""`hearth serve` and `hearth doctor` without a model's name."""

import pytest
from hearth_server import Server

from .test_commands import hearth

QWEN = ["unsloth/Qwen3.5-0.8B-GGUF", "Qwen/Qwen3.5-0.8B"]
NEXT = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def repos(hub, tiny):
    hub.repos = {repo: {"M-Q4_K_M.gguf": tiny.read_bytes()} for repo in [*QWEN, NEXT]}


def served(tool):
    """The name of the model that answers. The server's log is left in `tool.log`."""
    server = Server(None, tool.home, "--ctx-size", "4096", env=tool.env)
    try:
        assert server.chat([{"role": "user", "content": "Hello"}]).choices[0].message.content
        return server.openai.models.list().data[0].id
    finally:
        server.stop()
        tool.log = server.log


def test_the_default_comes_from_the_hub_and_then_from_the_disk(tool, hub):
    assert served(tool) == "qwen3.5-0.8b" and "takes its place" not in tool.log
    hub.requests.clear()
    assert served(tool) == "qwen3.5-0.8b" and hub.requests == []


def test_a_refused_default_gives_way_to_the_next_until_it_can_be_had(tool, hub):
    hub.gated = set(QWEN)
    assert served(tool) == "smollm2-135m"
    assert "HTTP 403" in tool.log and "qwen3.5-0.8b, cannot be had, so smollm2-135m takes its place" in tool.log
    tool.env["HF_HUB_OFFLINE"] = "1"
    assert served(tool) == "smollm2-135m"
    tool.env["HF_HUB_OFFLINE"], hub.gated = "0", set()
    assert served(tool) == "qwen3.5-0.8b"


def test_doctor_examines_the_same_model(tool, hub):
    hub.gated = set(QWEN)
    done = hearth(tool, "doctor", "--gpu-layers", "0", "--ctx-size", "4096", "--cache-size", "0")
    assert "smollm2-135m: " in done.stdout and "takes its place" in done.stderr, done


@pytest.mark.parametrize("name", ["qwen3.5-0.8b", ""])
def test_a_named_model_is_never_replaced(tool, hub, name):
    hub.gated = set(QWEN)
    done = hearth(tool, "serve", name, "--port", "0")
    assert done.returncode == 1 and "smollm2-135m takes" not in done.stderr
    assert not any(NEXT in request.path for request in hub.requests)


def test_a_download_that_breaks_is_to_be_resumed_and_not_replaced(tool, hub):
    hub.break_at = 100_000
    done = hearth(tool, "serve", "--port", "0")
    assert done.returncode == 1 and "run again to resume" in done.stderr
    assert not any(NEXT in request.path for request in hub.requests)


def test_with_no_default_to_be_had_the_user_is_told_to_name_one(tool, hub):
    hub.gated = {*QWEN, NEXT}
    done = hearth(tool, "serve", "--port", "0")
    assert done.returncode == 1 and "No default model can be had, so name one" in done.stderr
