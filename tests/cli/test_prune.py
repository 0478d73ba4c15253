"""`hearth cache prune` beside the limits of the server that filled the folder."""

import pytest
from hearth_server import hearth, prose


@pytest.mark.parametrize("size", ["64M", "unlimited"])
def test_the_servers_own_size_removes_nothing(start, size):
    server = start("--cache-size", size, "--cache-ram", "2M")
    for topic in range(3):
        server.chat([{"role": "user", "content": prose(topic, 200)}])
    server.stop()
    files = sorted(server.store.iterdir())
    assert {".journal", ".segment", ".snapshot"} <= {file.suffix for file in files}
    assert hearth("cache", "prune", "--cache-size", size, "--cache-dir", server.cache_dir).returncode == 0
    assert sorted(server.store.iterdir()) == files
