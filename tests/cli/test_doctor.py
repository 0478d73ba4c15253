import os
import re
import resource
import signal
import subprocess

import pytest
from hearth_server import BUILD, hearth, prose, wait_for

CHECKS = ["model", "memory", "device", "settings", "disk", "restore", "follow-up", "restart", "growth"]
NEED_REAL_WEIGHTS = ["answer", "tools", "note"]
SMALL = ["--gpu-layers", "0", "--ctx-size", "4096", "--cache-min-free", "0"]
# AddressSanitizer holds on to freed memory, which would look like a leak.
ENVIRONMENT = os.environ | {"ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0"}


def findings(done):
    """Each check's verdict, and its lines."""
    rows = re.findall(r"^(ok|warning|FAILED|skipped) +(the rest|\S+) +(.*)(\n +.*)?", done.stdout, re.MULTILINE)
    failed = [check for verdict, check, *_ in rows if verdict == "FAILED"]
    assert done.returncode == (1 if failed else 0) and all(check in done.stderr for check in failed), done
    assert all(advice for verdict, _, _, advice in rows if verdict in ("FAILED", "warning")), done.stdout
    return {row[1]: row[0] for row in rows}, {row[1]: row[2] + row[3] for row in rows}


@pytest.fixture
def doctor(tiny, tmp_path):
    def examine(*flags, model=tiny, **options):
        done = hearth("doctor", model, *SMALL, "--cache-dir", tmp_path / "cache", *flags, env=ENVIRONMENT, **options)
        assert not list(tmp_path.rglob("hearth-doctor*"))
        return findings(done)

    return examine


def failures(verdicts):
    return [check for check, verdict in verdicts.items() if verdict == "FAILED"]


def test_a_sound_stack_passes_with_serves_flags_and_leaves_nothing(doctor, tmp_path):
    verdicts, said = doctor("--port", "8095", "--text-only", "--kv-cache-dtype", "int8")
    assert list(verdicts) == CHECKS + NEED_REAL_WEIGHTS and not failures(verdicts), said
    assert [check for check, verdict in verdicts.items() if verdict == "skipped"] == NEED_REAL_WEIGHTS
    assert "Hearth's" in said["device"] and "through the disk" in said["restore"] and "(disk)" in said["restart"]
    assert float(said["restore"].split()[-1]) > 0.1
    assert not list(tmp_path.iterdir())


def test_a_running_servers_cache_stays_as_it_was(doctor, start):
    server = start()
    server.chat([{"role": "user", "content": prose(1, 100)}])
    server.restart()

    def files():
        return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in server.store.iterdir()}

    before = files()
    verdicts, said = doctor("--kernels", "ggml")
    assert not failures(verdicts) and verdicts["restart"] == "ok" and "ggml's" in said["device"]
    assert files() == before and any(path.suffix == ".snapshot" for path in before)


def test_a_missing_or_cut_model_fails(doctor, tiny, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(tiny.read_bytes()[:-1000])
    for name in ["cut.gguf", "absent.gguf"]:
        verdicts, said = doctor(model=tmp_path / name)
        assert verdicts == {"model": "FAILED", "the rest": "skipped"} and name in said["model"]


def test_a_model_that_ignores_its_state_fails_the_control(doctor, tiny, tmp_path):
    # With all but the first weights zeroed, any state gives the same logits.
    weights = tiny.read_bytes()
    header = 256 << 10
    (tmp_path / "blank.gguf").write_bytes(weights[:header] + bytes(len(weights) - header))
    verdicts, said = doctor(model=tmp_path / "blank.gguf")
    assert failures(verdicts) == ["restore"] and "proves nothing" in said["restore"]


@pytest.mark.parametrize(
    ("flags", "check", "words"),
    [
        ("--cache-ram 1000T", "memory", "do not fit"),
        ("--cache-ram 1K", "memory", "at least"),
        ("--cache-min-free 1000T", "disk", "lower --cache-min-free"),
        ("--disable-prefix-cache", "follow-up", "--reuse off"),
        ("--ctx-size 64", "follow-up", "--ctx-size"),
    ],
)
def test_a_bad_setting_fails_its_own_check_alone(doctor, flags, check, words):
    verdicts, said = doctor(*flags.split())
    assert failures(verdicts) == [check] and words in said[check], said


def test_a_disk_that_cannot_be_written_fails(doctor, tmp_path):
    verdicts, said = doctor(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)))
    assert failures(verdicts) == ["disk"] and "too large" in said["disk"]
    assert verdicts["restart"] == "skipped" and "memory only" in said["restore"]
    (tmp_path / "cache").touch()
    assert "Not a directory" in doctor()[1]["disk"]


def test_no_disk_is_a_warning(doctor):
    verdicts, _ = doctor("--cache-size", "0")
    assert (verdicts["disk"], verdicts["follow-up"], verdicts["restart"]) == ("warning", "ok", "skipped")


def test_an_interrupt_leaves_nothing(tiny, tmp_path):
    with subprocess.Popen([BUILD / "hearth", "doctor", tiny, *SMALL, "--cache-dir", tmp_path]) as process:
        wait_for(lambda: list(tmp_path.iterdir()))
        process.send_signal(signal.SIGINT)
    assert process.returncode == 128 + signal.SIGINT and not list(tmp_path.iterdir())
