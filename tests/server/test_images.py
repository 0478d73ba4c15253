"""Images in all three APIs, on the synthetic Qwen3.5 with its projector."""

import base64
import io
import random
import resource
import shutil
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from hearth_server import WARM, Server, prose, synthesize
from object_stores import BUCKET, Faulty
from PIL import Image

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
CELLS = 80


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    return synthesize(tmp_path_factory.mktemp("seeing") / "m.gguf", "tiny-vision")


@pytest.fixture(scope="module")
def server(seeing, tmp_path_factory):
    running = Server(seeing, tmp_path_factory.mktemp("server"))
    yield running
    running.stop()


def picture(seed, size=(320, 256), kind="PNG"):
    file = io.BytesIO()
    Image.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1])).save(file, kind)
    return file.getvalue()


def part(api, file):
    data = base64.b64encode(file).decode()
    return {
        "chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        "responses": {"type": "input_image", "image_url": f"data:image/png;base64,{data}"},
        "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
    }[api]


def user(*parts):
    return {
        "role": "user",
        "content": [{"type": "text", "text": one} if isinstance(one, str) else one for one in parts],
    }


def post(server, api, messages, **more):
    body = (
        {"input": messages, "max_output_tokens": 8} if api == "responses" else {"messages": messages, "max_tokens": 8}
    )
    return server.http.post(PATHS[api], json=body | {"temperature": 0} | more)


def ask(server, messages, **more):
    """The reply, its first log-probabilities and the turn's report."""
    body = post(server, "chat", messages, logprobs=True, top_logprobs=5, **more).json()
    choice = body["choices"][0]
    return (
        choice["message"],
        [top["logprob"] for top in choice["logprobs"]["content"][0]["top_logprobs"]],
        body["hearth"],
    )


def test_every_api_shows_the_same_prompt_for_an_image_from_the_user_or_a_tool(server):
    file = picture(1)
    histories = {
        "chat": [
            {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]},
            {"role": "tool", "content": [part("chat", file)]},
        ],
        "responses": [
            {"type": "function_call", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "output": [part("responses", file)]},
        ],
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "name": "f", "input": {}}]},
            user({"type": "tool_result", "content": [part("messages", file)]}),
        ],
    }
    reports = [
        post(server, api, [user(part(api, picture(2)), "What?"), *rest]).json()["hearth"]
        for api, rest in histories.items()
    ]
    assert reports[0]["prefilled"] > 2 * CELLS and reports[0]["images_omitted"] == 0
    assert all(
        report["prompt_tokens"] == reports[0]["prompt_tokens"] and report["prefilled"] <= WARM for report in reports[1:]
    )
    shown = server.http.post("/v1/cache/explain", json={"messages": [user(part("chat", file), "What?")]}).json()[
        "prompt"
    ]
    assert "user\n<|vision_start|>[image]<|vision_end|>What?<|im_end|>" in shown
    assert server.http.get("/props").json()["modalities"]["vision"]


@pytest.mark.parametrize("draft", ["none", "mtp"])
def test_a_follow_up_a_fork_and_a_restart_are_warm_past_images_and_equal_cold(start, seeing, draft):
    server = start("--draft", draft, model=seeing)
    # The second image lies across the place where a segment would end.
    history = [user(prose(1, 600), part("chat", picture(3)), part("chat", picture(4, (768, 640), "JPEG")), "Which?")]
    reply, _, first = ask(server, history)
    history.append(reply)
    warm = [
        ask(server, [*history, user("And now?")]),
        ask(server, [*history, user(part("chat", picture(5, kind="WEBP")))]),
    ]
    server.restart()
    warm.append(ask(server, [*history, user("Once more.")]))
    assert warm[2][2]["tier"] == "disk" and first["prompt_tokens"] > 1100
    cold = start("--reuse", "off", "--cache-size", "0", "--draft", "none", model=seeing)
    # It too must know which tokens the reply had.
    assert ask(cold, history[:1])[0] == reply
    for question, (said, chances, report) in zip(
        [user("And now?"), user(part("chat", picture(5, kind="WEBP"))), user("Once more.")], warm, strict=True
    ):
        assert first["prompt_tokens"] - report["cached_tokens"] <= WARM
        cold_said, cold_chances, _ = ask(cold, [*history, question])
        assert said == cold_said and chances == pytest.approx(cold_chances, abs=1e-3)


def test_another_image_of_the_same_size_or_under_another_projector_is_not_taken_for_it(start, seeing, tmp_path):
    server = start(model=seeing)
    first, second = (ask(server, [user(part("chat", picture(seed)), prose(6, 50))]) for seed in (6, 7))
    assert second[2]["cached_tokens"] == 0 and first[1] != pytest.approx(second[1], abs=0.01)
    server.stop()
    synthesize(tmp_path / "other.gguf", "tiny-vision", "--seed", "1")
    other = start("--mmproj", tmp_path / "mmproj-other.gguf", model=seeing)
    assert ask(other, [user(part("chat", picture(6)), prose(6, 50))])[2]["cached_tokens"] == 0


