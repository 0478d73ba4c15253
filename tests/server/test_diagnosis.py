"""What a failure leaves to look at: the log's versions and refusals, and the trace."""

import json
import re
import shutil
import signal
import stat

import pytest
from hearth_server import hearth, prose, tool_call, wait_for

TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]


def asking(text):
    return [{"role": "user", "content": text}]


def traces(folder, count=None):
    """Waits for `count` finished ones, and gives them oldest first."""

    def read():
        try:
            found = [json.loads(file.read_text()) for file in sorted(folder.glob("*.trace.json"))]
        except (FileNotFoundError, json.JSONDecodeError):
            return None
        return [found] if count is None or (len(found) == count and all("response" in one for one in found)) else None

    return wait_for(read)[0]


def test_the_log_and_status_begin_with_the_versions(server):
    own, library, ggml = re.match(
        r"hearth (.*)\nlibllama build (.*), with ggml (.*)", hearth("--version").stdout
    ).groups()
    line = f"hearth {own}, libllama build {library}, ggml {ggml}"
    assert server.log.splitlines()[0].endswith(line)
    assert hearth("status", "--url", server.url).stdout.splitlines()[0] == line
    assert hearth("doctor", "absent.gguf").stdout.splitlines()[0] == line


def test_a_refusal_is_logged_without_its_text_and_at_a_bounded_rate(start):
    server = start()
    server.http.post("/v1/chat/completions", json={"messages": [{"role": "swordfish", "content": "swordfish"}]})
    server.http.post("/api/chat", content="swordfish")
    server.http.get("/a%0A00:00:00 info forged")
    server.http.get("/health")
    assert re.findall("refused (.*)", server.log) == [
        'status=400 route="POST /v1/chat/completions" field="messages[0].role"',
        'status=400 route="POST /api/chat"',
        r'status=404 route="GET /a\n00:00:00 info forged"',
    ]
    for _ in range(200):
        server.http.get("/absent")
    assert "swordfish" not in server.log and server.log.count("refused status") == 30 and "only counted" in server.log


@pytest.mark.parametrize(
    "path",
    [
        "/v1/cache",
        "/v1/caches",
        "/cache/",
        "/v1/cache/clean",
        "/v1/drains",
        "/api/delet",
        "/v1/requests",
        "/v1/cache/conversations/1/delet",
    ],
)
def test_no_error_suggests_a_route_that_destroys(server, path):
    for method in ("GET", "PUT"):
        response = server.http.request(method, path)
        advice = response.text.replace(path + ";", "")
        assert response.status_code in (404, 405) and not re.search("DELETE|/clear|/drain|/delete|/cancel", advice)


def test_a_trace_has_the_request_the_prompt_the_raw_output_and_the_response(start_scripted, tmp_path):
    folder = tmp_path / "new/trace"
    server = start_scripted("--trace", folder, "--api-key", "hunter2")
    output = f"Hm.\n</think>\n\n{tool_call('look', at='a')}"
    body = {"messages": asking("Zürich?"), "tools": TOOLS, "enable_thinking": True} | server.says(output)
    bodies = [json.dumps(body), json.dumps(body | {"stream": True}), "{broken"]
    headers = {"Authorization": "Bearer hunter2", "Cookie": "hunter2"}
    responses = [server.http.post("/v1/chat/completions", content=one, headers=headers) for one in bodies]
    found = traces(folder, 3)
    assert [(one["request"], one["status"], one["response"]) for one in found] == [
        (sent, got.status_code, got.text) for sent, got in zip(bodies, responses, strict=True)
    ]
    prompt = server.http.post("/v1/cache/explain", json=body, headers=headers).json()["prompt"]
    assert [[(one["prompt"], one["output"]) for one in trace["choices"]] for trace in found] == [
        [(prompt, output)]
    ] * 2 + [[]]
    server.stop()
    assert "hunter2" not in str(found) and "plain text" in server.log
    assert "plain text" in (folder / "README-trace.txt").read_text()
    assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.iterdir()]} == {0o700, 0o600}


