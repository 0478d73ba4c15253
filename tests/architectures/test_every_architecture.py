"""Each architecture of which llama.cpp's own tests can write a tiny model, through a server and a restart.

`make test-architectures` runs this. docs/design/families.md has the outcome.
"""

import os
import random
import re
from pathlib import Path

import numpy
import pytest
from hearth_server import WARM, Server, hearth, prose

FOLDER = os.environ.get("HEARTH_ARCHITECTURES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="`make test-architectures` writes the models")
MODELS = sorted(Path(FOLDER).glob("*.gguf")) if FOLDER else []
# All others must be cached.
UNSAVED = {"deepseek4"}
REFUSED = dict.fromkeys(["dream", "llada", "llada-moe", "rnd1"], "one token after another")
REFUSED["cogvlm"] = "ignores the end of a prompt"
CONTEXT = 2048
# Build 9222 reads only a period for these, and libllama needs a layer without a window.
KEYS = dict.fromkeys(
    ["afmoe", "cohere2", "exaone-moe", "gemma3", "olmo2", "plamo3"], {"attention.sliding_window_pattern": 2}
)
# Its window has a test of its own.
KEYS["lfm2"] = {"attention.sliding_window": 0}
# The printable characters, a space and a line break as GPT-2 spells them, and the markers of ChatML.
TOKENS = [*map(chr, range(33, 127)), "Ġ", "Ċ", "ab", "<|im_start|>", "<|im_end|>"]


def fresh_weights(name, stored, rng):
    """Those of llama.cpp's tests are so small that the logits would hardly heed the state."""
    shape = (CONTEXT, stored.shape[1]) if name == "position_embd.weight" else stored.shape
    if stored.dtype.kind != "f":
        return stored
    if name.endswith("scale") or "rope_" in name or ("norm" in name and not name.endswith("bias")):
        return numpy.ones(shape, stored.dtype)
    if name.endswith("ssm_a"):
        return -rng.uniform(0.001, 0.05, shape).astype(stored.dtype)
    size = 0.1 if stored.ndim == 1 else 1 if "embd" in name else shape[-1] ** -0.5
    return (size * rng.standard_normal(shape, numpy.float32)).astype(stored.dtype)


def rewrite(source, path, **keys):
    """The model with a vocabulary that can spell text, a longer context and fresh weights. Returns its architecture."""
    import gguf

    reader = gguf.GGUFReader(source)
    architecture = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(path, architecture)
    # Build 9222 knows a hybrid's layers only by their interval.
    keys = {"context_length": CONTEXT, "full_attention_interval": 2} | KEYS.get(architecture, {}) | keys
    keys = {f"{architecture}.{key}": value for key, value in keys.items()}
    for name, field in reader.fields.items():
        is_empty = field.types[0] == gguf.GGUFValueType.ARRAY and not field.data
        if not (is_empty or name in keys or name.startswith(("GGUF.", "tokenizer.", "general.architecture"))):
            writer.add_key_value(name, field.contents(), *field.types)
    for name, value in keys.items():
        writer.add_uint32(name, value)
    size = len(reader.fields["tokenizer.ggml.tokens"].data)
    tokens = TOKENS + [f"<unused{i}>" for i in range(size - len(TOKENS))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("default")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token.startswith("<|") else 1 for token in tokens])
    writer.add_token_merges(["a b"])
    writer.add_eos_token_id(TOKENS.index("<|im_end|>"))
    rng = numpy.random.default_rng(1)
    for tensor in reader.tensors:
        # With this head it would be a ranking model.
        if not tensor.name.startswith("cls."):
            writer.add_tensor(tensor.name, fresh_weights(tensor.name, tensor.data, rng))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return architecture


def tokens(seed, count):
    return random.Random(seed).choices(range(90), k=count)


def ask(server, prompt):
    """The cached tokens, and the log-probabilities of the likeliest next ones."""
    answer = server.openai.completions.create(
        model="any", prompt=prompt, max_tokens=1, temperature=0, logprobs=5, logit_bias={"0": 100}
    )
    likeliest = sorted(answer.choices[0].logprobs.top_logprobs[0].values())
    return answer.usage.prompt_tokens_details.cached_tokens, numpy.array(likeliest)


