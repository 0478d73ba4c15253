"""Many clients at once, which stream, stall and disconnect at random."""

import http.client
import random
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from hearth_server import ScriptedServer, events, prose, wait_for

CLIENTS = 64
PATHS = ["/v1/chat/completions", "/v1/messages", "/v1/responses"]


def text_of(event):
    if "choices" in event:
        return event["choices"][0]["delta"].get("content", "")
    if event["type"] == "content_block_delta":
        return event["delta"]["text"]
    return event["delta"] if event["type"] == "response.output_text.delta" else ""


def converse(server, number, rounds, reply, script):
    """Returns how many replies it read to their end. The last is always one."""
    rng = random.Random(number)
    path, whole = rng.choice(PATHS), 0
    messages = [{"role": "system", "content": prose(number % 4, 100)}]
    for left in reversed(range(rounds)):
        messages.append({"role": "user", "content": prose(rng.random(), rng.randrange(5, 60))})
        habit = rng.choice(["read", "stall", "leave at once", "leave midway"] if left else ["read", "stall"])
        body = {"messages": messages, "input": messages, "stream": True} | script
        text, turn = "", None
        with server.begin(path, body, small_window=habit == "stall") as connection:
            if habit != "leave at once":
                time.sleep(rng.random() if habit == "stall" else 0)
                with http.client.HTTPResponse(connection) as response:
                    response.begin()
                    assert response.status == 200
                    enough = rng.randrange(len(reply)) if habit == "leave midway" else len(reply)
                    for event in events(line.decode() for line in response):
                        text, turn = text + text_of(event), event.get("hearth", turn)
                        if len(text) > enough:
                            break
        assert reply.startswith(text)
        if habit in ("read", "stall"):
            assert (text, turn["phase"]) == (reply, "complete")
            whole += 1
        if text:
            messages.append({"role": "assistant", "content": text})
    return whole


@pytest.mark.parametrize("rounds", [3, pytest.param(40, marks=pytest.mark.long)])
def test_every_client_gets_its_own_replies(tiny, tmp_path, rounds):
    server = ScriptedServer(tiny, tmp_path, "--keep-alive", "0.5")
    try:
        replies = [f"For {number}: {prose(number, 12)}" for number in range(CLIENTS)]
        scripts = [server.says(reply) for reply in replies]
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(converse, server, n, rounds, replies[n], scripts[n]) for n in range(CLIENTS)]
            while wait(clients, timeout=0.2).not_done:
                assert server.http.get("/health").status_code == 200
        whole = sum(client.result() for client in clients)
        print(f"{CLIENTS} clients sent {CLIENTS * rounds} requests, and read {whole} replies to their end")
        wait_for(lambda: not server.running())
        metrics = server.http.get("/metrics").text
        assert 'hearth_requests_total{ending="failed"} 0\n' in metrics
        assert 'hearth_requests_total{ending="cancelled"} 0\n' not in metrics
        assert server.log.count("end=complete") >= whole >= CLIENTS
    finally:
        server.stop()
