"""JSON output and strict tools, under a model of random weights."""

import datetime
import enum
import ipaddress
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Annotated, Literal

import openai
import pytest
from dialects import APIS, Talk
from hearth_server import WARM, prose
from pydantic import BaseModel, Field
from random_outputs import random_json, validate

HELLO = [{"role": "user", "content": "Hello"}]
SHORT = {"type": "string", "minLength": 1, "maxLength": 6}
BY_HAND = [
    {"type": "object", "properties": {"a": SHORT, 'b"': {"type": "number"}, "é": {"const": [1]}}, "required": ['b"']},
    {"type": "array", "items": {"anyOf": [SHORT, {"type": ["integer", "null"]}]}, "minItems": 2, "maxItems": 3},
    {"prefixItems": [{"type": "boolean"}, {"enum": ["x", 2]}], "type": "array"},
    {"$defs": {"n": {"properties": {"next": {"$ref": "#/$defs/n"}}, "type": "object"}}, "$ref": "#/$defs/n"},
    {"allOf": [{"properties": {"a": SHORT}, "required": ["a"]}, {"properties": {"b": SHORT}, "required": ["b"]}]},
]


class Colour(enum.StrEnum):
    RED = "red"
    GREEN = "green"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"]
    weight: float = Field(gt=0, lt=0.5)


class Owner(BaseModel):
    name: str = Field(pattern=r"^[A-Z][a-z]+$", max_length=8)
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(min_length=1, max_length=3)
    likes: dict[Colour, bool]
    friend: "Owner | None" = None


class Record(BaseModel):
    id: uuid.UUID
    day: datetime.date
    when: datetime.datetime
    wait: datetime.timedelta
    host: ipaddress.IPv4Address | ipaddress.IPv6Address
    place: tuple[int, Colour]
    notes: dict[str, int]


@pytest.mark.parametrize("model", [Owner, Record])
def test_pydantic_reads_all_that_is_written_under_its_schemas(server, model):
    schema = model.model_json_schema()
    for seed in range(5):
        value = random_json(server, schema, seed, strict=True)
        validate(value, schema)
        model.model_validate_json(json.dumps(value))


def test_all_that_is_written_under_zods_schemas_and_ours_is_valid(server):
    modules = {"NODE_PATH": str(Path(sys.prefix) / "lib/node_modules")}
    script = Path(__file__).with_name("zod_schemas.js")
    from_zod = json.loads(
        subprocess.run(["node", script], env=os.environ | modules, capture_output=True, check=True).stdout
    )
    for schema in [*from_zod, *BY_HAND]:
        for seed in range(3):
            validate(random_json(server, schema, seed, strict=True), schema)


def test_a_model_that_loves_white_space_still_ends_its_value(server):
    schema = {"type": "object", "properties": {key: {"type": "null"} for key in "abc"}, "required": list("abc")}
    output = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
    answer = server.chat(HELLO, response_format=output, max_tokens=60, logit_bias={9: 100, 10: 90})
    assert json.loads(answer.choices[0].message.content) == dict.fromkeys("abc")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_the_model_is_shown_the_schema_and_obeys_it_and_the_next_turns_are_warm(server, api, stream):
    fields = {"colour": {"type": "string", "pattern": "^[0-9a-f]{6}$", "description": "six hex digits"}}
    fields |= {"stars": {"type": "integer", "minimum": 1, "maximum": 5}, "day": {"type": "string", "format": "date"}}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    talk = Talk(server, api, stream)
    held = 0
    for turn, wanted in enumerate([schema, {"enum": ["yes"]}, schema]):
        answer = talk.ask(prose(f"{api}{stream}{turn}", 200), schema=wanted)
        assert held - answer.report["cached_tokens"] <= WARM and (turn == 0 or answer.report["miss"] is None)
        held = answer.report["prompt_tokens"] + answer.report["completion_tokens"]
        validate(json.loads(answer.text), wanted)
    output = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
    prompt = server.http.post("/v1/cache/explain", json={"messages": HELLO, "response_format": output}).json()["prompt"]
    assert "six hex digits" in prompt.partition("Hello")[2]


def test_keys_may_come_in_the_models_own_order(scripted):
    schema = {"type": "object", "properties": {"end": {"type": "integer"}, "start": {"type": "integer"}}}
    for api in APIS:
        answer = Talk(scripted, api, False).ask("Go", schema=schema, **scripted.says('{"start": 1, "end": 2}'))
        assert json.loads(answer.text) == {"start": 1, "end": 2}


def test_under_strict_a_keyword_that_cannot_be_enforced_is_named(server):
    schema = {"type": "object", "properties": {"a": {"type": "array", "maxItems": 0, "uniqueItems": True}}}
    with pytest.raises(openai.BadRequestError, match="uniqueItems") as refusal:
        random_json(server, schema, 0, strict=True)
    assert refusal.value.param == "response_format"
    assert random_json(server, schema, 0) in ({}, {"a": []})
    function = {"name": "run", "strict": True}
    for path, body in {
        "/v1/chat/completions": {"messages": HELLO, "tools": [{"function": function | {"parameters": schema}}]},
        "/v1/responses": {"input": "Go", "tools": [function | {"parameters": schema}]},
        "/v1/messages": {"messages": HELLO, "tools": [function | {"input_schema": schema}]},
    }.items():
        response = server.http.post(path, json=body)
        assert response.status_code == 400 and "run: its uniqueItems" in response.json()["error"]["message"]


@pytest.mark.parametrize(
    "schema", [{"$ref": "#"}, {"$ref": "#/nowhere"}, {"type": "float"}, {"anyOf": [{"$ref": "#"}]}]
)
def test_a_schema_that_cannot_be_enforced_is_refused(server, schema):
    with pytest.raises(openai.BadRequestError) as refusal:
        random_json(server, schema, 0)
    assert refusal.value.param == "response_format"
