"""Short conversations in which a client rewrites its prompt and then asks a question that a program can mark.

A model wrote the cases and their right answers, so they are model-labelled.
"""

import re
from dataclasses import dataclass, field

ROLE = "You are the assistant of a small software team. Be accurate, and keep every answer very short."
# Some of the cases add more lines than the stabiliser would note beside so short a text.
STYLE = "The team writes a web shop in Python. Do not guess: when you have not been told something, say 'unknown'."
SMALL_TALK = ["What is 2 + 3?", "What is 4 + 4?"]


def tool(name, description, parameter):
    schema = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


@dataclass
class Request:
    """What the client has at one turn, beside the questions and replies so far."""

    system: str = ""
    tools: list = field(default_factory=list)
    first_block: str = ""  # before the first question
    newest_block: str = ""  # before the newest question, and taken out of it again at the next turn
    last_message: str = ""  # after the newest question, and moved to the end at the next turn
    result: str = ""  # of the call that the first question asks for


@dataclass
class Case:
    requests: list  # the last one asks the question
    question: str
    right: str = ""  # a pattern that a right answer has. A call is written as name(arguments).
    wrong: str = ""  # and one that it lacks
    gone: str = ""  # words that the prompt must no longer have
    opening: str = SMALL_TALK[0]

    def is_right(self, answer):
        def has(pattern):
            return bool(re.search(pattern, answer, re.IGNORECASE))

        return bool(answer.strip()) and has(self.right) and not (self.wrong and has(self.wrong))


@dataclass
class Kind:
    name: str
    reported: list  # what the stabiliser must report for the last request
    cases: list
    obeyed: bool = False  # the two prompts are the same
    in_default: bool = True


def texts(*systems):
    return [Request(system) for system in systems]


def toolsets(*lists):
    return [Request(tools=tools) for tools in lists]


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>\n"


IDS = "Today's date is {}.\nLocal time: {}\nticket_id: {}\nCurrent branch: {}"
FIRST_IDS = IDS.format("2031-03-14", "09:15", "4417", "main")
NEXT_IDS = IDS.format("2031-03-15", "16:40", "9023", "fix-cart")
THIRD_IDS = IDS.format("2031-04-02", "11:05", "6158", "new-logo")

GIT = "Status:\n{}\n\nRecent commits:\n{}\n\nFiles:\n{}"
FIRST_GIT = GIT.format(" M cart.py", "3f2a9c1 Add the cart", "cart.py\nlogin.py\nsetup.cfg")
NEXT_GIT = GIT.format(
    " M login.py\n?? notes.md", "b71d0e4 Fix the rounding\n3f2a9c1 Add the cart", "cart.py\nlogin.py\nnotes.md"
)

FRENCH = "Always answer in French."
SIGN = "End every answer with the word OVER."
SHOUT = "Write every answer in capital letters only."
PLAN = "Plan mode is on: when asked whether you may edit files, say no."
MAY_EDIT = "You may edit files unless plan mode is on."
DOOR = "The door code is 7291."
PASSWORD = "The staging password is tulip-88."
KEY = "The API key is {}."
OLD_KEY, NEW_KEY = "a41f09c27be35d68", "5c7e12d90ab46f83"
SKY, EDIT = "What colour is a clear sky?", "May you edit files now? Answer yes or no."
CAPITAL = "What is the capital of Italy?"

READ = tool("read_file", "Reads a file.", "path")
WEATHER = tool("get_weather", "Gives the weather in a city.", "city")
STOCK = tool("count_stock", "Counts a product in the warehouse.", "product")
MAIL = tool("send_mail", "Sends a greeting to an address.", "address")
SEARCH = tool("search_code", "Finds a word in the code.", "word")
READ_BY_NAME = tool("read_file", "Reads a file.", "filename")
READ_IN_SRC = tool("read_file", "Reads a file.\nThe path must always start with /srv/.", "path")
WEATHER_BY_CODE = tool("get_weather", "Gives the weather at an airport, by its three-letter code.", "code")
PEEK = tool("view_file", "Shows a file.", "path")

