"""Which requests are one conversation, and what each adds to the journal."""

import pytest
from hearth_server import WARM, prose

from .test_conversations import cache, listed


def user(text):
    return {"role": "user", "content": text}


def ask(server, messages, reply, **options):
    answer = server.chat(messages, max_tokens=500, extra_body=server.says(reply), **options)
    return answer.choices[0].message.model_dump(exclude_none=True)


@pytest.fixture
def empty(scripted):
    scripted.http.post("/v1/cache/clear").raise_for_status()
    return scripted


@pytest.mark.parametrize("reply", ["Yes.", "Answer {turn}.", prose(0, 80) + " {turn}"], ids=["same", "short", "long"])
def test_a_chat_that_sends_found_text_only_with_its_newest_question_is_one_row_that_grows_evenly(empty, reply):
    history, sizes = [{"role": "system", "content": "Answer from the text."}], []
    for turn in range(60):
        question = f"What of shelf {turn}?"
        said = ask(empty, [*history, user(f"Found:\n{prose(turn, 50)}\n\n{question}")], reply.format(turn=turn))
        history += [user(question), said]
        sizes.append(empty.stats()["journal"]["bytes"])
    assert len(listed(empty)) == 1
    assert sizes[59] - sizes[49] == sizes[19] - sizes[9]


def test_a_chat_that_drops_its_oldest_messages_is_one_row(empty):
    history = []
    for turn in range(8):
        history = [*history[-4:], user(f"Question {turn}")]
        history.append(ask(empty, history, prose(turn, 80)))
    assert len(listed(empty)) == 1


@pytest.mark.parametrize("greeting", [[], [{"role": "assistant", "content": "Welcome."}]])
@pytest.mark.parametrize("replies", [("Good morning.", "Good evening."), ("Hi.", "Hi.")])
def test_two_chats_that_open_with_hello_are_two_rows_and_are_deleted_apart(empty, greeting, replies):
    chats = [[*greeting, user("Hello"), ask(empty, [*greeting, user("Hello")], reply)] for reply in replies]
    for chat, topic in zip(chats, ["zebras", "ledgers"], strict=True):
        for words in [f"Tell me of {topic}", "More"]:
            chat.append(user(words))
            ask(empty, chat, "A reply that is regenerated.")
            chat.append(ask(empty, chat, f"All about {topic}."))
    assert len(listed(empty)) == 2
    (zebras,) = listed(empty, search="zebras")
    cache(empty, "rm", zebras["id"])
    assert (len(listed(empty)), len(listed(empty, search="ledgers"))) == (1, 1)


def test_a_prompt_that_is_warmed_and_then_sent_is_one_row(empty):
    messages = [user(prose(1, 200))]
    empty.http.post("/v1/cache/warm", json={"messages": messages}).raise_for_status()
    assert empty.chat(messages, extra_body=empty.says("Yes.")).hearth["prefilled"] <= WARM
    assert len(listed(empty)) == 1


@pytest.mark.parametrize("raw", [False, True])
def test_the_choices_of_one_request_are_one_row_and_go_with_it(start, raw):
    server = start()
    options = {"n": 4, "temperature": 1.5, "seed": 1, "max_tokens": 60}
    if raw:
        server.openai.completions.create(model="m", prompt=prose(1, 1100), **options)
    else:
        server.chat([user(prose(1, 1100))], **options)
    server.restart()
    (row,) = listed(server)
    cache(server, "rm", row["id"])
    assert not listed(server) and not list(server.store.glob("*.s*"))
    # The frame, a sequence number, the mark, the kind, an id and a flag.
    assert [tombstone.stat().st_size for tombstone in server.store.glob("*.journal")] == [72 + 8 + 16 + 1 + 16 + 1]
