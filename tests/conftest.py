import os

import loopback
import pytest
from hearth_server import Server, synthesize

# No test reads the configuration of whoever runs it.
os.environ["XDG_CONFIG_HOME"] = os.devnull


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return synthesize(tmp_path_factory.mktemp("model") / "tiny.gguf")


@pytest.fixture(scope="session")
def loopback_only():
    """For tests that run a real agent, which must reach nothing but the test's own servers."""
    assert loopback.is_isolated(), "run under `unshare --map-root-user --net`"
    loopback.bring_up()


@pytest.fixture
def start(tiny, tmp_path):
    """Starts servers that share one cache folder, and stops them after the test."""
    servers = []

    def start_one(*flags, model=tiny, **options):
        servers.append(Server(model, tmp_path, *flags, **options))
        return servers[-1]

    yield start_one
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def server(tiny, tmp_path_factory):
    """One server for the tests of a file that do not mind what it has cached."""
    running = Server(tiny, tmp_path_factory.mktemp("server"))
    yield running
    running.stop()