def test_a_reply_that_is_cut_off_and_a_request_that_the_server_dies_of_are_traced(start_scripted, tmp_path):
    server = start_scripted("--trace", tmp_path / "trace")
    body = {"messages": asking("Go"), "stream": True} | server.says("zebra" + "\x01 z" * 2000)
    with server.begin("/v1/chat/completions", body):
        wait_for(lambda: any(turn["completion_tokens"] > 5 for turn in server.running()))
    choice = traces(tmp_path / "trace", 1)[0]["choices"][0]
    assert choice["output"].startswith("zebra") and choice["report"]["phase"] == "cancelled"
    with server.begin("/v1/chat/completions", body):
        wait_for(server.running)
        server.stop(signal.SIGKILL)
    assert json.loads(traces(tmp_path / "trace")[1]["request"]) == body


def test_the_trace_is_bounded_across_restarts_and_leaves_other_files_alone(start, tmp_path):
    folder = tmp_path / "trace"
    folder.mkdir()
    (folder / "notes.json").write_text("x" * 50_000)
    server = start("--trace", folder, "--trace-size", "20K")
    for seed in range(12):
        server.chat(asking(prose(seed, 500)), max_tokens=1)
        if seed % 6 == 5:
            server.restart()
    assert 10_000 < sum(file.stat().st_size for file in folder.glob("*.trace.json")) <= 20 << 10
    assert prose(11, 500) in traces(folder)[-1]["request"] and (folder / "notes.json").exists()


@pytest.fixture
def traced(start, tmp_path):
    """Traces of a conversation to delete, of a request of no conversation that quotes it, and of another one."""
    folder = tmp_path / "trace"
    server = start("--trace", folder)
    deleted = server.chat(asking("swordfish")).hearth["conversation"]
    server.http.post("/v1/messages/count_tokens", json={"messages": asking("swordfish")})
    server.chat(asking("another"))
    traces(folder, 3)
    return server, folder, deleted


@pytest.mark.parametrize("way", ["server", "command", "clear"])
def test_a_deletion_reaches_the_trace_without_being_told_of_it(traced, way):
    server, folder, deleted = traced
    if way == "server":
        assert server.http.post(f"/v1/cache/conversations/{deleted}/delete").status_code == 200
    else:
        server.stop()
        action = ["rm", deleted] if way == "command" else ["clear"]
        assert hearth("cache", *action, "--cache-dir", server.cache_dir).returncode == 0
    assert ["another" in one["request"] for one in traces(folder)] == ([] if way == "clear" else [True])


@pytest.mark.parametrize("way", ["server", "command"])
def test_a_deletion_that_a_kill_cut_short_reaches_the_trace_at_the_next_start(traced, tmp_path, way):
    server, folder, deleted = traced
    server.restart()
    places = {folder: tmp_path / "traces-before", server.store: tmp_path / "store-before"}
    for place, copy in places.items():
        shutil.copytree(place, copy)
    server.http.post(f"/v1/cache/conversations/{deleted}/delete")
    server.stop()
    for place, copy in places.items():  # as if only the tombstone had been written
        shutil.copytree(copy, place, dirs_exist_ok=True)
    if way == "server":
        server.start()
    else:
        assert hearth("cache", "prune", "--cache-dir", server.cache_dir).returncode == 0
    assert ["another" in one["request"] for one in traces(folder)] == [True]

    # It is done once, so a trace of no conversation outlives later starts.
    server.restart() if way == "server" else server.start()
    server.http.post("/v1/messages/count_tokens", json={"messages": asking("later")})
    traces(folder, 2)
    server.restart()
    assert len(traces(folder)) == 2


def test_nothing_is_traced_unless_it_is_asked_for_and_a_bad_folder_is_refused(server, tiny):
    server.chat(asking("Go"))
    assert not list(server.cache_dir.parent.rglob("*trace*"))
    done = hearth("serve", tiny, "--port", "0", "--trace", tiny / "trace")
    assert done.returncode == 1 and "cannot make" in done.stderr
