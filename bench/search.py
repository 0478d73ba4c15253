"""What a search of many conversations costs a reply that is running beside it.

Usage: search.py HEARTH MODEL.gguf [CONVERSATIONS]. With the `tiny` shape a reply is so quick that any wait shows.
"""

import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from serving import Server, serve_hearth

REPLIES = 200
WORDS = ["shelf", "jar", "école", "ledger", "Straße", "harbour", "winter", "lantern"]


def ask(server: Server, text: str) -> float:
    start = time.perf_counter()
    server.post("/v1/chat/completions", {"messages": [{"role": "user", "content": text}], "max_tokens": 16})
    return time.perf_counter() - start


def replies(server: Server, label: str) -> list[float]:
    return sorted(ask(server, f"{label} {number}") for number in range(REPLIES))


def main() -> None:
    program, model, *rest = sys.argv[1:]
    conversations = int(rest[0]) if rest else 5000
    with serve_hearth(Path(program), model, "--threads", "1", "--cache-min-free", "0") as server:
        for number in range(conversations):
            ask(server, f"{number}: {' '.join(random.Random(number).choices(WORDS, k=20))}")
        # A search also takes a core, which is no wait for a lock. So the replies are compared beside a busy process.
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            alone = replies(server, "alone")
            busy.kill()
        searches = []
        with ThreadPoolExecutor() as pool:
            running = pool.submit(replies, server, "beside")
            while not running.done():
                start = time.perf_counter()
                server.get("/v1/cache/conversations?search=17:")
                searches.append(time.perf_counter() - start)
        print(f"a search of {conversations} conversations: {1000 * statistics.median(searches):.0f} ms")
        for name, index in (("median", REPLIES // 2), ("99th percentile", REPLIES * 99 // 100 - 1)):
            quiet, beside = alone[index], running.result()[index]
            print(f"{name} reply: {1000 * quiet:.1f} ms, and {beside / quiet:.2f} times that beside searches")


if __name__ == "__main__":
    main()