def test_requests_with_images_run_together_as_they_do_alone(start, seeing):
    questions = [[user(part("chat", picture(seed % 3)), prose(seed, 30))] for seed in range(6)]
    together = start("--ctx-size", "512", "--draft", "lookup", model=seeing)
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda question: ask(together, question, max_tokens=20)[0], questions))
    alone = start("--reuse", "off", "--cache-size", "0", model=seeing)
    assert answers == [ask(alone, question, max_tokens=20)[0] for question in questions]


def test_a_stored_response_keeps_its_image(start, seeing):
    server = start(model=seeing)
    first = post(server, "responses", [user(part("responses", picture(8)))]).json()
    server.restart()
    second = post(server, "responses", "More", previous_response_id=first["id"]).json()["hearth"]
    assert first["hearth"]["prompt_tokens"] - second["cached_tokens"] <= WARM and second["images_omitted"] == 0


def png(width, height, rows):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.footprint
def test_a_damaged_or_oversized_image_gets_a_400_under_a_cap_on_memory(start, seeing):
    server = start("--ctx-size", "4096", model=seeing)
    ask(server, [user(part("chat", picture(9)))])
    process = psutil.Process(server.process.pid)
    process.rlimit(resource.RLIMIT_AS, (process.memory_info().vms + (512 << 20),) * 2)
    bad = {
        "is damaged": [
            picture(9)[:2000],
            picture(9, kind="JPEG")[:2000],
            picture(9, kind="WEBP")[:2000],
            png(64, 64, b""),
        ],
        "the limit is": [png(60_000, 60_000, bytes(1000))],
        "times as long": [png(100_000, 1, bytes(100_001))],
        "is not a PNG": [b"plain text", b""],
        "over 20": [bytes(21 << 20)],
    }
    for problem, files in bad.items():
        for api, file in zip(list(PATHS) * 2, files, strict=False):
            response = post(server, api, [user(part(api, file))])
            assert response.status_code == 400 and problem in response.json()["error"]["message"], response.text
    for url, problem in {"http://127.0.0.1:9/a.png": "fetches no URL", "data:image/png;base64,*": "not base64"}.items():
        assert problem in post(server, "chat", [user({"type": "image_url", "image_url": {"url": url}})]).text
    assert "256 images" in post(server, "chat", [user(*(part("chat", picture(i, (4, 4))) for i in range(257)))]).text
    assert post(server, "chat", [user(part("chat", png(64, 64, bytes(100 << 20))))]).status_code in (200, 400)
    assert ask(server, [user(part("chat", picture(9)))])[2]["prefilled"] <= WARM


def test_without_a_projector_or_for_a_gif_the_response_tells_of_the_placeholder(start, seeing, server):
    blind = start("--text-only", "true", model=seeing)
    for on, file in ((blind, picture(1)), (server, picture(1, kind="GIF"))):
        for api in PATHS:
            response = post(on, api, [user(part(api, file))])
            assert (response.json()["hearth"]["images_omitted"], response.headers["X-Hearth-Images-Omitted"]) == (
                1,
                "1",
            )


def test_images_that_cannot_fit_are_refused_by_their_headers(start, seeing):
    file = io.BytesIO()
    Image.new("RGB", (6000, 6000)).save(file, "PNG")
    # Each is cut off after its header, so to decode one would give another error.
    parts = [part("chat", file.getvalue()[: 200 + number]) for number in range(60)]
    error = post(start(model=seeing), "chat", [user(*parts)]).json()["error"]
    assert error["code"] == "context_length_exceeded"


def test_stored_responses_keep_and_publish_each_image_once(start, seeing, request):
    bucket = Faulty()
    request.addfinalizer(bucket.stop)
    server = start("--shared-cache", BUCKET, model=seeing, env=bucket.env)
    history, sent = [], 0
    for number in range(6):
        history.append(user(part("responses", picture(number))))
        sent += len(history[-1]["content"][0]["image_url"])
        # The client numbers its items anew each time, so no two histories begin alike.
        last = post(server, "responses", [item | {"id": f"msg_{number}"} for item in history]).json()
        history.append({"role": "assistant", "content": f"Seen {number}."})
    server.published()
    assert server.stats()["journal"]["bytes"] < 1.2 * sent
    assert sum(len(bucket.objects[key]) for key in bucket.named("manifests/")) < 1.2 * sent
    server.stop()
    shutil.rmtree(server.store)
    server.start()
    report = post(server, "responses", "more", previous_response_id=last["id"]).json()["hearth"]
    assert report["cached_tokens"] >= last["usage"]["input_tokens"] - WARM and not report["images_omitted"]
    server.stop()
