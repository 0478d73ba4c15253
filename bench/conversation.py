#!/usr/bin/env python3
"""Times a prompt cold and then from the cache, and one long conversation, and draws both as a chart."""

import argparse
import json
import random
import subprocess
from pathlib import Path
from typing import Any

from matplotlib import pyplot
from serving import Server, serve_hearth

Row = dict[str, Any]
OFF, ON = "#c2410c", "#0369a1"


def repeat(options: argparse.Namespace) -> dict[int, tuple[float, float]]:
    """Seconds to the first token by the prompt's size, under `--reuse off` and from the cache."""

    def first_token(server: Server, size: int) -> float:
        prompt = random.Random(size).choices(range(256, 900), k=size)
        return float(
            server.post("/v1/completions", {"prompt": prompt, "max_tokens": 1})["hearth"]["first_token_seconds"]
        )

    seconds = {}
    flags = ("--ctx-size", str(max(options.sizes) + 16))
    with (
        serve_hearth(options.hearth, options.model, *flags, "--reuse", "off") as off,
        serve_hearth(options.hearth, options.model, *flags) as on,
    ):
        for size in options.sizes:
            first_token(on, size)
            seconds[size] = (first_token(off, size), first_token(on, size))
            print(f"{size} tokens: {seconds[size][0]:.2f} s with the cache off, {seconds[size][1]:.3f} s", flush=True)
    return seconds


def converse(options: argparse.Namespace) -> list[Row]:
    with serve_hearth(
        options.hearth, options.long_model or options.model, "--ctx-size", str(options.target + 8192)
    ) as server:
        command = [str(options.hearth), "bench", "agent", "--url", server.url, "--json", "--no-thinking", "--seed", "1"]
        command += ["--target", str(options.target), "--turns", str(options.turns)]
        report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    rows = [row for row in report["requests"] if row["prompt_tokens"]]
    print("the conversation:", report["total"], "\nits last request:", rows[-1])
    return rows


def draw(options: argparse.Namespace, repeats: dict[int, tuple[float, float]], rows: list[Row]) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False})
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    for index, (label, colour) in enumerate((("cache off", OFF), ("from the cache", ON))):
        places = [place + 0.4 * index - 0.2 for place in range(len(repeats))]
        bars = left.bar(places, [pair[index] for pair in repeats.values()], 0.4, color=colour, label=label, log=True)
        left.bar_label(bars, fmt="%.3g")
    left.set_xticks(range(len(repeats)), [f"{size:,}" for size in repeats])
    left.set(title=f"A repeated prompt ({Path(options.model).stem})", xlabel="tokens", ylabel="seconds to first token")
    left.margins(y=0.2)
    left.legend(frameon=False, ncols=2, loc="upper left")

    requests = range(1, len(rows) + 1)
    computed = [row["computed_tokens"] for row in rows]
    right.bar(requests, computed, color=OFF, label="computed")
    right.bar(requests, [row["cached_tokens"] for row in rows], bottom=computed, color=ON, label="cached")
    model = Path(options.long_model or options.model).stem
    right.set(title=f"One conversation, with side requests ({model})", xlabel="request", ylabel="prompt tokens")
    right.legend(frameon=False, loc="upper left")
    figure.savefig(options.chart, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="as for `hearth serve`")
    parser.add_argument("--long-model", help="another model for the long conversation")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 8000, 32000])
    parser.add_argument("--target", type=int, default=130_000)
    parser.add_argument("--turns", type=int, default=60)
    parser.add_argument("--chart", default="docs/design/performance.svg")
    parser.add_argument("--hearth", type=Path, default=Path("build/hearth"))
    options = parser.parse_args()
    draw(options, repeat(options), converse(options))


if __name__ == "__main__":
    main()
