"""Has a model of random weights write under a schema."""

import json

import jsonschema
from hearth_server import END_OF_TURN

# Left alone, it would take hundreds of tokens to end a string or a number. A token below 256 is that byte.
BRIEF = {ord('"'): 6, ord(","): 3, ord("}"): 3, ord("]"): 3, ord("@"): 4, ord("."): 2, END_OF_TURN: 5}


def validate(value, schema):
    jsonschema.validate(value, schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)


def random_json(server, schema, seed, strict=False):
    answer = server.chat(
        [{"role": "user", "content": "Go"}],
        response_format={"type": "json_schema", "json_schema": {"name": "s", "schema": schema, "strict": strict}},
        logit_bias=BRIEF,
        **{
            "temperature": 1,
            "seed": seed,
            "max_tokens": 4000,
            "extra_body": {"top_k": 0, "top_p": 1, "presence_penalty": 0},
        },
    )
    assert answer.choices[0].finish_reason == "stop", answer.choices[0].message.content
    return json.loads(answer.choices[0].message.content)
