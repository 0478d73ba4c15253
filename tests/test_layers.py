"""Includes point one way: no two folders of src/ reach each other, and each module names those that it uses."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"


def folders_included():
    included = defaultdict(set)
    for file in [*SOURCE.rglob("*.h"), *SOURCE.rglob("*.cpp")]:
        folder = file.parent.relative_to(SOURCE)
        included[folder] |= {Path(name) for name in re.findall(r'#include "(.+)/', file.read_text())} - {folder}
    return included


def test_no_folder_is_part_of_a_circle():
    order = list(graphlib.TopologicalSorter(folders_included()).static_order())
    assert (order[0], order[-1]) == (Path("base"), Path("cli"))


def test_a_module_includes_only_what_it_says_that_it_uses():
    for folder, included in folders_included().items():
        module = folder.parts[0]
        named = set(re.findall(r"hearth_(\w+)", (SOURCE / module / "CMakeLists.txt").read_text()))
        assert {other.parts[0] for other in included} - {module} <= named, folder


def test_the_modules_know_nothing_of_what_is_not_their_job():
    included = folders_included()
    for module, foreign in {"chat": {"cache"}, "explain": {"scheduler"}, "scheduler": {"service", "io"}}.items():
        used = {other.parts[0] for folder in included if folder.parts[0] == module for other in included[folder]}
        assert used and not used & foreign, module
    assert not re.search(
        r'#include "(?!base/people\.h|scheduler/(job_state|schedule)\.h)', (SOURCE / "scheduler/schedule.h").read_text()
    )
