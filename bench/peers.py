#!/usr/bin/env python3
"""Times Hearth, llama.cpp and ik_llama.cpp on the same file and threads, and prints the rates side by side.

From an empty context each peer is timed by its llama-bench. At depth it is timed by its llama-server, which reports
its own timings, because only there does one prefill serve for every row.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from serving import Server, serve

Rates = dict[str, float]

PARTS = ["empty", "deep", "memory"]
PREFILL = 512
FOLLOW_UP = 32
DECODE = 32
MEMORY_PROMPT = 1024  # enough to fill a whole batch


@dataclass
class Peer:
    name: str
    programs: Path
    bench_flags: list[str]
    server_flags: list[str]


def peers(options: argparse.Namespace) -> list[Peer]:
    """Each peer with the settings of which one or the other is its best, depending on the work."""
    every = [
        Peer("llama.cpp", options.llama, ["-fa", "on"], ["-fa", "on"]),
        Peer("llama.cpp-fa-off", options.llama, ["-fa", "off"], ["-fa", "off"]),
        Peer("ik", options.ik, [], []),
        Peer("ik-rtr", options.ik, ["-rtr", "1"], ["-rtr"]),
    ]
    unknown = set(options.peers or ()) - {peer.name for peer in every}
    if unknown:
        sys.exit(f"no peer is named {unknown.pop()}; choose from {', '.join(peer.name for peer in every)}")
    return [peer for peer in every if not options.peers or peer.name in options.peers]


def run_json(command: list[Any]) -> Any:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout)


def random_tokens(count: int) -> list[int]:
    # Every vocabulary is at least this large.
    return random.choices(range(32000), k=count)


def hearth_bench(options: argparse.Namespace) -> list[Any]:
    command = [options.hearth, "bench", options.model, "--json", "--gpu-layers", 0, "--threads", options.threads]
    return [*command, "--kernels", options.kernels]


def model_file(options: argparse.Namespace) -> str:
    return str(run_json([*hearth_bench(options), "--prefill", 0, "--follow-up", 0, "--decode", 0])["file"])


def time_hearth(options: argparse.Namespace, depth: int, repeats: int) -> Rates:
    command = hearth_bench(options)
    command += ["--depth", depth, "--repeats", repeats, "--decode", DECODE]
    command += ["--prefill", 0 if depth else PREFILL, "--follow-up", FOLLOW_UP if depth else 0]
    return {row["work"]: row["tokens_per_second"] for row in run_json(command)["results"]}


def time_empty(peer: Peer, file: str, options: argparse.Namespace) -> Rates:
    command = [peer.programs / "llama-bench", "-m", file, "-t", options.threads, "-r", 1, "-ngl", 0]
    rows = run_json([*command, "-p", PREFILL, "-n", DECODE, "-o", "json", *peer.bench_flags])
    return {"decode" if row["n_gen"] else "prefill": statistics.median(row["samples_ts"]) for row in rows}


def time_in_turns(file: str, options: argparse.Namespace, depth: int) -> dict[str, Rates]:
    """A machine's speed drifts, so the engines take turns."""
    runs: dict[str, list[Rates]] = defaultdict(list)
    for _ in range(options.rounds):
        runs["Hearth"].append(time_hearth(options, depth, options.repeats if depth else 1))
        for peer in peers(options):
            runs[peer.name].append((time_deep if depth else time_empty)(peer, file, options))
    return {name: {work: statistics.median(r[work] for r in rs) for work in rs[0]} for name, rs in runs.items()}


def peer_server(peer: Peer, file: str, options: argparse.Namespace) -> list[Any]:
    """With one slot, and none of its caches: saving to them would be counted as the model's work."""
    command = [peer.programs / "llama-server", "-m", file, "-t", options.threads, "-ngl", 0, "-c", options.context]
    return [*command, "-np", 1, "--cache-ram", 0, "--ctx-checkpoints", 0, *peer.server_flags]


