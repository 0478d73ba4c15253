"""One conversation with tools in any of the three APIs, streamed or not, through the makers' SDKs."""

import json
from dataclasses import dataclass

APIS = ["chat", "responses", "messages"]


@dataclass
class Answer:
    text: str
    calls: list
    report: dict


class Talk:
    """`tools` maps each name to its schema. The history grows as an agent's would."""

    def __init__(self, server, api, stream, tools=None):
        self.server, self.api, self.stream, self.tools = server, api, stream, tools or {}
        self.history = []

    def ask(self, question=None, thinking=False, schema=None, max_tokens=4000, **extra):
        if question:
            self.history.append({"role": "user", "content": question})
        extra["chat_template_kwargs"] = {"enable_thinking": thinking}
        text, calls = getattr(self, self.api)(schema, max_tokens, {"model": "m", "extra_body": extra})
        return Answer(text, calls, self.server.http.get("/v1/cache/turns").json()["recent"][-1])

    def chat(self, schema, max_tokens, options):
        options |= {"messages": self.history, "max_tokens": max_tokens}
        if self.tools:
            options["tools"] = [
                {"type": "function", "function": {"name": n, "parameters": p}} for n, p in self.tools.items()
            ]
        if schema:
            options["response_format"] = {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}
        if self.stream:
            with self.server.openai.chat.completions.stream(**options) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = self.server.openai.chat.completions.create(**options).choices[0].message
        calls = message.tool_calls or []
        self.history.append(message.model_dump(exclude_none=True))
        self.history += [{"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in calls]
        return message.content or "", [(call.function.name, json.loads(call.function.arguments)) for call in calls]

    def responses(self, schema, max_tokens, options):
        options |= {"input": self.history, "max_output_tokens": max_tokens}
        options["tools"] = [
            {"type": "function", "name": n, "parameters": p, "strict": False} for n, p in self.tools.items()
        ]
        if schema:
            options["text"] = {"format": {"type": "json_schema", "name": "s", "schema": schema}}
        if self.stream:
            response = list(self.server.openai.responses.create(stream=True, **options))[-1].response
        else:
            response = self.server.openai.responses.create(**options)
        if response.error:
            raise RuntimeError(response.error.message)
        calls = [item for item in response.output if item.type == "function_call"]
        self.history += [item.model_dump(exclude_none=True) for item in response.output]
        self.history += [{"type": "function_call_output", "call_id": call.call_id, "output": "ok"} for call in calls]
        return response.output_text, [(call.name, json.loads(call.arguments)) for call in calls]

    def messages(self, schema, max_tokens, options):
        options |= {"messages": self.history, "max_tokens": max_tokens}
        options["tools"] = [{"name": name, "input_schema": given} for name, given in self.tools.items()]
        if schema:
            options["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        if self.stream:
            with self.server.anthropic.messages.stream(**options) as stream:
                blocks = stream.get_final_message().content
        else:
            blocks = self.server.anthropic.messages.create(**options).content
        calls = [block for block in blocks if block.type == "tool_use"]
        self.history.append({"role": "assistant", "content": [block.model_dump(exclude_none=True) for block in blocks]})
        if calls:
            results = [{"type": "tool_result", "tool_use_id": call.id, "content": "ok"} for call in calls]
            self.history.append({"role": "user", "content": results})
        return "".join(block.text for block in blocks if block.type == "text"), [
            (call.name, call.input) for call in calls
        ]
