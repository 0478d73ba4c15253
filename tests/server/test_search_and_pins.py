"""A search finds any word of a person's conversations, and a person's pins have a share."""

import pytest
from hearth_server import hearth, prose, tool_call
from planted import Chat, keys_file, rows

TOOLS = [{"type": "function", "function": {"name": "read", "description": "Opens a scroll.", "parameters": {}}}]


def test_every_kind_of_text_is_found_with_its_place(start_scripted):
    server = start_scripted()
    call = {"id": "c", "type": "function", "function": {"name": "read", "arguments": '{"path": "caf\\u00e9.txt"}'}}
    history = [
        {"role": "system", "content": "You are a walrus."},
        {"role": "user", "content": "First question"},
        {"role": "assistant", "content": "An imported reply"},
        {"role": "user", "content": f"{prose(1, 60)} about  the\nokapi {prose(2, 60)}"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "a narwhal"},
    ]
    chat = Chat("one", messages=history)
    thinks = {"tools": TOOLS, "max_tokens": 200, "chat_template_kwargs": {"enable_thinking": True}}
    chat.say(server.http, "newest", **thinks, **server.says(f"a heron\n</think>\n\n{tool_call('read', path='gecko')}"))
    answered = chat.messages[-1]["tool_calls"][0]["id"]
    chat.messages.append({"role": "tool", "tool_call_id": answered, "content": "a lemur"})
    chat.messages[1] = {"role": "user", "content": "First question, edited by a bison"}
    chat.say(server.http, "and then", **thinks, **server.says("hm\n</think>\n\nA tapir."))
    Chat("other").say(server.http, "nothing", **server.says("No."))
    server.restart()

    places = {"walrus": "system", "scroll": "tools", "imported": "assistant", "okapi": "user", "café": "assistant"}
    places |= {"narwhal": "tool", "heron": "reasoning", "gecko": "assistant", "lemur": "tool", "bison": "user"}
    places |= {"tapir": "assistant"}
    (row,) = rows(server.http, search=" ".join(places))
    for (word, place), match in zip(places.items(), row["matches"], strict=True):
        assert match["place"] == place and word in match["excerpt"]
    excerpt = row["matches"][3]["excerpt"]
    assert excerpt[0] == excerpt[-1] == "…" and "about the okapi" in excerpt and len(excerpt) < 130
    shown = hearth("cache", "ls", "--search", "lemur", "--cache-dir", server.cache_dir).stdout
    assert "tool, turn 4: a lemur" in shown


@pytest.mark.parametrize(
    ("text", "search"),
    [("ÉCOLE", "école"), ("Straße", "STRASSE"), ("ΟΔΟΣ", "οδος"), ("e\u0301te\u0301", "ÉTÉ"), ("İzmir", "izmir")],
)
def test_case_and_composition_do_not_matter(server, text, search):
    Chat(text.encode().hex()).say(server.http, f"{'ß' * 100} {text} {prose(1, 100)}")
    (row,) = rows(server.http, search=search)
    assert text in row["matches"][0]["excerpt"]


def test_a_pin_beyond_a_persons_share_is_refused_and_costs_others_nothing(start, tmp_path):
    server = start(*keys_file(tmp_path, ann="", bob=""), "--cache-size", "12M")
    hers = [Chat(f"ann {number}", "ann") for number in range(8)]
    answers = []
    for number, chat in enumerate(hers):
        chat.say(server.http, prose(number + 1, 1500))
        answers.append(chat.change(server.http, "pin"))
    pinned = sum(answer.status_code == 200 for answer in answers)
    assert 0 < pinned < 8 and [answer.status_code for answer in answers[pinned:]] == [409] * (8 - pinned)
    assert "their share is 3" in answers[-1].json()["error"]["message"]
    his = Chat("bob", "bob")
    his.say(server.http, prose(20, 1500))
    assert his.change(server.http, "pin").status_code == 200
    hers[0].change(server.http, "unpin").raise_for_status()
    assert hers[-1].change(server.http, "pin").status_code == 200
