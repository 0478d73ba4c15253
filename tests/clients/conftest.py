import os
from importlib.util import find_spec
from pathlib import Path

import pytest
import qwen_vocabulary
from hearth_server import Server, synthesize

from .agents import AGENTS
from .desk import Desk
from .proxy import Proxy

# HEARTH_CLIENTS is a PATH with the clients, node and tmux on it. `make test-clients` sets it.
collect_ignore_glob = [] if "HEARTH_CLIENTS" in os.environ else ["test_real_*.py"]


@pytest.fixture(scope="session")
def template():
    return Path(find_spec("trl").origin).parent / "chat_templates/qwen3_5_think.jinja"


@pytest.fixture(scope="session")
def thinker(template, tmp_path_factory):
    """Random weights under Qwen3.5's real vocabulary and template."""
    folder = qwen_vocabulary.write_tokenizer(tmp_path_factory.mktemp("thinker"))
    return synthesize(folder / "tiny.gguf", "tiny-narrow", "--tokenizer", folder, "--template", template)


@pytest.fixture
def seat(loopback_only, thinker, tmp_path_factory):
    """Gives a client a desk, with a server of its own."""
    desks = []

    def seat_one(name, *flags, model=thinker, program="hearth_scripted"):
        folder = tmp_path_factory.mktemp(name)
        scripts = folder / "scripts"
        scripts.mkdir()
        environment = os.environ | {"HEARTH_SCRIPTS": str(scripts)}
        flags = ("--ctx-size", "131072", "--threads", "1", *flags)
        server = Server(model, folder, *flags, program=program, env=environment)
        desks.append(Desk(AGENTS[name], Proxy(server, scripts), folder))
        return desks[-1]

    yield seat_one
    for desk in desks:
        desk.close()
        desk.proxy.close()
        desk.proxy.server.process.kill()
        desk.proxy.server.process.wait()
