"""A streamed request whose model takes long to come."""

import contextlib
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx
import ollama
import openai
import pytest
from hearth_server import BUILD, events, prose, synthesize, wait_for

from ..models.mock_hub import MockHub

LETTERS = {"logit_bias": {ord("A"): 100}, "enable_thinking": False}


def by_chat(url, text, alive):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)
    with client.chat.completions.stream(
        model="b", messages=[{"role": "user", "content": text}], max_tokens=3, extra_body=LETTERS
    ) as stream:
        assert len({event.chunk.id for event in stream if event.type == "chunk" and alive()}) == 1
        return stream.current_completion_snapshot.choices[0].message.content


def by_responses(url, text, alive):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)
    got = [
        one
        for one in client.responses.create(model="b", input=text, max_output_tokens=3, stream=True, extra_body=LETTERS)
        if alive()
    ]
    assert [one.sequence_number for one in got] == list(range(len(got))) and got[0].response.id == got[-1].response.id
    if got[-1].response.error:
        raise RuntimeError(got[-1].response.error.message)
    return got[-1].response.output_text


def by_messages(url, text, alive):
    client = anthropic.Anthropic(base_url=url, api_key="none", max_retries=0)
    with client.messages.stream(
        model="b", messages=[{"role": "user", "content": text}], max_tokens=3, extra_body=LETTERS
    ) as stream:
        for _ in stream:
            alive()
        message = stream.get_final_message()
    assert message.usage.input_tokens + message.usage.cache_read_input_tokens > 5
    return "".join(block.text for block in message.content)


def by_ollama(url, text, alive):
    chunks = ollama.Client(host=url, trust_env=False).generate(
        "b", text, stream=True, options=LETTERS | {"num_predict": 3}
    )
    return "".join(chunk.response for chunk in chunks if alive())


def test_each_sdk_gets_signs_of_life_before_the_first_model_is_there_and_then_its_reply_or_its_refusal(
    tiny, tmp_path, request
):
    hub = MockHub()
    request.addfinalizer(hub.close)
    hub.repos["a/b"] = {"b-F32.gguf": tiny.read_bytes()}
    # The hub answers nothing until it is started again.
    hub.servers[0].shutdown()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--port {port} --gpu-layers 0 --ctx-size 1024 --cache-size 0 --keep-alive 0.05".split()
    process = subprocess.Popen(
        [BUILD / "hearth", "serve", "a/b", *flags], env={"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
    )
    request.addfinalizer(lambda: (process.kill(), process.wait()))
    url = f"http://127.0.0.1:{port}"

    def listening():
        with contextlib.suppress(httpx.ConnectError):
            return httpx.get(f"{url}/livez", trust_env=False)

    wait_for(listening)
    cases = [(way, text) for text in ("Go", prose(1, 2000)) for way in (by_chat, by_responses, by_messages, by_ollama)]
    signs = [[] for _ in cases]
    with ThreadPoolExecutor(len(cases)) as pool:
        replies = [
            pool.submit(way, url, text, lambda own=own: not own.append(1))
            for (way, text), own in zip(cases, signs, strict=True)
        ]
        try:
            wait_for(lambda: min(map(len, signs)) >= 4, 60)
        finally:
            threading.Thread(target=hub.servers[0].serve_forever, args=(0.01,), daemon=True).start()
    assert [reply.result() for reply in replies[:4]] == ["AAA"] * 4
    for reply in replies[4:]:
        with pytest.raises(Exception, match=r"maximum context length|prompt is too long"):
            reply.result()
    process.terminate()
    assert process.wait(60) == 0


def test_a_stream_is_kept_alive_while_another_model_has_the_room(start_scripted, tiny, tmp_path, request):
    other = synthesize(tmp_path / "other.gguf", "tiny-mtp")
    server = start_scripted("--max-loaded-models", "1", "--keep-alive", "0.05")
    server.model = [tiny, other]
    server.restart()
    body = {"model": "other", "messages": [{"role": "user", "content": "Go"}], "stream": True}
    slow = server.begin("/v1/completions", {"prompt": "a", "max_tokens": 9999} | server.says("\x01 z" * 5000))
    request.addfinalizer(slow.close)
    wait_for(server.running)
    # One that leaves takes its wait with it.
    with server.http.stream("POST", "/v1/chat/completions", json=body) as response:
        assert next(events(response.iter_lines()))["model"] == "other"
    wait_for(lambda: server.stats()["requests"]["waiting"] == 0)
    with server.http.stream("POST", "/v1/chat/completions", json=body) as response:
        chunks = events(response.iter_lines())
        assert server.http.post(f"/v1/requests/{next(chunks)['id']}/cancel").status_code == 200
        assert list(chunks)[-1]["choices"][0]["finish_reason"] == "length"
    with server.http.stream("POST", "/v1/chat/completions", json=body | server.says("Hi")) as response:
        chunks = events(response.iter_lines())
        early = [next(chunks) for _ in range(4)]
        slow.close()
        assert not any(chunk["choices"][0]["delta"].get("content") for chunk in early)
        assert "Hi" in "".join(text for chunk in chunks for text in chunk["choices"][0]["delta"].values())
