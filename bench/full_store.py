"""What a store at its size cap costs a small request.

Usage: full_store.py HEARTH MODEL.gguf [ENTRIES]. With the `tiny` shape, the model's own time hides next to nothing.
"""

import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from serving import Server, serve

REQUESTS = 1000
TOKENS = 36


def ask(server: Server, rng: random.Random) -> float:
    start = time.perf_counter()
    server.post("/v1/completions", {"prompt": rng.choices(range(32, 127), k=TOKENS), "max_tokens": 1})
    return time.perf_counter() - start


def main() -> None:
    program, model, *rest = sys.argv[1:]
    entries = int(rest[0]) if rest else 30_000
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "serve", model, "--cache-dir", folder, "--cache-ram", "64M", "--ctx-size", "2048"]
        store = Path(folder) / "hearth-store"
        with serve(command) as server:
            empty = [ask(server, rng) for _ in range(REQUESTS)]
            while len(files := list(store.iterdir())) < entries:
                for _ in range(REQUESTS):
                    ask(server, rng)
        cap = sum(file.stat().st_size for file in files if file.exists())
        with serve([*command, "--cache-size", cap]) as server:
            full = [ask(server, rng) for _ in range(REQUESTS)]
            evictions = server.get("/v1/cache/stats")["entries"]["evictions"]
    print(f"{len(files)} files, {evictions} evictions")
    for name, measure in (("median", statistics.median), ("mean", statistics.mean), ("slowest", max)):
        before, after = measure(empty), measure(full)
        print(f"{name}: {1000 * before:.1f} ms empty, {1000 * after:.1f} ms full, ratio {after / before:.2f}")


if __name__ == "__main__":
    main()
