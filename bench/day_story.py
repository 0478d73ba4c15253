"""One agent's day, as the requests that it sends. The project that it works on is Hearth's own."""

from collections.abc import Callable
from pathlib import Path

Message = dict[str, str]
# Takes the kind of work, the messages and the number of tokens to write, and returns the reply.
Ask = Callable[[str, list[Message], int], str]

ROOT = Path(__file__).parents[1]
# The tokens of each kind of reply. An edit mostly repeats a file, so drafts help with that and with little else.
TOKENS = {"answer": 128, "new code": 160, "edit": 256, "title": 12, "subagent": 96, "summary": 128}


def excerpt(name: str, size: int) -> str:
    text = (ROOT / name).read_text()[:size]
    return text[: text.rindex("\n") + 1]


def opening(role: str, notes: str, date: str) -> Message:
    return {"role": "system", "content": f"{role}\n\nNotes on the project:\n\n{notes}\nToday is {date}."}


def agent(date: str) -> Message:
    role = "You are a coding agent. When you change a file, you write all of it again in one block of code."
    return opening(role, excerpt("docs/design/contributing.md", 5000), date)


def reviewer(date: str) -> Message:
    return opening("You review code for another agent.", excerpt("docs/design/reliability.md", 2500), date)


def with_file(name: str, task: str) -> str:
    return f"This is {name}:\n\n```python\n{excerpt(name, 2200)}```\n\n{task}"


def rename(old: str, new: str) -> str:
    return f"Rename `{old}` to `{new}` in that file, and write the whole file again."


class Day:
    """Each history holds the replies that this very server wrote."""

    def __init__(self, ask: Ask) -> None:
        self.ask = ask
        self.history: list[Message] = []

    def turn(self, kind: str, text: str, history: list[Message] | None = None) -> str:
        history = self.history if history is None else history
        history.append({"role": "user", "content": text})
        reply = self.ask(kind, history, TOKENS[kind])
        history.append({"role": "assistant", "content": reply})
        return reply

    def review(self, name: str, date: str) -> str:
        return self.turn("subagent", with_file(name, "Describe what could go wrong in this code."), [reviewer(date)])

    def before_restart(self) -> None:
        date = "2026-03-02"
        self.history = [agent(date)]
        self.turn("answer", with_file("bench/serving.py", "Explain in words what each function does."))
        self.turn("title", "Give a title to a talk about a server for benchmarks.", [])
        self.turn("edit", rename("route", "path"))
        report = self.review("bench/search.py", date)
        self.turn("new code", f"A reviewer of another file says:\n\n{report}\n\nNow write pytest tests for `Server`.")
        self.turn("edit", with_file("bench/full_store.py", rename("options", "arguments")))
        report = self.review("bench/constraints.py", date)
        summary = self.turn("summary", f"A reviewer says:\n\n{report}\n\nSum up all our work so far, in words.")
        self.history = [agent(date)]
        task = with_file("bench/serving.py", rename("opener", "client"))
        self.turn("edit", f"Our work so far:\n\n{summary}\n\n{task}")

    def after_restart(self) -> None:
        self.turn("answer", "Explain in words what a caller of that file must do after your change.")
        self.history = [agent("2026-03-03")]
        self.turn("edit", with_file("bench/search.py", rename("server", "hearth")))
