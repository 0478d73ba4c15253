"""Real weights for the tests. A test skips only where the hub cannot be reached or refuses."""

import re
import subprocess

import pytest
from hearth_server import BUILD

HUB_FAULT = re.compile(r"cannot be reached at|\(HTTP (401|403|429|5\d\d)\)|HF_HUB_OFFLINE is set|run again to resume")


def skip_if_the_hub_failed(message):
    """`message` is the resolver's last line, which has one reason for each repository that it tried."""
    reasons = message.replace("; run again", " run again").split("; ")
    if all(HUB_FAULT.search(reason) for reason in reasons):
        pytest.skip(message)


def fetch(model):
    """The path of the model's first file."""
    fetched = subprocess.run([BUILD / "model_tool", "resolve", model], capture_output=True, text=True)
    if fetched.returncode == 1:
        skip_if_the_hub_failed(fetched.stderr.strip().splitlines()[-1])
    assert fetched.returncode == 0, fetched.stderr
    return fetched.stdout.splitlines()[1]
