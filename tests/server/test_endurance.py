"""Many turns under eviction, and many kills. The long forms print their figures."""

import random
import signal
import statistics
import threading
import time

import openai
import psutil
import pytest
from hearth_server import hearth, prose

SYSTEM = {"role": "system", "content": prose(0, 200)}


def user(seed, words):
    return {"role": "user", "content": prose(seed, words)}


@pytest.mark.footprint
@pytest.mark.parametrize("turns", [300, pytest.param(5000, marks=pytest.mark.long)])
def test_memory_files_and_work_stay_flat_under_eviction(start, turns):
    server = start("--cache-size", "3M", "--cache-ram", "2M", "--ctx-size", "2048", "--threads", "1")
    process = psutil.Process(server.process.pid)
    rng = random.Random(1)
    chats = [[SYSTEM] for _ in range(6)]
    samples = []
    for turn in range(turns):
        chat = rng.choice(chats)
        if len(chat) > 12:
            del chat[1:]
        chat.append(user(turn + 1, 30))
        began = time.monotonic()
        answer = server.chat(chat, max_tokens=4)
        seconds = time.monotonic() - began
        chat.append({"role": "assistant", "content": answer.choices[0].message.content})
        computed = answer.usage.prompt_tokens - answer.usage.prompt_tokens_details.cached_tokens
        samples.append((process.memory_info().rss, process.num_fds(), process.num_threads(), computed, seconds))

    third = turns // 3
    warm, last = (
        [statistics.median(c) for c in zip(*part, strict=True)] for part in (samples[third:-third], samples[-third:])
    )
    print("bytes, files, threads, tokens computed and seconds; middle third and last:", warm, last)
    assert server.stats()["entries"]["evictions"] > turns / 10
    assert last[0] < warm[0] + 4 * 2**20
    assert last[1] <= warm[1] + 1 and last[2] <= warm[2] + 1
    assert last[3] <= 1.5 * warm[3]


def reply_to(server, messages):
    choice = server.chat(messages, max_tokens=6, logprobs=True).choices[0]
    return choice.message.content, [entry.logprob for entry in choice.logprobs.content]


@pytest.mark.parametrize("kills", [8, pytest.param(200, marks=pytest.mark.long)])
def test_a_kill_at_any_moment_never_gives_a_wrong_reply(start, kills):
    prompts = [
        [SYSTEM, user(topic, 250), {"role": "assistant", "content": "Yes."}, user(100 + topic * 10 + fork, 60)]
        for topic in range(1, 7)
        for fork in range(3)
    ]
    cold = start("--cache-size", "0", "--reuse", "off")
    expected = [reply_to(cold, prompt) for prompt in prompts]
    assert cold.stats()["tokens"]["cached"] == 0
    cold.stop()

    # So little memory that state goes to the disk, and other state leaves it, in the middle of every request.
    server = start("--cache-size", "2M", "--cache-ram", "1500K", "--threads", "1")
    rng = random.Random(1)
    answered = 0
    from_disk = 0

    def ask():
        index = rng.randrange(len(prompts))
        text, logprobs = reply_to(server, prompts[index])
        assert text == expected[index][0] and logprobs == pytest.approx(expected[index][1], abs=1e-3)

    for _ in range(kills):
        for _ in range(3):
            ask()
        killer = threading.Timer(rng.uniform(0, 0.5), server.process.kill)
        killer.start()
        with pytest.raises(openai.APIConnectionError):
            for _ in range(10_000):
                ask()
                answered += 1
        killer.join()
        server.process.wait(60)
        assert "rejected=" not in server.log, server.log
        from_disk += server.log.count("tier=disk")
        server.restart(signal.SIGKILL)

    server.stop()
    print(f"{answered + 3 * kills} replies equalled a cold run's, {from_disk} of them restored from disk")
    assert from_disk > kills / 4
    assert hearth("cache", "verify", "--cache-dir", server.cache_dir).returncode == 0