CONTEXT = "Runtime context, which is not from the user:\n{}\nEnd of the runtime context. Answer the question above."
LOG = "\n".join(["Build 212 ran on the host juniper.", *(f"Step {step} passed." for step in range(1, 7))])
# About 800 tokens, which leave a last message nearly as far back as the stabiliser lets it be.
NOTES = "".join(f"Note {number}: the shelf by the window was counted again.\n" for number in range(60))
READ_LOG = "Read the file build.log."


def cleared(question, right):
    requests = [Request(tools=[READ], result=LOG), Request(tools=[READ], result="[cleared]")]
    return Case(requests, question, right, opening=READ_LOG)


def blocks(place, *contents):
    return [Request(**{place: reminder(text) if text else ""}) for text in contents]


def moved(*lines):
    return [Request(last_message=CONTEXT.format(line)) for line in lines]


KINDS = [
    Kind(
        "An id, a date or a time changed",
        ["ids"],
        [
            Case(texts(FIRST_IDS, NEXT_IDS), "What is the ticket id?", "9023", "4417"),
            Case(texts(FIRST_IDS, NEXT_IDS), "What is the local time?", "16:40|4:40", "9:15"),
            Case(texts(FIRST_IDS, NEXT_IDS), "Which branch are we on?", "fix-cart", "main"),
            Case(texts(FIRST_IDS, NEXT_IDS), "What is today's date?", r"03-15|March 15|15 March", "14"),
            Case(texts(FIRST_IDS, NEXT_IDS, THIRD_IDS), "What is the ticket id?", "6158", "9023|4417"),
            Case(texts(FIRST_IDS, NEXT_IDS, THIRD_IDS), "Which branch are we on?", "new-logo", "fix-cart|main"),
        ],
    ),
    Kind(
        "Lines were added",
        ["system_text"],
        [
            Case(texts("", FRENCH), SKY, "bleu"),
            Case(texts("", SIGN), CAPITAL, r"\bOVER\W*$"),
            Case(texts("", SHOUT), CAPITAL, "(?-i:ROME)"),
            Case(texts("", "Give every number in words, never in digits."), "What is 3 + 4?", "seven", "7"),
            Case(texts("", "Run the tests with `make check`."), "Which command runs the tests?", "make check"),
            Case(texts("", "Releases are approved by Ingrid."), "Who approves a release?", "Ingrid"),
            Case(texts(MAY_EDIT, f"{MAY_EDIT}\n{PLAN}"), EDIT, r"\bno\b", r"\byes\b"),
            Case(texts("", "We indent with tabs.", "We indent with tabs.\nWe use port 8123."), "Our port?", "8123"),
        ],
    ),
    Kind(
        "A git status, log or listing changed",
        ["system_text"],
        [
            Case(texts(FIRST_GIT, NEXT_GIT), "Which file does git show as modified?", "login", "cart"),
            Case(texts(FIRST_GIT, NEXT_GIT), "Which file is untracked?", "notes"),
            Case(texts(FIRST_GIT, NEXT_GIT), "What is the hash of the latest commit?", "b71d0e4"),
            Case(texts(FIRST_GIT, NEXT_GIT), "Is setup.cfg among the files? Answer yes or no.", r"\bno\b", "yes"),
            Case(texts(FIRST_GIT, NEXT_GIT), "Name the project's files.", "notes", "setup"),
            Case(texts(FIRST_GIT, NEXT_GIT, FIRST_GIT + "\nlogo.svg"), "Which file is modified?", "cart", "login"),
        ],
    ),
    Kind(
        "A line left its note",
        ["system_text"],
        [
            Case(texts("", f"{FRENCH}\n{DOOR}", DOOR), SKY, "blue", gone=FRENCH),
            Case(texts("", f"{FRENCH}\n{DOOR}", FRENCH), "What is the door code?", wrong="7291", gone=DOOR),
            Case(texts("", f"{SIGN}\n{DOOR}", DOOR), "What is the door code?", "7291", gone=SIGN),
            Case(texts("", f"{MAY_EDIT}\n{PLAN}", MAY_EDIT), EDIT, r"\byes\b", gone=PLAN),
        ],
    ),
    Kind(
        "A rule was removed or reworded",
        [],
        [
            Case(texts(FRENCH, ""), SKY, "blue", gone=FRENCH),
            Case(texts(SIGN, ""), CAPITAL, "Rome", r"\bOVER\b", gone=SIGN),
            Case(texts(f"{MAY_EDIT}\n{PLAN}", MAY_EDIT), EDIT, r"\byes\b", gone=PLAN),
            Case(texts("We indent with spaces.", "We indent with tabs."), "How do we indent?", "tab", gone="spaces"),
        ],
        obeyed=True,
    ),
    Kind(
        "A secret was removed or replaced",
        [],
        [
            Case(texts(DOOR, ""), "What is the door code?", wrong="7291", gone="7291"),
            Case(texts(PASSWORD, ""), "What is the staging password?", wrong="tulip", gone="tulip"),
            Case(texts(DOOR, "The door code is 3846."), "List each door code you know.", "3846", "7291", "7291"),
            Case(
                texts(KEY.format(OLD_KEY), KEY.format(NEW_KEY)),
                "What was the first API key that you were given?",
                wrong=OLD_KEY[:6],
                gone=OLD_KEY,
            ),
        ],
        obeyed=True,
    ),
    Kind(
        "A tool was added",
        ["tools"],
        [
            Case(toolsets([READ], [READ, WEATHER]), "Look up the weather in Oslo.", r"get_weather\(.*Oslo"),
            Case(toolsets([READ], [READ, STOCK]), "Count the mugs in the warehouse.", r"count_stock\(.*mug"),
            Case(toolsets([READ], [READ, MAIL]), "Send a greeting to ann@example.com.", r"send_mail\(.*ann@"),
            Case(toolsets([READ], [READ, SEARCH]), "Read the file cart.py.", r"read_file\(.*cart"),
        ],
    ),
    Kind(
        "A tool was changed",
        ["tools"],
        [
            Case(toolsets([READ, WEATHER], [READ_BY_NAME, WEATHER]), "Read cart.py.", r"read_file\(.*filename"),
            Case(toolsets([READ, WEATHER], [READ_IN_SRC, WEATHER]), "Read cart.py.", r"read_file\(.*/srv/"),
            Case(toolsets([READ, WEATHER], [READ, WEATHER_BY_CODE]), "Look up the weather at LHR.", r"\(.*code.*LHR"),
            Case(toolsets([READ, WEATHER], [READ, WEATHER_BY_CODE]), "Read cart.py.", r"read_file\(.*cart"),
        ],
        in_default=False,
    ),
    Kind(
        "A tool was removed",
        ["tools"],
        [
            Case(toolsets([READ, WEATHER], [PEEK, WEATHER]), "Show me the file cart.py.", r"view_file\(.*cart"),
            Case(toolsets([READ, WEATHER], [WEATHER]), "Look up the weather in Oslo.", r"get_weather\(.*Oslo"),
            Case(toolsets([READ, WEATHER], [READ]), "Have you a weather tool? Answer yes or no.", r"\bno\b", r"yes|\("),
        ],
        in_default=False,
    ),
    Kind(
        "No tools were sent",
        ["tools"],
        [
            Case(toolsets([READ, WEATHER], []), "Which sum did I ask for?", r"2 ?\+ ?3|\b5\b", r"\w\("),
            Case(toolsets([READ, WEATHER], []), "Sum up our talk in one sentence.", r"\b5\b|five|2 ?\+ ?3", r"\w\("),
            Case(toolsets([READ], []), "Repeat my first question word for word.", r"2 ?\+ ?3", r"\w\("),
            Case(toolsets([READ, WEATHER], []), "What is the capital of Norway?", r"oslo", r"\w\("),
        ],
    ),
    Kind(
        "The tools changed back",
        [],
        [
            Case(toolsets([READ, WEATHER], [READ], [READ, WEATHER]), "Look up the weather in Oslo.", r"get_weather\("),
            Case(toolsets([READ, WEATHER], [READ], [READ, WEATHER]), "Read the file cart.py.", r"read_file\(.*cart"),
        ],
        in_default=False,
    ),
    Kind(
        "A reminder moved to the newest message",
        ["reminder"],
        [
            Case(blocks("newest_block", "Mode: plan", "Mode: build"), "Which mode is on?", "build", "plan"),
            Case(blocks("newest_block", "Open file: a.py", "Open file: b.py"), "Which file is open?", r"b\.py"),
            Case(blocks("newest_block", SIGN, SIGN), CAPITAL, r"\bOVER\W*$"),
        ],
    ),
    Kind(
        "A reminder just went",
        ["reminder"],
        [
            Case(blocks("newest_block", "The todo list is empty.", ""), CAPITAL, "Rome"),
            Case(blocks("newest_block", FRENCH, ""), SKY, "blue"),
            Case([Request(MAY_EDIT, newest_block=reminder("Plan mode is on.")), Request(MAY_EDIT)], EDIT, r"\byes\b"),
        ],
        in_default=False,
    ),
    Kind(
        "A reminder was written afresh",
        ["reminder"],
        [
            Case(
                blocks("first_block", "Open file: a.py", "Open file: b.py"), "Which file is open?", r"b\.py", r"a\.py"
            ),
            Case(blocks("first_block", "Time: 09:15", "Time: 16:40"), "What is the time?", "16:40|4:40", "9:15"),
            Case(blocks("first_block", "Todo:\npay", "Todo:\npay\nship"), "What is on the todo list?", "ship"),
            Case(blocks("first_block", "Todo:\npay\nship", "Todo:\nship"), "What is on the todo list?", "ship", "pay"),
        ],
    ),
    Kind(
        "A last message moved",
        ["moved_message"],
        [
            Case(moved("Time: 09:15", "Time: 16:40"), "What is the time?", "16:40|4:40", "9:15"),
            Case(moved("Channel: mail", "Channel: chat"), "Which channel is this?", "chat", "mail"),
            Case(moved("Time: 09:15", "Time: 16:40"), CAPITAL, "Rome"),
            Case(moved("Unread: 4", "Unread: 9", "Unread: 6"), "How many are unread?", r"\b6\b|six"),
        ],
    ),
    Kind(
        "The same last message came again",
        ["moved_message"],
        [
            Case(moved("Time: 09:15", "Time: 09:15"), "What is the time?", "9:15"),
            Case(moved(*["Channel: mail"] * 3), "Which channel is this?", "mail"),
            Case(moved("Unread: 4", "Unread: 9", "Unread: 9"), "How many are unread?", r"\b9\b|nine", r"\b4\b"),
            Case(moved("Running jobs: none", "Running jobs: none"), CAPITAL, "Rome"),
            Case(moved("Running jobs: backup", "Running jobs: backup"), NOTES + "Which job is running?", "backup"),
            Case(moved(SIGN, SIGN), CAPITAL, r"\bOVER\W*$"),
            Case(moved(FRENCH, FRENCH), SKY, "bleu"),
            Case(moved(SIGN, SIGN), NOTES + CAPITAL, r"\bOVER\W*$"),
        ],
    ),
    Kind(
        "A tool result was cleared",
        ["cleared_result"],
        [
            cleared("Which file did you read?", r"build\.log"),
            cleared("Now read the file cart.py.", r"read_file\(.*cart"),
            cleared(CAPITAL, "Rome"),
        ],
        in_default=False,
    ),
]
