import json
import os

import pytest
from hearth_server import WARM, hearth

SMALL = ["--system-tokens", "300", "--reply-tokens", "8"]
STORY = ["cold", "title", "turn", "subagent", "turn", "interrupted", "after interrupt", "edit", "turn", "turn"]


def report(url, *flags):
    done = hearth("bench", "agent", "--url", url, "--json", *SMALL, *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def words(request):
    return sum(len(message["content"].split()) for message in request["messages"])


def test_a_conversation_reaches_its_target_and_hearth_stays_warm(server):
    rows = report(server.url, "--turns", "6", "--target", "3000", "--seed", "1")["requests"]
    assert [row["kind"] for row in rows] == STORY
    assert rows[-1]["prompt_tokens"] == pytest.approx(3000, rel=0.02)
    assert rows[3]["cached_tokens"] > 280, "the subagent shares the system text"
    turns = [row for row in rows if row["kind"] in ("cold", "turn", "after interrupt", "edit")]
    for before, row in zip(turns, turns[1:], strict=False):
        if row["kind"] == "edit":
            assert row["cached_tokens"] < before["prompt_tokens"] - 300 and row["computed_tokens"] < 600
        else:
            assert row["cached_tokens"] >= before["prompt_tokens"] - WARM


def test_a_repeat_is_cold_and_then_warm_in_every_run(server):
    for _ in range(2):
        before = server.stats()["tokens"]["cached"]
        result = report(server.url, "--repeat", "2000")
        cold, again = result["requests"]
        assert cold["computed_tokens"] == pytest.approx(2000, rel=0.05) and again["computed_tokens"] <= WARM
        assert 0 <= server.stats()["tokens"]["cached"] - before - result["total"]["cached_tokens"] <= 2 * WARM


def test_the_requests_are_those_of_an_agent(mock):
    mock.answer = lambda request: [*(mock.delta(content=f"{n} ") for n in range(8)), mock.end()]
    result = report(mock.url, "--turns", "6", "--turn-tokens", "50", "--seed", "7", "--api-key", "k")
    sent = [request["messages"] for request in mock.requests[2:]]
    assert [row["kind"] for row in result["requests"]] == STORY and set(mock.keys) == {"Bearer k"}
    assert sent[2][:2] == sent[0] and sent[2][2]["content"] == "0 1 2 3 4 5 6 7 "
    assert sent[1][0] != sent[0][0] and sent[3][0] == sent[0][0] and len(sent[3]) == 2
    assert sent[6][:-1] == [*sent[5], {"role": "assistant", "content": "0 1 2 3 "}]
    assert sent[7][:-1] == sent[6][:-1] and sent[7][-1] != sent[6][-1]
    assert result["total"]["computed_tokens"] is None and result["total"]["uncounted_requests"] == len(STORY)

    first, mock.requests = mock.requests, []
    report(mock.url, "--turns", "6", "--turn-tokens", "50", "--seed", "7")
    assert mock.requests == first


@pytest.mark.parametrize(
    ("counts", "shown"),
    [
        ({"usage": {"prompt_tokens": 90, "prompt_tokens_details": {"cached_tokens": 70}}}, "90 70 20"),
        ({"usage": {"prompt_tokens": 90}, "timings": {"prompt_n": 20}}, "90 70 20"),
        ({"timings": {"prompt_n": 20, "cache_n": 70}}, "90 70 20"),
        ({"usage": {"prompt_tokens": 90, "prompt_tokens_details": None}}, "90 unknown unknown"),
        ({"usage": "none", "timings": {"prompt_n": "many"}}, "unknown unknown unknown"),
    ],
)
def test_counts_come_from_usage_or_timings(mock, counts, shown):
    mock.answer = lambda request: [mock.delta(content="a"), mock.end(**counts)]
    done = hearth("bench", "agent", "--repeat", "90", env=os.environ | {"HEARTH_URL": mock.url})
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert f"2 repeat {shown} " in lines[-2]
    assert lines[-1].startswith("total " + " ".join(str(2 * int(n)) if n.isdigit() else n for n in shown.split()))


def test_sizes_follow_the_servers_tokenizer(mock):
    mock.answer = lambda request: [mock.end(usage={"prompt_tokens": 3 * words(request) + 11})]
    rows = report(mock.url, "--target", "9000", "--turn-tokens", "1000")["requests"]
    assert rows[-1]["prompt_tokens"] == pytest.approx(9000, abs=10)
    assert rows[0]["prompt_tokens"] == pytest.approx(1300, rel=0.05)


def test_a_failure_keeps_the_rows_before_it(mock):
    mock.answer = lambda request: 400 if len(mock.requests) == 5 else [mock.end()]
    done = hearth("bench", "agent", "--url", mock.url, "--json")
    result = json.loads(done.stdout)
    assert done.returncode == 1 and "status 400: no ␛[31mway" in done.stderr
    assert len(result["requests"]) == 2 and not result["complete"]


def test_each_failure_is_one_line(server, mock, deaf_url):
    mock.answer = lambda request: [mock.delta(content="and then")]
    for flags, said in [
        (["--url", deaf_url], "no server answers"),
        (["--url", mock.url], "did not stream its reply to the end"),
        (["--url", server.url, "--target", "40000"], "context of 32768"),
        (["--url", mock.url, "--target", "100"], "--system-tokens"),
        (["--url", mock.url, "--repeat", "9", "--turns", "2"], "--repeat"),
        (["--url", mock.url, "--target", "9000", "--turns", "2", "--turn-tokens", "2"], "at most two"),
    ]:
        done = hearth("bench", "agent", *flags)
        assert done.returncode == 1 and done.stderr.count("\n") == 1 and said in done.stderr
