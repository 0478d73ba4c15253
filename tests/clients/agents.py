"""What the tests must know about each client: its first-run settings, its tools and its keys."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from hearth_server import tool_call

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DISABLE_TELEMETRY": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLINE_DISABLE_CLINE_PASS_NOTICE": "1",
    "CLINE_NO_AUTO_UPDATE": "1",
    "CLINE_TELEMETRY_DISABLED": "1",
    "OPENCLAW_NO_AUTO_UPDATE": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "PI_OFFLINE": "1",
    "PI_TELEMETRY": "0",
    "QWEN_USAGE_STATISTICS_ENABLED": "false",
}


@dataclass
class Modes:
    key: str  # goes to the next one
    plan: str  # a pattern for the foot of the screen
    work: str


@dataclass
class Agent:
    name: str
    # Files under the home folder, given the project's. They answer the first-run questions and allow the tools.
    settings: Callable[[Path], dict[str, str]]
    ready: str  # on the screen once it takes input
    shell: Callable[[str], str]
    write: Callable[[Path, str], str]
    resume: Callable[[Path], list[str]]  # the arguments, given the home folder
    keeps: set[str]  # of a reply interrupted in its "text" or in its "reasoning", which it sends back
    afresh: tuple[str, ...] = ()  # the arguments for a new conversation
    quit: str = "/exit"
    interrupt: list[str] = field(default_factory=lambda: ["Escape"])
    hangs_up: bool = True  # at every interrupt
    stamps_messages: bool = False  # with their time in the present zone, so the zone must not change
    rules: str = "AGENTS.md"
    rereads_rules: bool = True  # by the time of a resume, or else it sends the system text that it stored
    spares: tuple[str, ...] = ()  # which of the first two lists its compaction leaves whole
    reload: str | None = None  # the command that makes it read the rules again
    modes: Modes | None = None
    subagent: Callable[[str], str] | None = None
    # The reply to a tool result which says that the subagent has started in the background.
    await_subagent: Callable[[str], str] = lambda _result: "I will wait for it."
    compact: str | None = "/compact"
    summary: Callable[[str], str] = lambda text: text


def claude_settings(project):
    state = {"hasCompletedOnboarding": True, "hasSeenAutoDefaultNudge": True}
    state["projects"] = {str(project): {"hasTrustDialogAccepted": True}}
    permissions = {"defaultMode": "default", "allow": ["Bash", "Write"]}
    return {".claude.json": json.dumps(state), ".claude/settings.json": json.dumps({"permissions": permissions})}


def codex_settings(project):
    lines = ['approval_policy = "never"', 'sandbox_mode = "danger-full-access"', "check_for_update_on_startup = false"]
    lines += ["[analytics]", "enabled = false", f'[projects."{project}"]', 'trust_level = "trusted"']
    return {".codex/config.toml": "\n".join(lines) + "\n"}


def codex_wait(result):
    return tool_call("multi_agent_v1.wait_agent", targets=json.dumps(re.findall(r'"agent_id":"(.*?)"', result)))


def pi_settings(_project):
    # By default it would keep 20,000 tokens through a compaction, which is all of this day.
    return {".pi/agent/settings.json": json.dumps({"compaction": {"keepRecentTokens": 2000}})}


def qwen_settings(_project):
    settings = {"general": {"enableAutoUpdate": False}, "tools": {"approvalMode": "yolo"}}
    return {".qwen/settings.json": json.dumps(settings)}


def openclaw_settings(project):
    defaults = {"workspace": str(project), "skipBootstrap": True}
    return {".openclaw/openclaw.json": json.dumps({"agents": {"defaults": defaults}})}


def cline_resume(home):
    return ["--id", max(path.name for path in (home / ".cline/data/sessions").iterdir() if "__" not in path.name)]


AGENTS = {
    agent.name: agent
    for agent in [
        Agent(
            "claude",
            claude_settings,
            ready="for shortcuts",
            shell=lambda command: tool_call("Bash", description="Read the list", command=command),
            write=lambda path, text: tool_call("Write", content=text, file_path=path),
            keeps={"text"},
            resume=lambda _home: ["--continue"],
            rules="CLAUDE.md",
            modes=Modes("BTab", plan="plan mode on", work="manual mode on"),
            subagent=lambda task: tool_call("Agent", description="Count a room", prompt=task),
            summary=lambda text: f"<summary>\n{text}\n</summary>",
        ),
        Agent(
            "codex",
            codex_settings,
            ready="tiny default",
            shell=lambda command: tool_call("exec_command", cmd=command),
            write=lambda path, text: tool_call("exec_command", cmd=f"cat > {path} <<'END'\n{text}\nEND"),
            keeps=set(),
            resume=lambda _home: ["resume", "--last"],
            modes=Modes("BTab", plan="Plan mode", work=r"\A(?![\s\S]*Plan mode)"),
            subagent=lambda task: tool_call("multi_agent_v1.spawn_agent", message=task),
            await_subagent=codex_wait,
        ),
        Agent(
            "opencode",
            lambda _project: {},
            ready="ctrl+p",
            shell=lambda command: tool_call("bash", description="Read the list", command=command),
            write=lambda path, text: tool_call("write", content=text, filePath=path),
            keeps={"text"},
            resume=lambda _home: ["--continue"],
            interrupt=["Escape", "Escape"],
            modes=Modes("Tab", plan="Plan · tiny", work="Build · tiny"),
            subagent=lambda task: tool_call("task", description="Count a room", prompt=task, subagent_type="general"),
        ),
        Agent(
            "pi",
            pi_settings,
            ready="/131k",
            shell=lambda command: tool_call("bash", command=command),
            write=lambda path, text: tool_call("write", content=text, path=path),
            keeps=set(),
            resume=lambda _home: ["--continue"],
            quit="/quit",
            reload="/reload",
            spares=("cellar",),  # it keeps the latest messages, up to a number of tokens
        ),
        Agent(
            "qwen",
            qwen_settings,
            ready="Type your message",
            shell=lambda command: tool_call("run_shell_command", description="Read the list", command=command),
            write=lambda path, text: tool_call("write_file", content=text, file_path=path),
            keeps={"text", "reasoning"},
            resume=lambda _home: ["--continue"],
            quit="/quit",
            rules="QWEN.md",
            modes=Modes("BTab", plan="plan mode", work="YOLO mode"),
            subagent=lambda task: tool_call("agent", description="Count a room", prompt=task),
            compact="/compress",
            summary=lambda text: f"<state_snapshot>\n{text}\n</state_snapshot>",
        ),
        Agent(
            "hermes",
            lambda _project: {},
            ready="Welcome",
            shell=lambda command: tool_call("terminal", command=command),
            write=lambda path, text: tool_call("write_file", content=text, path=path),
            keeps={"text"},
            resume=lambda _home: ["--continue"],
            quit="/quit",
            interrupt=["C-c"],
            hangs_up=False,
            rereads_rules=False,
            spares=("pantry",),  # its `protect_first_n` is three messages
            subagent=lambda task: tool_call("delegate_task", goal=task),
            compact="/compress",
        ),
        Agent(
            "openclaw",
            openclaw_settings,
            ready="idle",
            shell=lambda command: tool_call("exec", command=command),
            write=lambda path, text: tool_call("write", content=text, path=path),
            keeps=set(),
            resume=lambda _home: [],
            afresh=("chat", "--session", "second"),
            stamps_messages=True,
            compact=None,  # only through its gateway, as are subagents
        ),
        Agent(
            "cline",
            lambda _project: {},
            ready="Plan",
            shell=lambda command: tool_call("run_commands", commands=json.dumps([command])),
            write=lambda path, text: tool_call("editor", new_text=text, path=path),
            keeps=set(),
            resume=cline_resume,
            modes=Modes("Tab", plan="● Plan", work="● Act"),
            subagent=lambda task: tool_call("spawn_agent", systemPrompt="You count jars.", task=task),
        ),
    ]
}
