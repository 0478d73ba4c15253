"""`hearth doctor --json`, which people paste in public."""

import json
import shutil

import pytest
from hearth_server import hearth

from ..models.mock_hub import MockHub
from .test_doctor import CHECKS, ENVIRONMENT, NEED_REAL_WEIGHTS, SMALL


@pytest.fixture
def home(tmp_path):
    """Reached through a link, as on systems that keep /home elsewhere."""
    (tmp_path / "disk-of-ada").mkdir()
    (tmp_path / "ada").symlink_to("disk-of-ada")
    return tmp_path / "ada"


@pytest.fixture
def report(home):
    def examine(model, *flags, **variables):
        environment = {"HOME": str(home), "ASAN_OPTIONS": ENVIRONMENT["ASAN_OPTIONS"]} | variables
        done = hearth("doctor", model, "--json", *SMALL, *flags, env=environment)
        document = json.loads(done.stdout)
        assert done.returncode == (0 if document["passed"] else 1)
        assert str(home.parent) not in done.stdout and "s3cret" not in done.stdout
        checks = {check["name"]: check for check in document["checks"]}
        assert [name for name in checks if name != "shared"] == CHECKS + NEED_REAL_WEIGHTS
        return document | {"checks": checks}

    return examine


def test_it_has_the_checks_the_versions_the_device_and_the_rates(report, tiny, home):
    document = report(shutil.copy(tiny, home), "--api-key", "s3cret")
    assert document["passed"] and document["checks"]["restart"]["verdict"] == "ok"
    versions = document["versions"]
    assert hearth("--version").stdout == "hearth {hearth}\nlibllama build {libllama}, with ggml {ggml}\n".format(
        **versions
    )
    assert document["model"]["name"] == "tiny" and 0 < document["model"]["weight_bytes"] <= tiny.stat().st_size
    device = document["device"]
    assert device["cores"] > 0 and device["memory_bytes"] > 0 and "Hearth's" in device["backend"]
    tokens, moved = document["rates"]["tokens_per_second"], document["rates"]["bytes_per_second"]
    assert tokens.pop("first_prefill") > 0 and all(min(table.values()) > 0 for table in tokens.values())
    assert min(moved["disk"].values()) > 0 and moved["shared"] is None


@pytest.mark.parametrize("resolved", [False, True])
def test_a_failure_still_lists_every_check_and_hides_the_home_folder(report, tiny, home, resolved):
    (home / "cut.gguf").write_bytes(tiny.read_bytes()[:-1000])
    document = report((home.resolve() if resolved else home) / "cut.gguf")
    model, *rest = document["checks"].values()
    assert model["verdict"] == "failed" and "~/cut.gguf" in model["detail"] and model["advice"]
    assert {check["verdict"] for check in rest} == {"skipped"} and document["rates"]["bytes_per_second"]["disk"] is None


def test_a_disks_error_hides_the_home_folder(report, tiny, home):
    (home / "file").touch()
    assert "cannot write to ~" in report(tiny, "--cache-dir", home / "file")["checks"]["disk"]["detail"]


def test_no_key_shows_wherever_an_error_quotes_it(report, home, request):
    hub = MockHub()
    request.addfinalizer(hub.close)
    endpoint = hub.url.replace("://", "://ada:s3cret-password@")
    assert report("a/b", HF_ENDPOINT=endpoint)["checks"]["model"]["verdict"] == "failed"

    # Keys that a slip has put where the model's name belongs.
    (home / "people").write_text("bo s3cret-of-the-member-bo\n")
    flags = ["--api-key", "s3cret-owner", "--api-keys", home / "people", "--shared-cache", "s3://team/a"]
    keys = {"HF_TOKEN": "s3cret-hub", "AWS_ACCESS_KEY_ID": "s3cret-id", "AWS_SECRET_ACCESS_KEY": "s3cret-aws"}
    name = "+".join(["s3cret-owner", "s3cret-of-the-member-bo", *keys.values()])
    checks = report(name, *flags, **keys, AWS_ENDPOINT_URL=hub.url, HF_ENDPOINT=hub.url)["checks"]
    assert "***+***+***+***+***" in checks["model"]["detail"] and checks["shared"]["verdict"] == "skipped"
