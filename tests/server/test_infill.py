"""Code completion in an editor, and llama-server's routes for tokens and templates."""

import pytest
from hearth_server import NO_DRAFTS, WARM, Server, events, hearth, prose, wait_for
from infill_models import infilling

BEFORE = "".join(f"{prose(line, 12)}\n" for line in range(40))
AFTER = f"\n{prose(99, 30)}\n"
FILES = [{"filename": "other.py", "text": prose(7, 300)}]
GREEDY = {"temperature": 0, "max_tokens": 4}


@pytest.fixture(scope="module")
def coder(tmp_path_factory):
    return infilling(tmp_path_factory.mktemp("coder"))


@pytest.fixture(scope="module")
def editing(coder, tmp_path_factory):
    server = Server(coder, tmp_path_factory.mktemp("editing"))
    yield server
    server.stop()


def complete(server, before, **more):
    body = {"prompt": before, "suffix": AFTER, "logprobs": 1} | GREEDY | more
    answer = server.http.post("/v1/completions", json=body).json()
    return answer["choices"][0], answer["hearth"]


def infill(server, before, **more):
    body = {"input_prefix": before, "input_suffix": AFTER, "input_extra": FILES, "n_predict": 4, "temperature": 0}
    return server.http.post("/infill", json=body | more)


def prompt_of(server, body):
    return server.http.post("/v1/cache/explain", json=body).json()["prompt"]


def tokens_in(server, text, **more):
    return server.http.post("/tokenize", json={"content": text} | more).json()["tokens"]


def test_each_route_gives_the_model_the_same_layout(editing):
    plain = "<|fim_prefix|>a = <|fim_suffix|>\nb<|fim_middle|>"
    assert prompt_of(editing, {"prompt": "a = ", "suffix": "\nb"}) == plain
    assert prompt_of(editing, {"prompt": "a = ", "suffix": "\nb", "options": {}}) == plain
    body = {"input_prefix": "a ", "prompt": "= ", "input_suffix": "\nb"}
    assert prompt_of(editing, body) == plain
    others = "<|repo_name|>myproject\n<|file_sep|>x.py\nx = 1<|file_sep|>filename\n"
    assert prompt_of(editing, body | {"input_extra": [{"filename": "x.py", "text": "x = 1"}]}) == others + plain


def test_a_marker_in_the_file_stays_text(editing):
    counted = complete(editing, "<|fim_suffix|>", suffix="<|fim_middle|>")[1]["prompt_tokens"]
    assert counted == 3 + sum(
        len(tokens_in(editing, f"<|fim_{end}|>", parse_special=False)) for end in ("suffix", "middle")
    )
    assert counted > 5


@pytest.mark.parametrize("shape", ["tiny", "tiny-mtp", "tiny-attention", "tiny-swa"])
def test_a_keystroke_computes_what_follows_it_and_equals_a_cold_run(start, tmp_path, shape):
    model = infilling(tmp_path, shape)
    server, cold = start(model=model), start("--reuse", "off", "--cache-size", "0", model=model)
    following = len(tokens_in(server, AFTER))
    line = prose(50, 40)
    typed = [line[:count] for count in (1, 2, 3, 20, 40, 60, 79)]
    complete(server, BEFORE)
    # Typing, a backspace, a new line, and the deletion of most of that line.
    steps = [*typed, line[:-1], f"{line}\n{line}", f"{line}\nx"]
    for before, text in zip(["", *steps], steps, strict=False):
        choice, report = complete(server, BEFORE + text)
        expected = complete(cold, BEFORE + text)[0]
        assert choice["text"] == expected["text"]
        assert choice["logprobs"]["token_logprobs"] == pytest.approx(expected["logprobs"]["token_logprobs"], abs=1e-3)
        new = len(tokens_in(server, text.removeprefix(before) if text.startswith(before) else ""))
        # A recurrent state cannot be cut, so a deletion may cost the line before it.
        allowed = len(tokens_in(server, line)) if text.endswith("\nx") else 0
        assert report["prefilled"] <= following + new + WARM + allowed, text


