"""The judges of the comparison. They need no weights, so the gate runs these."""

import json

import pytest

from ..clients.proxy import Exchange
from .bugs import BUGS
from .meter import judge_calls


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_only_a_fix_passes(bug, tmp_path):
    bug.plant(tmp_path)
    (tmp_path / "test.py").write_text('print("ok")')
    assert not bug.is_fixed(tmp_path)
    (tmp_path / f"{bug.name}.py").write_text("raise SystemExit(0)")
    assert not bug.is_fixed(tmp_path)
    (tmp_path / f"{bug.name}.py").write_text(bug.source.replace(*bug.fix))
    assert bug.is_fixed(tmp_path)


def call(name, *pieces):
    functions = [{"name": name}, *({"arguments": piece} for piece in pieces)]
    return [{"tool_calls": [{"index": 0, "function": function}]} for function in functions]


@pytest.mark.parametrize(
    ("deltas", "verdicts"),
    [
        (call("read", '{"path"', ': "a"}'), [True]),
        (call("read", '{"path": "a'), [False]),
        (call("read", '{"file": "a"}'), [False]),
        (call("open", '{"path": "a"}'), [False]),
        ([{"content": "<tool_"}, {"content": "call>"}], [False]),
        ([{"content": '<tool_call>\n{"name": "read"}\n</tool_call> {"name": "read"}'}], [False, False]),
        ([{"content": "Done."}], []),
    ],
)
def test_a_call_is_well_formed_if_it_fits_an_offered_tool(deltas, verdicts):
    body = {"tools": [{"function": {"name": "read", "parameters": {"type": "object", "required": ["path"]}}}]}
    stream = "".join(f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n" for delta in deltas)
    assert judge_calls(Exchange("", body, None, response=stream.encode())) == verdicts
