"""What a client is sent while the server restarts. It must be what the agents retry: see docs/design/clients.md."""

import contextlib
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import httpx
import pytest
from hearth_server import BUILD, events, wait_for

from ..models.mock_hub import MockHub

MESSAGES = [{"role": "user", "content": "Tell me a tale."}]
REQUESTS = {
    "/v1/chat/completions": {"messages": MESSAGES},
    "/v1/responses": {"input": MESSAGES},
    "/v1/messages": {"messages": MESSAGES, "max_tokens": 4000},
}


def cut_by_sigterm(server, path, stream):
    body = REQUESTS[path] | {"stream": stream} | server.says("Once" + "\x01 z" * 2000)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(httpx.post, server.url + path, json=body, timeout=60, trust_env=False)
        wait_for(lambda: any(one["phase"] == "decode" for one in server.running()))
        server.stop()
    return reply.result()


def last_event(server, path):
    response = cut_by_sigterm(server, path, stream=True)
    assert "[DONE]" not in response.text and "message_stop" not in response.text
    return list(events(response.text.splitlines()))[-1]


def test_a_chat_stream_ends_with_the_words_and_the_code_that_agents_retry(start_scripted):
    error = last_event(start_scripted(), "/v1/chat/completions")["error"]
    assert "the server is shutting down" in error["message"]
    assert "service unavailable" in error["message"], "for pi, OpenCode and OpenClaw"
    assert "connection closed" in error["message"], "for Hermes"
    assert error["code"] == "503", "for Qwen Code and Cline"


def test_a_responses_stream_ends_with_a_code_that_codex_retries(start_scripted):
    last = last_event(start_scripted(), "/v1/responses")
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "server_error")


def test_a_messages_stream_ends_with_a_type_that_claude_code_retries(start_scripted):
    last = last_event(start_scripted(), "/v1/messages")
    assert (last["type"], last["error"]["type"]) == ("error", "overloaded_error")


@pytest.mark.parametrize("path", REQUESTS)
def test_a_whole_reply_gets_a_503_that_says_when_to_retry(start_scripted, path):
    response = cut_by_sigterm(start_scripted(), path, stream=False)
    assert response.status_code == 503 and int(response.headers["Retry-After"]) > 0
    assert "the server is shutting down" in response.json()["error"]["message"]


def test_a_timeout_does_not_ask_for_a_retry(start_scripted):
    server = start_scripted("--timeout", "0.3")
    body = REQUESTS["/v1/chat/completions"] | {"stream": True} | server.says("\x01 z" * 2000)
    error = list(events(server.http.post("/v1/chat/completions", json=body).text.splitlines()))[-1]["error"]
    assert error["code"] is None and "unavailable" not in error["message"]


@pytest.mark.parametrize("loads", [True, False])
def test_a_prompt_waits_while_the_model_loads(tiny, tmp_path, request, loads):
    hub = MockHub()
    request.addfinalizer(hub.close)
    hub.repos["a/b"] = {"b-F32.gguf": tiny.read_bytes()[: None if loads else -1000]}
    # The hub answers nothing until it is started again.
    hub.servers[0].shutdown()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--port {port} --gpu-layers 0 --ctx-size 4096 --cache-size 0".split()
    environment = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
    process = subprocess.Popen([BUILD / "hearth", "serve", "a/b", *flags], env=environment)
    request.addfinalizer(lambda: (process.kill(), process.wait()))

    def health():
        with contextlib.suppress(httpx.ConnectError):
            return http.get("/health").json()["status"]

    with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http:
        assert wait_for(health) == "loading" and http.get("/v1/models").status_code == 503
        with ThreadPoolExecutor() as pool:
            limits = {"max_tokens": 2, "max_output_tokens": 16}
            replies = [pool.submit(http.post, path, json=body | limits) for path, body in REQUESTS.items()]
            early, _ = wait(replies, timeout=1)
            threading.Thread(target=hub.servers[0].serve_forever, args=(0.01,), daemon=True).start()
    assert not early
    assert [reply.result().status_code for reply in replies] == [200 if loads else 503] * len(REQUESTS)
    assert loads or process.wait(30) == 1
