"""With the real clients: what `hearth launch` sets takes effect, whatever the user has chosen for other days."""

import json
import re
from pathlib import Path

import pytest

from .agents import AGENTS

ELSEWHERE = "http://127.0.0.1:9"  # in the tests' own namespace, where nothing listens
BALANCER = Path(__file__).parents[2] / "packaging/haproxy/hearth.cfg"
QUESTION = "Which server is this?"

OWN_CLINE = {
    "settings": {"provider": "ollama", "model": "own", "baseUrl": ELSEWHERE},
    "updatedAt": "2026-01-01T00:00:00Z",
    "tokenSource": "manual",
}
OWN_PROVIDER = {
    "claude": {
        ".claude/settings.json": json.dumps(
            {"model": "own", "env": {"ANTHROPIC_BASE_URL": ELSEWHERE, "ANTHROPIC_MODEL": "own"}}
        )
    },
    "codex": {
        ".codex/config.toml": f'model = "own"\nmodel_provider = "own"\nanalytics.enabled = false\n'
        f'[model_providers.own]\nname = "own"\nbase_url = "{ELSEWHERE}"\n'
    },
    "opencode": {
        ".config/opencode/opencode.json": json.dumps(
            {
                "$schema": "https://opencode.ai/config.json",
                "model": "own/own",
                "provider": {"own": {"options": {"baseURL": ELSEWHERE}, "models": {"own": {}}}},
            }
        )
    },
    "pi": {".pi/agent/settings.json": json.dumps({"defaultProvider": "own", "defaultModel": "own"})},
    "qwen": {
        ".qwen/settings.json": json.dumps(
            {"$version": 4, "model": {"name": "own"}, "security": {"auth": {"selectedType": "anthropic"}}}
        )
    },
    "hermes": {".hermes/config.yaml": f"model:\n  provider: custom\n  default: own\n  base_url: {ELSEWHERE}/v1\n"},
    "openclaw": {
        ".openclaw/openclaw.json": json.dumps(
            {
                "agents": {"defaults": {"model": "own/own", "workspace": "~/desk"}},
                "models": {"providers": {"own": {"baseUrl": ELSEWHERE, "models": [{"id": "own", "name": "own"}]}}},
            }
        )
    },
    "cline": {
        ".cline/data/settings/providers.json": json.dumps(
            {"version": 1, "lastUsedProvider": "ollama", "providers": {"ollama": OWN_CLINE}}
        )
    },
}
INSTRUCTIONS = {
    "claude": ".claude/CLAUDE.md",
    "codex": ".codex/AGENTS.md",
    "opencode": ".config/opencode/AGENTS.md",
    "pi": ".pi/agent/AGENTS.md",
    "qwen": ".qwen/QWEN.md",
    "hermes": ".hermes/SOUL.md",
    "openclaw": "desk/AGENTS.md",
    "cline": ".cline/rules/jars.md",
}
ONE_QUESTION = {
    "claude": ["--print"],
    "codex": ["exec", "-c", "model_reasoning_effort=low"],
    "opencode": ["run"],
    "pi": ["--print"],
    "qwen": ["--prompt"],
    "hermes": ["--oneshot"],
    "openclaw": ["agent", "--local", "--agent", "main", "--message"],
    "cline": ["--auto-approve", "false"],
}


@pytest.mark.parametrize("name", AGENTS)
def test_the_users_provider_gives_way_and_their_instructions_stay(seat, name):
    desk = seat(name)
    desk.write(OWN_PROVIDER[name] | {INSTRUCTIONS[name]: "Count jars in dozens."})
    desk.expect("only", QUESTION, "Easy.\n</think>\n\nThis is Hearth.")
    assert "This is Hearth." in desk.run(*ONE_QUESTION[name], QUESTION)
    body = desk.proxy.of("only")[0].body
    assert body["model"] == "tiny" and "Count jars in dozens." in json.dumps(body)
    headers = {header.lower() for header in desk.proxy.of("only")[0].headers}
    assert headers & set(re.findall(r"req\.fhdr\(([\w-]*(?:session|affinity)[\w-]*)\)", BALANCER.read_text()))
    assert {path: (desk.home / path).read_text() for path in OWN_PROVIDER[name]} == OWN_PROVIDER[name]
