"""Conversations with words planted in them, and the search for those words in all that a server has written."""

import random
import struct

from hearth_server import WARM, prose

ROUTE = "/v1/cache/conversations"


def word(seed):
    """Capitals, which are one byte each in the synthetic vocabulary."""
    return "".join(random.Random(seed).choices("BCDFGHJKLMNPQRSTVWXZ", k=14))


def traces(words, *folders):
    """The files that have any of the words, as text or as tokens."""
    forms = [form for each in words for form in (each.encode(), struct.pack(f"<{len(each) - 1}i", *each[1:].encode()))]
    found = []
    for file in (file for folder in folders for file in folder.rglob("*")):
        try:
            content = file.read_bytes()
        except (FileNotFoundError, IsADirectoryError):
            continue
        if any(form in content for form in forms):
            found.append(file)
    return found


def keys_file(folder, **groups):
    """The flags for a server with these people."""
    (folder / "keys").write_text("".join(f"{name} {key_of(name)} {group}\n" for name, group in groups.items()))
    return ["--api-keys", folder / "keys", "--api-key", key_of("boss")]


def key_of(name):
    return f"key-of-sixteen-characters-{name}"


def rows(http, person="boss", **query):
    answer = http.get(ROUTE, params=query, headers={"x-api-key": key_of(person)}).raise_for_status().json()
    assert "warning" not in answer
    return answer["conversations"]


class Chat:
    """One conversation of an app that names its sessions. Its methods take a client of a server or of a balancer."""

    def __init__(self, session, person="boss", messages=None):
        self.session, self.person, self.id = session, person, None
        self.ids = set()  # an edit that goes back on another replica can begin a second thread of the same row
        self.messages = list(messages or [{"role": "system", "content": prose(0, 300)}])
        self.headers = {"x-session-id": session, "x-api-key": key_of(person)}

    def say(self, http, text, **more):
        self.messages.append({"role": "user", "content": text})
        body = {"messages": self.messages, "max_tokens": 16, "temperature": 0} | more
        answer = http.post("/v1/chat/completions", json=body, headers=self.headers).raise_for_status().json()
        self.messages.append(answer["choices"][0]["message"])
        self.id = answer["hearth"]["conversation"]
        self.ids.add(self.id)
        return answer["hearth"]

    def is_warm(self, http):
        return self.say(http, "go on")["prefilled"] <= WARM

    def change(self, http, verb):
        return http.post(f"{ROUTE}/{self.id}/{verb}", headers=self.headers)

    def delete(self, http):
        assert self.change(http, "delete").raise_for_status().json()["warning"] == ""