def time_deep(peer: Peer, file: str, options: argparse.Namespace) -> Rates:
    """A recurrent state cannot be wound back, so each repeat continues the one before."""
    prompt: list[int] = []

    def extend(server: Server, count: int, generate: int) -> Any:
        prompt.extend(random_tokens(count))
        # The reply is one known token over and over, so that the next prompt can include it.
        body = {"prompt": prompt, "n_predict": generate, "cache_prompt": True, "temperature": 0, "top_k": 1}
        timings = server.post("/completion", body | {"logit_bias": [[ord("A"), 1000]]})["timings"]
        if (timings["prompt_n"], timings["predicted_n"]) != (count, generate):
            sys.exit(f"{peer.name} was to compute {count} tokens and generate {generate}, but reports {timings}")
        prompt.extend([ord("A")] * (generate - 1))
        return timings

    with serve(peer_server(peer, file, options)) as server:
        cold = extend(server, options.depth, 1)
        # The first token of a reply comes with the prompt.
        turns = [extend(server, FOLLOW_UP, DECODE + 1) for _ in range(options.repeats)]
    return {
        "cold-prefill": 1000 * options.depth / cold["prompt_ms"],
        "follow-up": 1000 * FOLLOW_UP / statistics.median(turn["prompt_ms"] for turn in turns),
        "decode": 1000 * DECODE / statistics.median(turn["predicted_ms"] for turn in turns),
    }


def peak_memory(command: list[Any]) -> float:
    with serve(command) as server:
        server.post("/v1/completions", {"prompt": random_tokens(MEMORY_PROMPT), "max_tokens": 4, "temperature": 0})
        return server.peak_mib()


def print_rates(depth: int, ours: Rates, theirs: dict[str, Rates]) -> None:
    print(f"\n{f'tokens/s at depth {depth}':<24}{'Hearth':>8}{''.join(f'{name:>19}' for name in theirs)}  to the best")
    for work, rate in ours.items():
        others = [rates[work] for rates in theirs.values()]
        cells = "".join(f"{other:>19.1f}" for other in others)
        print(f"{work:<24}{rate:>8.1f}{cells}{rate / max(others):>13.2f}", flush=True)


def print_memory(file: str, options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as cache:
        command = [options.hearth, "serve", file, "--gpu-layers", 0, "--threads", options.threads, "--cache-dir", cache]
        ours = peak_memory([*command, "--ctx-size", options.context, "--cache-ram", options.cache_ram])
    print(f"\npeak resident MiB with a context of {options.context}\n{'Hearth':<24}{ours:>8.0f}")
    for name, flags in {"llama-server": [], "llama-server --no-repack": ["--no-repack"]}.items():
        theirs = peak_memory(peer_server(Peer(name, options.llama, [], flags), file, options))
        print(f"{name:<24}{theirs:>8.0f}  Hearth takes {ours / theirs:.2f} of it", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="as for `hearth bench`")
    parser.add_argument("llama", type=Path, help="the folder of llama.cpp's llama-bench and llama-server")
    parser.add_argument("ik", type=Path, help="the same for ik_llama.cpp")
    parser.add_argument("--depth", type=int, default=16384)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--peers", nargs="+", help="the columns to keep, by default all")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3, help="runs of each engine")
    parser.add_argument("--repeats", type=int, default=5, help="follow-ups and replies at depth")
    parser.add_argument("--cache-ram", default="128M", help="Hearth's while its memory is measured")
    parser.add_argument("--kernels", default="hearth", help="avx2, beside peers that are built for AVX2 alone")
    parser.add_argument("--hearth", default="build/hearth")
    options = parser.parse_args()
    options.context = options.depth + max(2 * MEMORY_PROMPT, (options.repeats + 1) * (FOLLOW_UP + DECODE))
    random.seed(1)

    file = model_file(options)
    for part, depth in {"empty": 0, "deep": options.depth}.items():
        if part in options.parts:
            rates = time_in_turns(file, options, depth)
            print_rates(depth, rates.pop("Hearth"), rates)
    if "memory" in options.parts and sys.platform == "linux":
        print_memory(file, options)


if __name__ == "__main__":
    main()
