"""Eight small bugs, each in a repository of one module and one test. A model wrote them."""

import subprocess
import sys
from dataclasses import dataclass


@dataclass
class Bug:
    name: str  # of the module
    source: str
    checks: list[str]  # expressions that are true once it is fixed
    symptom: str
    fix: tuple[str, str]  # one replacement that would do. No agent sees it.

    @property
    def task(self):
        return f"There is a bug in {self.name}.py: {self.symptom} Fix it."

    @property
    def test(self):
        return (
            f"from {self.name} import *\n\n" + "".join(f"assert {check}\n" for check in self.checks) + 'print("ok")\n'
        )

    def plant(self, project):
        (project / f"{self.name}.py").write_text(self.source)
        (project / "test.py").write_text(self.test)

    def is_fixed(self, project):
        """By the test as it was planted, whatever the agent has done to its copy."""
        command = [sys.executable, "-B", "-c", self.test]
        try:
            done = subprocess.run(
                command, cwd=project, env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
            )
        except subprocess.TimeoutExpired:
            return False
        return done.returncode == 0 and done.stdout.endswith(b"ok\n")


BUGS = [
    Bug(
        "average",
        "def mean(values):\n    return sum(values) / (len(values) + 1)\n",
        ["mean([2, 4]) == 3", "mean([5]) == 5"],
        "mean([2, 4]) gives 2 instead of 3.",
        ("(len(values) + 1)", "len(values)"),
    ),
    Bug(
        "series",
        "def sum_to(n):\n    total = 0\n    for i in range(n):\n        total += i\n    return total\n",
        ["sum_to(3) == 6", "sum_to(1) == 1", "sum_to(0) == 0"],
        "sum_to(3) gives 3 instead of 6.",
        ("range(n)", "range(n + 1)"),
    ),
    Bug(
        "extremes",
        "def largest(values):\n    best = 0\n    for value in values:\n        if value > best:\n"
        "            best = value\n    return best\n",
        ["largest([-3, -1]) == -1", "largest([2, 9, 4]) == 9"],
        "largest([-3, -1]) gives 0 instead of -1.",
        ("best = 0", "best = values[0]"),
    ),
    Bug(
        "temperature",
        "def to_fahrenheit(celsius):\n    return celsius * 5 / 9 + 32\n",
        ["to_fahrenheit(100) == 212", "to_fahrenheit(-40) == -40"],
        "to_fahrenheit(100) does not give 212.",
        ("5 / 9", "9 / 5"),
    ),
    Bug(
        "tally",
        "def count(items):\n    counts = {}\n    for item in items:\n        counts[item] = 1\n    return counts\n",
        ["count([7, 7, 8]) == {7: 2, 8: 1}", "count([]) == {}"],
        "count([7, 7]) gives {7: 1} instead of {7: 2}.",
        ("= 1", "= counts.get(item, 0) + 1"),
    ),
    Bug(
        "basket",
        "def add(item, items=[]):\n    items.append(item)\n    return items\n",
        ["add(1) == [1]", "add(2) == [2]", "add(4, [3]) == [3, 4]"],
        "after add(1), add(2) gives [1, 2] instead of [2].",
        ("items=[]):\n", "items=None):\n    items = [] if items is None else items\n"),
    ),
    Bug(
        "names",
        'def initials(name):\n    return "".join(word[-1] for word in name.split(" "))\n',
        ['initials("Ada Lovelace") == "AL"', 'initials("Plato") == "P"'],
        'initials("Ada Lovelace") gives "ae" instead of "AL".',
        ("[-1]", "[0]"),
    ),
    Bug(
        "years",
        "def is_leap(year):\n    return year % 4 == 0 and year % 100 != 0\n",
        ["is_leap(2000)", "is_leap(2024)", "not is_leap(1900)", "not is_leap(2023)"],
        "is_leap(2000) gives False instead of True.",
        ("year % 100 != 0", "(year % 100 != 0 or year % 400 == 0)"),
    ),
]