def serve(model, folder, *flags):
    try:
        return Server(model, folder, "--ctx-size", str(CONTEXT), *flags)
    except AssertionError as error:
        # Another version than the one that wrote the model may not know it, or may want other tensors.
        cause = re.search("cannot load .*(unknown model architecture|wrong number of tensors).*", str(error))
        if cause and "with ggml 0.27.0" not in hearth("--version").stdout:
            pytest.skip(cause[0])
        raise


def walk(model, folder):
    """Follow-ups, a fork and a restart, none at a round position. Returns whether the model's state was saved."""
    first = tokens(1, 301)
    second, fork = first + tokens(2, 154), first + tokens(3, 71)
    third, long_fork = second + tokens(4, 42), fork + tokens(5, 1003)
    cold = serve(model, folder, "--reuse", "off")
    try:
        expected = {tuple(prompt): ask(cold, prompt)[1] for prompt in (second, fork, third, long_fork)}
        # The control: what a wrong state before the newest tokens would do.
        wrong = min(
            abs(ask(cold, tokens(6, 301) + one[301:])[1] - expected[tuple(one)]).max() for one in (second, fork)
        )
    finally:
        cold.stop()
    server = serve(model, folder)
    try:
        is_saved = "state cannot be saved" not in server.log
        ask(server, first)
        steps = [
            (second, first),
            (fork, first * is_saved),
            None,
            (third, second * is_saved),
            (long_fork, fork * is_saved),
        ]
        for step in steps:
            if step is None:
                server.restart()
                continue
            cached, likeliest = ask(server, step[0])
            assert len(step[1]) - WARM <= cached <= len(step[1]), server.log
            assert abs(likeliest - expected[tuple(step[0])]).max() < min(wrong / 4, 0.02), wrong
        assert not any(server.stats()["rejects"].values())
    finally:
        server.stop()
    return is_saved


@pytest.mark.parametrize("source", MODELS, ids=lambda path: path.stem)
def test_it_is_cached_rightly_or_says_that_it_is_not(source, tmp_path):
    model = tmp_path / "model.gguf"
    architecture = rewrite(source, model)
    if architecture in REFUSED:
        with pytest.raises(AssertionError, match=f"hearth: cannot serve .*{REFUSED[architecture]}"):
            serve(model, tmp_path)
    else:
        assert walk(model, tmp_path) == (architecture not in UNSAVED)
    model.unlink()


def test_a_window_beside_recurrent_layers_is_served_unsaved(tmp_path):
    rewrite(Path(FOLDER) / "lfm2-dense.gguf", tmp_path / "model.gguf", **{"attention.sliding_window": 256})
    assert not walk(tmp_path / "model.gguf", tmp_path)
    server = serve(tmp_path / "model.gguf", tmp_path)
    try:
        messages = [{"role": "user", "content": prose(1, 100)}]
        reply = server.chat(messages, logit_bias={"0": 100}).choices[0].message.content
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": "more"}]
        assert server.chat(messages).hearth["miss"] is None
        server.restart()
        miss = server.chat(messages).hearth["miss"]
        assert miss["cause"] == "no_snapshot" and "cannot be saved" in miss["advice"]
    finally:
        server.stop()
    done = hearth("doctor", tmp_path / "model.gguf", "--cache-dir", tmp_path, "--cache-min-free", "0")
    assert re.search("warning +restore +the state cannot be saved", done.stdout), done.stdout


def test_a_context_beyond_the_learned_positions_is_refused(tmp_path):
    rewrite(Path(FOLDER) / "gpt2-dense.gguf", tmp_path / "model.gguf")
    done = hearth("serve", tmp_path / "model.gguf", "--port", "0", "--cache-dir", tmp_path, "--ctx-size", "4096")
    assert done.returncode == 1 and f"at most {CONTEXT}" in done.stderr
