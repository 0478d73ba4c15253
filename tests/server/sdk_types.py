"""Checks each [API, body] on standard input against the SDKs' types. It runs apart, under the newest SDKs."""

import json
import sys

import anthropic.types
import openai.types
from pydantic import TypeAdapter

TYPES = {
    "chat/completions": (openai.types.chat.ChatCompletion, openai.types.chat.ChatCompletionChunk),
    "completions": (openai.types.Completion, None),
    "responses": (openai.types.responses.Response, openai.types.responses.ResponseStreamEvent),
    "messages": (anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
}
ADAPTERS = {api: [TypeAdapter(one) for one in types] for api, types in TYPES.items()}

for api, streamed, body in json.load(sys.stdin):
    ADAPTERS[api][streamed].validate_json(json.dumps(body), strict=True)
print(openai.__file__)
