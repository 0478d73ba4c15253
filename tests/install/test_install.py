"""Installs the build into a new home folder, and runs it there as the service files would."""

import configparser
import plistlib
import re
import shlex
import subprocess
from pathlib import Path

import httpx
import pytest
from attachments import file_part, user
from hearth_server import BUILD, wait_for

ROOT = Path(__file__).parents[2]
CMAKE = re.search(r"^CMAKE_COMMAND:INTERNAL=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def launchd(home):
    agent = plistlib.loads((home / ".local/share/hearth/launchd/local.hearth.plist").read_bytes())
    return agent["ProgramArguments"]


def systemd(home):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(home / ".local/share/hearth/systemd/hearth.service")
    return ["/bin/sh", "-c", "exec " + unit["Service"]["ExecStart"].replace("%h", shlex.quote(str(home)))]


@pytest.mark.parametrize("service", [launchd, systemd])
def test_the_installed_program_serves_from_an_empty_environment(service, tiny, tmp_path):
    home = tmp_path / "a home"
    log = home / "Library/Logs/hearth.log"
    log.parent.mkdir(parents=True)
    subprocess.run([CMAKE, "--install", BUILD, "--prefix", home / ".local"], check=True)

    model = f"{shlex.quote(str(tiny))} --port 0 --ctx-size 4096 --cache-min-free 0"
    command = [word.replace("qwen3.5-122b", model) for word in service(home)]
    with log.open("a") as errors:
        server = subprocess.Popen(command, env={"HOME": str(home)}, cwd=home, stderr=errors)

    def address():
        assert server.poll() is None, log.read_text()
        return re.search(r"serving .* at (\S+)\n", log.read_text())

    try:
        with httpx.Client(base_url=wait_for(address)[1], timeout=300, trust_env=False) as http:
            body = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 3, "temperature": 0}
            assert http.post("/v1/chat/completions", json=body).json()["usage"]["completion_tokens"] > 0
            # Only hearth-media, which must have been installed too, reads a file.
            body["messages"] = [user(file_part("chat", b"Hello"))]
            assert http.post("/v1/chat/completions", json=body).json()["hearth"]["omitted"] == []
            assert http.get("/").content == (ROOT / "src/api/page/index.html").read_bytes()
    finally:
        server.terminate()
    assert server.wait(60) == 0
    assert list(home.rglob("hearth-store/*.snapshot"))
    for file in (
        "man/man1/hearth.1",
        "bash-completion/completions/hearth",
        "zsh/site-functions/_hearth",
        "fish/vendor_completions.d/hearth.fish",
    ):
        assert "lora" in (home / ".local/share" / file).read_text()


def test_the_recipe_has_the_libraries_of_the_build_environment():
    def listed(path):
        return set(re.findall(r"^ +(?:-|then:) (.*?)(?:  #.*)?$", (ROOT / path).read_text(), re.MULTILINE))

    not_for_the_package = {"conda-forge", "nodefaults", "cxx-compiler", "gtest", "rapidcheck", "nodejs >=22"}
    assert listed("environment.yml") - listed("packaging/conda/recipe.yaml") == not_for_the_package


def test_npms_own_error_is_shown(tmp_path):
    (tmp_path / "npm").write_text("#!/bin/sh\necho 'npm error the registry is down' >&2; exit 1")
    (tmp_path / "npm").chmod(0o755)
    command = [CMAKE, "-P", ROOT / "packaging/cmake/marked.cmake"]
    done = subprocess.run(command, env={"PATH": str(tmp_path)}, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0 and "the registry is down" in done.stderr
