"""CMake's way to a header-only library that is not installed, with a folder in place of the network."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hearth_server import BUILD

MODULE = Path(__file__).parents[2] / "packaging/cmake/header_only.cmake"
CACHE = dict(re.findall(r"^([\w-]+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
PROJECT = f"""
cmake_minimum_required(VERSION 3.25)
project(user NONE)
add_library(tl::expected INTERFACE IMPORTED)
add_library(indicators::indicators INTERFACE IMPORTED)
include({MODULE})
get_target_property(folder httplib::httplib INTERFACE_INCLUDE_DIRECTORIES)
file(SIZE ${{folder}}/httplib.h size)
"""


@pytest.fixture
def source(tmp_path):
    """Where the pinned cpp-httplib is looked for."""
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    path = tmp_path / "source" / re.search(r"FROM (\S+/httplib.h)", MODULE.read_text())[1]
    path.parent.mkdir(parents=True)
    return path


def configure(folder):
    missing = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ["httplib", "tl-expected", "indicators"]]
    command = [CACHE["CMAKE_COMMAND"], "-S", folder, "-B", folder / "build", *missing]
    done = subprocess.run([*command, f"-DHEARTH_HEADER_SOURCE=file://{folder}/source"], capture_output=True, text=True)
    return done.returncode, " ".join(done.stderr.split())


def test_an_absent_or_altered_header_is_refused(source, tmp_path):
    status, said = configure(tmp_path)
    assert status != 0 and "Install httplib, or put that file at" in said
    source.write_text("#error not the pinned file\n")
    status, said = configure(tmp_path)
    assert status != 0 and "its SHA-256 is" in said and not list((tmp_path / "build/headers").rglob("*.h*"))


def test_the_pinned_header_is_fetched_once(source, tmp_path):
    version = re.search(r"# (\S+)\nhearth_header_only\(httplib", MODULE.read_text())[1]
    copies = [BUILD / "headers/httplib/httplib.h", Path(CACHE["httplib_DIR"], "../../../include/httplib.h")]
    copies = [path for path in copies if path.exists() and f'CPPHTTPLIB_VERSION "{version}"' in path.read_text()]
    if not copies:
        pytest.skip(f"this build has no copy of cpp-httplib {version}")
    shutil.copy(copies[0], source)
    assert configure(tmp_path)[0] == 0
    source.unlink()
    assert configure(tmp_path)[0] == 0
