"""Small random models, saved by `transformers` itself, with the logits that it computes for them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import pre_tokenizers
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX

VOCABULARY = 512
TOKENS = np.random.default_rng(0).integers(0, 400, 80).tolist()
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
TEXT = (
    "<|im_start|>user\nWe'll add 1234567 and 3.14, WON'T we?\r\n\n\tdef f(x):   return x**2  \n"
    "naïve café नमस्ते दुनिया 你好，世界 🔥<think>so</think><|im_end|>"
)
QWEN = {
    "vocab_size": VOCABULARY,
    "hidden_size": 256,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 64,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0, "mrope_section": [3, 3, 2]},
}
DENSE = QWEN | {"intermediate_size": 256, "linear_num_key_heads": 8, "linear_num_value_heads": 8}
# Three value heads to a key head: with as many as there are key heads, the reordering would be its own inverse.
MOE = QWEN | {
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 96,
}
LLAMA = {
    "vocab_size": VOCABULARY,
    "hidden_size": 256,
    "intermediate_size": 72,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},
    "eos_token_id": None,
}
# Five layers, so that one without RoPE is followed by one with it.
SMOLLM3 = LLAMA | {"num_hidden_layers": 5, "pad_token_id": None, "bos_token_id": None}
TIED = {"tie_word_embeddings": True}
VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 256}


def split_by(pattern: str):
    split = pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated")
    return pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


QWEN2_REGEX = PRETOKENIZE_REGEX.replace(r"[\p{L}\p{M}]", r"\p{L}").replace(r"\p{M}", "")
SPLITTERS = {
    "qwen35": split_by(PRETOKENIZE_REGEX),
    "qwen2": split_by(QWEN2_REGEX),
    "llama-bpe": split_by(QWEN2_REGEX.replace(r"|\p{N}|", r"|\p{N}{1,3}|")),
    "smollm": pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)]),
    "gpt-2": pre_tokenizers.ByteLevel(add_prefix_space=False),
}


@dataclass
class Checkpoint:
    folder: Path
    logits: np.ndarray


def save_tokenizer(folder: Path, splitter: str) -> tokenizers.Tokenizer:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    # Merges learnt across word boundaries make the wrong splitter show.
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=480, initial_alphabet=alphabet, max_token_length=6, show_progress=False
    )
    tokenizer.train_from_iterator([TEXT], trainer)
    tokenizer.pre_tokenizer = SPLITTERS[splitter]
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return tokenizer


def save(folder: Path, model_class, config, dtype: torch.dtype, **options) -> Checkpoint:
    torch.manual_seed(0)
    model = model_class(config).eval()
    # Freshly made norms and decays are all alike, which would hide a wrong order or a missing offset.
    for name, parameter in model.named_parameters():
        noise = torch.randn_like(parameter)
        if name.endswith("A_log"):
            noise -= 3
        elif "norm" in name:
            noise = parameter + 0.3 * noise
        elif parameter.dim() > 1:
            noise /= parameter.shape[-1] ** 0.5
        # Where each layer drowns the residual stream, a random model amplifies rounding as no trained one does.
        if any(part in name for part in ("o_proj", "out_proj", "down_proj")):
            noise *= 0.05
        parameter.data = noise.to(dtype).float()
    with torch.no_grad():
        logits = model(input_ids=torch.tensor([TOKENS])).logits[0].numpy()
    model.to(dtype).save_pretrained(folder, **options)
    save_tokenizer(folder, "qwen35")
    return Checkpoint(folder, logits)


def make(kind: str, folder: Path) -> Checkpoint:
    t = transformers
    if kind == "dense":
        return save(folder, t.Qwen3_5ForCausalLM, t.Qwen3_5TextConfig(**DENSE, tie_word_embeddings=True), torch.float32)
    if kind == "dense-with-vision":
        config = t.Qwen3_5Config(text_config=DENSE | TIED, vision_config=VISION, **TIED)
        return save(folder, t.Qwen3_5ForConditionalGeneration, config, torch.bfloat16)
    if kind == "moe-separate-experts":
        return save(folder, t.Qwen3_5MoeForCausalLM, t.Qwen3_5MoeTextConfig(**MOE), torch.float16)
    if kind == "moe-stacked-sharded":
        config = t.Qwen3_5MoeConfig(text_config=MOE, vision_config=VISION)
        options = {"max_shard_size": "2MB", "save_original_format": False}
        return save(folder, t.Qwen3_5MoeForConditionalGeneration, config, torch.bfloat16, **options)
    if kind == "smollm3":
        return save(folder, t.SmolLM3ForCausalLM, t.SmolLM3Config(**SMOLLM3), torch.bfloat16)
    assert kind == "llama"
    return save(folder, t.LlamaForCausalLM, t.LlamaConfig(**LLAMA), torch.bfloat16)


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The RMS difference over the logits' own deviation, at the median position: rounding can flip an expert."""
    return float(np.median(np.sqrt(np.mean((actual - expected) ** 2, axis=1))) / expected.std())


def edit_json(path: Path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_tensors(folder, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors")


def edit_header(folder, name, **changes):
    data = (folder / "model.safetensors").read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    header[name] |= changes
    text = json.dumps(header).encode()
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data[end:])


def add_mtp_head(tensors: dict[str, torch.Tensor]):
    """`transformers` has no such head. Its layer is shaped like the last of the others."""
    shapes = {name.split("layers.3.")[1]: tensor.shape for name, tensor in tensors.items() if "layers.3." in name}
    shapes = {f"layers.0.{name}": shape for name, shape in shapes.items()} | {"fc.weight": (256, 512)}
    shapes |= {f"{name}.weight": (256,) for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")}
    tensors.update({f"mtp.{name}": torch.randn(shape) / 16 for name, shape in shapes.items()})
