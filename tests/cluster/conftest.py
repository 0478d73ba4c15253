import itertools

import pytest
from hearth_server import ScriptedServer, Server
from object_stores import BUCKET, Faulty, Rclone


@pytest.fixture
def s3(tmp_path):
    store = Rclone(tmp_path / "s3")
    yield store
    store.stop()


@pytest.fixture
def faulty():
    store = Faulty()
    yield store
    store.stop()


@pytest.fixture
def replica(tiny, tmp_path, s3, faulty):
    """Starts servers, each with an empty disk of its own. They stop before the stores do."""
    servers, numbers = [], itertools.count()

    def start(store, *flags, scripted=False):
        folder = tmp_path / f"replica-{next(numbers)}"
        folder.mkdir()
        flags = (*(("--shared-cache", BUCKET) if store else ()), "--threads", "1", *flags)
        servers.append(
            (ScriptedServer if scripted else Server)(tiny, folder, *flags, **({"env": store.env} if store else {}))
        )
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
