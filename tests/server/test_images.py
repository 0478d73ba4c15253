"""Images in all three APIs, on the synthetic Qwen3.5 with its projector."""

import base64
import io
import json
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from attachments import PATHS, ask, from_tool, part, picture, png, post, prompt_of, saved, user
from hearth_server import ONE_SPELLING, WARM, Server, prose, synthesize
from object_stores import BUCKET, Faulty
from PIL import ExifTags, Image

CELLS = 80


@pytest.fixture(scope="module")
def server(seeing, tmp_path_factory):
    running = Server(seeing, tmp_path_factory.mktemp("server"))
    yield running
    running.stop()


def test_every_api_shows_the_same_prompt_for_an_image_from_the_user_or_a_tool(server):
    file = picture(1)
    reports = [
        post(server, api, [user(part(api, picture(2)), "What?"), *from_tool(api, part(api, file))]).json()["hearth"]
        for api in PATHS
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


@pytest.mark.footprint
def test_a_damaged_or_oversized_image_gets_a_400_under_a_cap_on_memory(start, seeing):
    server = start("--ctx-size", "4096", model=seeing)
    ask(server, [user(part("chat", picture(9)))])
    process = psutil.Process(server.process.pid)
    at_rest = process.memory_info().vms
    # A file beyond the limit comes in a body of 121 MiB, and parsing that takes three buffers that double.
    process.rlimit(resource.RLIMIT_AS, (at_rest + (1 << 30),) * 2)
    refused = post(server, "chat", [user(part("chat", bytes(91 << 20)))])
    assert refused.status_code == 400 and "is over 90" in refused.text
    process.rlimit(resource.RLIMIT_AS, (at_rest + (512 << 20),) * 2)
    bad = {
        "is damaged": [
            picture(9)[:2000],
            picture(9, kind="JPEG")[:2000],
            picture(9, kind="WEBP")[:2000],
            png(64, 64, b""),
        ],
        "the limit is": [png(60_000, 60_000, bytes(1000))],
        "is not a PNG": [b"plain text", b""],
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


def test_without_a_projector_the_response_tells_of_the_placeholder(start, seeing):
    blind = start("--text-only", "true", model=seeing)
    for api in PATHS:
        response = post(blind, api, [user(part(api, picture(1)))])
        assert (response.json()["hearth"]["images_omitted"], response.headers["X-Hearth-Images-Omitted"]) == (1, "1")


def test_the_model_sees_a_turned_or_clear_picture_as_a_viewer_shows_it(server):
    noise = Image.open(io.BytesIO(picture(10)))
    turn_me = Image.Exif()
    turn_me[ExifTags.Base.Orientation] = 6
    lines = Image.new("RGBA", noise.size)
    lines.paste((0, 0, 0, 255), (0, 100, 320, 110))
    on_white = Image.alpha_composite(Image.new("RGBA", noise.size, "white"), lines)
    pairs = [
        (saved(noise, "PNG", exif=turn_me), noise.rotate(-90, expand=True)),
        (saved(lines, "WEBP", lossless=True), on_white),
        (saved(noise.quantize(), "GIF"), noise.quantize()),
    ]
    for file, shown in pairs:
        sent, expected = (ask(server, [user(part("chat", one))]) for one in (file, saved(shown.convert("RGB"), "PNG")))
        assert sent[1] == pytest.approx(expected[1], abs=1e-3) and sent[2]["omitted"] == []


def test_base64_may_lack_its_padding_or_have_the_alphabet_for_urls(server):
    file = picture(11) + bytes(4 - len(picture(11)) % 3)
    usual = base64.b64encode(file).decode()
    assert usual.endswith("==")
    ask(server, [user(part("chat", file))])
    for data in (usual.rstrip("="), base64.urlsafe_b64encode(file).decode(), base64.encodebytes(file).decode()):
        image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
        assert ask(server, [user(image)])[2]["prefilled"] <= WARM


@pytest.mark.footprint
def test_large_and_thin_pictures_are_seen_under_a_cap_on_memory(start, seeing):
    server = start("--ctx-size", "4096", model=seeing)
    ask(server, [user(part("chat", picture(9, (1024, 1024))))])
    process = psutil.Process(server.process.pid)
    process.rlimit(resource.RLIMIT_AS, (process.memory_info().vms + (512 << 20),) * 2)
    for size, kind in {(8064, 6048): "JPEG", (16320, 12240): "JPEG", (1920, 32767): "PNG", (30_000, 2): "PNG"}.items():
        report = ask(server, [user(part("chat", saved(Image.new("RGB", size, "teal"), kind)))])[2]
        assert report["omitted"] == [] and 100 < report["prefilled"] < 1100


BAD = {
    "an error page": (b"<html>502 Bad Gateway</html>", "it is not a PNG"),
    "an SVG": (b'<svg xmlns="http://www.w3.org/2000/svg"/>', "it is not a PNG"),
    "half a PNG": (picture(12)[:9000], "it is damaged"),
    "half a JPEG": (picture(12, kind="JPEG")[:9000], "it is damaged"),
    "too large": (png(60_000, 60_000, bytes(1000)), "it has 60000 by 60000 pixels"),
}


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize("name", BAD)
def test_a_bad_picture_from_a_tool_or_in_the_history_is_told_of_and_the_talk_goes_on(server, api, name):
    file, reason = BAD[name]
    bad, seen = part(api, file), {"role": "assistant", "content": "I see."}
    histories = [
        [user("Look."), *from_tool(api, bad)],
        [user("Look."), *from_tool(api, "The picture follows."), user(bad)],
        [user(bad), seen, user(part(api, picture(1)))],
    ]
    for history in histories:
        report = post(server, api, history).json()["hearth"]
        assert report["images_omitted"] == 1 and report["omitted"][0]["reason"].startswith(reason)
        assert f"[image omitted: {reason}" in prompt_of(server, api, history)
    assert post(server, api, [user("Look."), seen, user(bad)]).status_code == 400


def browse(server, api, steps, history, sent_as_user=False):
    """An agent that keeps its last two screenshots. Returns each step's report."""
    reports = []
    for step in steps:
        shot = user("The page:", part(api, picture(100 + step)))
        history.append(shot if sent_as_user else from_tool(api, *shot["content"])[1])
        sent = json.loads(json.dumps(history))
        shots = [one for one in sent[1:] if one["role"] != "assistant"]
        for old in shots[:-2]:
            parts = old["content"] if sent_as_user or api == "chat" else old["content"][0]["content"]
            parts[1] = {"type": "text", "text": "[image data removed - already processed by model]"}
        body = post(server, api, sent, logit_bias=ONE_SPELLING["logit_bias"]).json()
        reports.append(body["hearth"])
        history.append(
            body["choices"][0]["message"] if api == "chat" else {"role": "assistant", "content": body["content"]}
        )
    return reports


@pytest.mark.parametrize(("api", "sent_as_user"), [("messages", False), ("chat", False), ("chat", True)])
def test_pruned_screenshots_stay_warm_under_stabilize_all(start, seeing, api, sent_as_user):
    server, history = start("--stabilize", "all", model=seeing), [user("Browse.")]
    reports = browse(server, api, range(5), history, sent_as_user)
    server.restart()
    reports += browse(server, api, [5], history, sent_as_user)
    assert [report["miss"] for report in reports[1:]] == [None] * 5
    assert all(
        report["prefilled"] < CELLS + 2 * WARM and report["stabilized"] == ["pruned_image"] for report in reports[2:]
    )

    # With its state gone, the pictures that the client no longer has are computed from the journal's.
    server.stop()
    server.flags += ["--reuse", "off"]
    server.start()
    [cold] = browse(server, api, [6], history, sent_as_user)
    assert cold["prefilled"] > 7 * CELLS and cold["stabilized"] == ["pruned_image"]

    assert server.stats()["journal"]["bytes"] > 7 * len(picture(100))
    server.http.post(f"/v1/cache/conversations/{cold['conversation']}/delete").raise_for_status()
    assert server.stats()["journal"]["bytes"] < len(picture(100))


def test_by_default_a_pruned_screenshot_is_obeyed_and_never_shown_as_its_reference(start, seeing):
    server, history = start(model=seeing), [user("Browse.")]
    reports = browse(server, "chat", range(3), history)
    assert "--stabilize all" in reports[2]["miss"]["advice"] and reports[2]["stabilized"] == []
    # The journal has kept none of these pictures.
    server.http.headers["X-Hearth-Stabilize"] = "all"
    [report] = browse(server, "chat", [3], history)
    assert report["stabilized"] == [] and "--stabilize all" not in report["miss"]["advice"]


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


def test_a_new_chat_with_another_picture_or_another_question_is_no_miss(start, seeing):
    server = start(model=seeing)
    for seed, question in [(1, "What is this?"), (2, "What is this?"), (2, "How many cats?"), (3, "")]:
        report = ask(server, [user(part("chat", picture(seed, (640, 512))), question)])[2]
        assert report["miss"] is None, (seed, question)
