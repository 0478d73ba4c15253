"""Runs each libFuzzer target of a build for a while, from these seeds and from what earlier runs have found there."""

import argparse
import json
import math
import re
import subprocess
import sys
from pathlib import Path

SCHEMAS = [
    {"type": "object", "properties": {"a": {"type": ["integer", "null"]}, "b": {"enum": ["x", 1]}}, "required": ["a"]},
    {"$ref": "#/$defs/n", "$defs": {"n": {"anyOf": [{"const": 1}, {"items": {"$ref": "#/$defs/n"}, "maxItems": 3}]}}},
    {"allOf": [{"properties": {"a": {"type": "string", "minLength": 1, "maxLength": 4}}}, {"required": ["a"]}]},
    {"oneOf": [{"type": "array", "prefixItems": [{}, True]}, {"type": "object", "additionalProperties": False}]},
]
TOOL = {"name": "f", "description": "d", "parameters": SCHEMAS[0]}
CALL = {"name": "f", "arguments": '{"a":1}'}
SAMPLING = {"temperature": 1, "top_k": 2, "logit_bias": {"7": 1}, "stop": ["x"], "stream": True, "seed": 1}
REQUESTS = [
    SAMPLING | {"prompt": [1, 2], "logprobs": 2, "max_tokens": 3, "echo": False},
    {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "\u00e9\ud83d"}, {"type": "image_url"}]},
            {"role": "assistant", "reasoning_content": "r", "tool_calls": [{"id": "1", "function": CALL}]},
            {"role": "tool", "tool_call_id": "1", "content": "t"},
        ],
        "tools": [{"type": "function", "function": TOOL}],
        "tool_choice": "required",
        "response_format": {"type": "json_schema", "json_schema": {"schema": {}}},
        "chat_template_kwargs": {"enable_thinking": True},
    },
    {
        "system": [{"type": "text", "text": "s"}],
        "messages": [
            {"role": "assistant", "content": [{"type": "thinking"}, {"type": "tool_use", "name": "f", "input": {}}]},
            {
                "role": "user",
                "content": [{"type": "tool_result", "content": [{"type": "tool_reference", "tool_name": "f"}]}],
            },
        ],
        "tools": [{"name": "f", "input_schema": {}, "defer_loading": True}],
        "thinking": {"type": "enabled", "budget_tokens": 5},
    },
    {
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "u"}, {"type": "input_image"}]},
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "namespace": "n"} | CALL,
            {"type": "custom_tool_call_output", "output": "o"},
        ],
        "tools": [{"type": "namespace", "name": "n", "tools": [TOOL, {"type": "custom", "name": "c"}]}],
        "previous_response_id": "r",
        "text": {"format": {"type": "json_object"}},
    },
]


def checkpoint():
    """The smallest Llama that converts, in the form that safetensors_fuzz.cpp reads."""
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 2, "hidden_size": 2}
    config |= {"intermediate_size": 2, "num_hidden_layers": 1, "num_attention_heads": 1, "max_position_embeddings": 8}
    config |= {"tie_word_embeddings": True, "eos_token_id": 1}
    tokenizer = {"model": {"type": "BPE", "vocab": {"a": 0, "aa": 1}, "merges": ["a a"]}}
    tokenizer |= {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}}
    products = [f"self_attn.{name}_proj" for name in "qkvo"] + [f"mlp.{name}_proj" for name in ("gate", "up", "down")]
    shapes = {"embed_tokens": [2, 2], "norm": [2]} | {f"layers.0.{name}": [2, 2] for name in products}
    shapes |= {f"layers.0.{name}_layernorm": [2] for name in ("input", "post_attention")}
    header, end = {}, 0
    for name, shape in shapes.items():
        begin, end = end, end + 4 * math.prod(shape)
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": [begin, end]}
    tensors = len(as_json(header)).to_bytes(8, "little") + as_json(header) + bytes(end)
    return b"\0".join([as_json(config), as_json(tokenizer), tensors])


def as_json(value):
    return json.dumps(value, separators=(",", ":")).encode()


HISTORY = (
    b"\0Be brief.\nDate: 2026-01-02\nid: 0123456789abcdef0123\10f\1Hi\4so\n</think>\n\nYes."
    b"\1Go\5a</think>b <tool_call>\n<function=f>\n"
    b"\6\1No\4</think><tool_call>\n<function=f>\n</function>\n</tool_call>\3ok"
    b"\7Be brief.\nDate: 2026-01-03\nid: 1123456789abcdef0123      \4x"
)
SEEDS = {
    "cache_file": [bytes([file, 2, 40, 1]) for file in range(8)],
    "history": [bytes([options]) + HISTORY for options in (0, 1, 2, 13, 34, 44, 49)],
    "reply": [bytes([mode]) + b"a\1\nb\2\n\4\n\6\nx\n\13\n\7\n[1]\n\13\n\5\n\3\16" for mode in range(6)],
    "request": [as_json(request) for request in REQUESTS],
    "safetensors": [checkpoint()],
    "schema": [as_json(schema) for schema in SCHEMAS],
}


def fuzz(build, target, seconds):
    folder = build / "fuzz" / target
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", "-timeout=30", f"-artifact_prefix={folder}/"]
    done = subprocess.run([build / f"{target}_fuzz", corpus, *flags], capture_output=True, text=True, errors="replace")
    if done.returncode != 0:
        print(done.stderr[-8000:])
        return False
    runs, edges = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", done.stderr).groups()
    print(f"{target}: {int(runs):,} inputs reached {int(edges):,} edges, and none failed", flush=True)
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--seconds", type=int, default=120, help="for each target")
    parser.add_argument("--targets", nargs="+", choices=SEEDS, default=SEEDS)
    options = parser.parse_args()
    sys.exit(not all([fuzz(options.build, target, options.seconds) for target in options.targets]))