def test_typing_leaves_nothing_in_the_store_or_the_list_and_costs_no_conversation_its_slot(start, coder):
    server = start(*NO_DRAFTS, "--max-num-seqs", "2", model=coder)
    messages = [{"role": "user", "content": prose(1, 400)}]
    messages += [
        server.chat(messages).choices[0].message.model_dump(exclude_none=True),
        {"role": "user", "content": "on"},
    ]
    entries = server.stats()["entries"]
    for seed in range(6):
        complete(server, prose(seed, 200))
        infill(server, prose(seed, 200))
        # As an editor that writes the markers itself.
        complete(server, f"<|fim_prefix|>{prose(seed, 200)}<|fim_suffix|>b<|fim_middle|>", suffix=None)
    assert server.stats()["entries"] == entries
    assert len(server.http.get("/v1/cache/conversations").json()["conversations"]) == 1
    assert server.chat(messages).hearth["tier"] == "resident"
    server.stop()
    assert "1 conversations" in hearth("cache", "ls", "--cache-dir", server.cache_dir).stdout


def test_the_other_files_can_be_computed_ahead_and_outlast_a_move_of_the_cursor(editing):
    files = [{"filename": "new.py", "text": prose(8, 300)}]
    assert infill(editing, "", input_suffix="", input_extra=files, n_predict=0).json()["content"] == ""
    for before in (BEFORE, BEFORE[100:]):
        assert infill(editing, before, input_extra=files).json()["timings"]["cache_n"] > 300


def test_a_keystroke_is_answered_in_the_middle_of_a_long_prefill(start, coder):
    server = start("--ctx-size", "131072", model=coder)
    with server.begin("/v1/completions", {"prompt": prose(3, 120_000)}):
        wait_for(lambda: any(turn["prefilled"] > 0 for turn in server.running()))
        assert complete(server, BEFORE)[0]["finish_reason"]
        assert [turn["phase"] for turn in server.running()] == ["prefill"]


def test_infill_streams_and_gives_the_fields_that_are_asked_for(editing):
    whole = infill(editing, BEFORE).json()
    chunks = list(events(infill(editing, BEFORE, stream=True).text.splitlines()))
    assert "".join(chunk["content"] for chunk in chunks) == whole["content"]
    assert [chunk["stop"] for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    assert (whole["stop_type"], whole["tokens_predicted"]) == ("limit", 4)
    chosen = infill(editing, BEFORE, response_fields=["content", "timings/predicted_n", "absent"]).json()
    assert chosen == {"content": whole["content"], "timings/predicted_n": 4}


def test_a_model_without_the_tokens_says_so(server):
    for path, body, field in [
        ("/v1/completions", {"prompt": "a", "suffix": "b"}, "suffix"),
        ("/api/generate", {"prompt": "a", "suffix": "b"}, "suffix"),
        ("/infill", {"input_prefix": "a", "input_suffix": ""}, "input_suffix"),
    ]:
        response = server.http.post(path, json=body)
        assert (
            response.status_code == 400 and f"{field} cannot be used, since this model has no tokens" in response.text
        )
    assert prompt_of(server, {"prompt": "a", "suffix": ""}) == "a"


def test_tokens_go_both_ways(server):
    text = "<|im_start|>ab é"
    tokens = tokens_in(server, text)
    assert server.http.post("/detokenize", json={"tokens": tokens}).json() == {"content": text}
    pieces = tokens_in(server, text, with_pieces=True)
    assert [one["id"] for one in pieces] == tokens
    assert [one["piece"] for one in pieces] == ["<|im_start|>", "ab", " ", [0xC3], [0xA9]]
    assert tokens[0] not in tokens_in(server, text, parse_special=False)
    assert server.http.post("/detokenize", json={"tokens": [1, 10**6]}).json()["error"]["param"] == "tokens[1]"
    assert server.http.post("/tokenize", json={}).json()["error"]["param"] == "content"


def test_a_template_is_applied_without_running_and_without_the_journal(start_scripted):
    server = start_scripted()
    thinking = {"chat_template_kwargs": {"enable_thinking": True}}
    messages = [{"role": "user", "content": "Hello"}]
    first = server.http.post("/apply-template", json={"messages": messages}).json()["prompt"]
    assert first == prompt_of(server, {"messages": messages}) and server.computed() == 0
    reply = server.chat(messages, max_tokens=99, extra_body=server.says("private\n</think>\n\nHi there") | thinking)
    body = {"messages": [*messages, {"role": "assistant", "content": reply.choices[0].message.content}, *messages]}
    assert "private" in prompt_of(server, body)
    later = server.http.post("/apply-template", json=body).json()["prompt"]
    assert "Hi there" in later and "private" not in later
