"""Runs model_tool as a user with a new home folder would."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

PROGRAM = Path(os.environ.get("HEARTH_BUILD", Path(__file__).parents[2] / "build")).resolve() / "model_tool"

# A child's peak starts from that of the process that spawned it, so a small one has to stand in between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class Tool:
    def __init__(self, home: Path):
        home.mkdir()
        self.home = home
        self.env = {"HOME": str(home), "HF_HUB_OFFLINE": "1"}
        if "LD_LIBRARY_PATH" in os.environ:
            self.env["LD_LIBRARY_PATH"] = os.environ["LD_LIBRARY_PATH"]

    def start(self, *args, stderr=subprocess.PIPE) -> subprocess.Popen:
        command = [PROGRAM, *map(str, args)]
        return subprocess.Popen(command, env=self.env, cwd=self.home, text=True, stdout=subprocess.PIPE, stderr=stderr)

    def attempt(self, *args) -> tuple[int, str]:
        """The exit status and the output. Standard error is left in `self.log`."""
        process = self.start(*args)
        output, self.log = process.communicate()
        return process.returncode, output

    def run(self, *args) -> str:
        status, output = self.attempt(*args)
        assert status == 0, self.log
        return output

    def error(self, *args) -> str:
        """The one line that a failure prints after any log lines."""
        status, _ = self.attempt(*args)
        assert status == 1, self.log
        *logged, message = self.log.splitlines()
        assert all(line[2] == ":" for line in logged), self.log
        return message

    def resolve(self, model) -> list[Path]:
        """The model's files. Its name is left in `self.name`."""
        self.name, *files = self.run("resolve", model).splitlines()
        return [self.home / file for file in files]

    def logits(self, gguf: Path, tokens: list[int]) -> np.ndarray:
        self.run("logits", gguf, "logits", *tokens)
        return np.fromfile(self.home / "logits", np.float32).reshape(len(tokens), -1)

    def tokenize(self, gguf: Path, text: str) -> list[int]:
        (self.home / "text").write_bytes(text.encode())
        return [int(token) for token in self.run("tokenize", gguf, "text").split()]

    def weights(self, gguf: Path) -> dict[str, np.ndarray]:
        """Each tensor as ggml decodes it, flat. Their types are left in `self.types`."""
        names, types, sizes = zip(*map(str.split, self.run("weights", gguf, "weights").splitlines()), strict=True)
        self.types = dict(zip(names, types, strict=True))
        values = np.fromfile(self.home / "weights", np.float32)
        return dict(zip(names, np.split(values, np.cumsum(np.array(sizes, int))[:-1]), strict=True))

    def describe(self, gguf: Path) -> dict[str, str]:
        return dict(entry.split("=", 1) for entry in self.run("describe", gguf).split("\0")[:-1])

    def peak_memory(self, *args) -> int:
        command = [sys.executable, "-c", MEASURE, PROGRAM, *map(str, args)]
        return int(subprocess.check_output(command, env=self.env, cwd=self.home))

    def converted(self) -> list[Path]:
        """Everything in the folder of converted models."""
        return sorted(self.home.glob("**/hearth/models/*"))
