"""Adapters, and other settings that one model of a server has to itself."""

import shutil

import gguf
import numpy
import pytest
from attachments import ask, user
from hearth_server import WARM, hearth, prose, synthesize

ADAPTED = (
    "attn_qkv",
    "attn_gate",
    "attn_q",
    "attn_k",
    "attn_v",
    "attn_output",
    "ssm_out",
    "ffn_up_shexp",
    "ffn_down_shexp",
    "ffn_up_exps",
    "ffn_down_exps",
)
RANK, ALPHA = 4, 8
QUESTION = [user(prose(1, 300))]


def write_adapter(model, path, seed, architecture=None):
    """Returns a copy of the model with the adapter merged into its weights."""
    merged = shutil.copy(model, path.with_suffix(".merged.gguf"))
    reader, random = gguf.GGUFReader(merged, "r+"), numpy.random.default_rng(seed)
    writer = gguf.GGUFWriter(path, architecture or reader.fields["general.architecture"].contents())
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", ALPHA)
    for tensor in reader.tensors:
        if tensor.name.split(".")[-2] not in ADAPTED or not tensor.name.endswith(".weight"):
            continue
        *experts, rows, columns = tensor.data.shape
        down, up = (random.normal(0, 0.1, (*experts, *size)).astype("f") for size in ((RANK, columns), (rows, RANK)))
        writer.add_tensor(f"{tensor.name}.lora_a", down)
        writer.add_tensor(f"{tensor.name}.lora_b", up)
        tensor.data[:] += ALPHA / RANK * up @ down
    reader.data.flush()
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return merged


def far_apart(one, other):
    return numpy.abs(numpy.array(one) - other).max() > 0.1


@pytest.mark.parametrize("kernels", ["hearth", "ggml"])
def test_an_adapter_gives_what_its_merged_weights_give(start, tiny, server, tmp_path, kernels):
    merged = write_adapter(tiny, tmp_path / "a.gguf", 1)
    flags = ("--kernels", kernels, "--cache-size", "0")
    reply, adapted, _ = ask(start(*flags, "--lora", tmp_path / "a.gguf"), QUESTION)
    expected = ask(start(*flags, model=merged), QUESTION)
    assert reply == expected[0] and adapted == pytest.approx(expected[1], abs=0.01)
    assert far_apart(adapted, ask(server, QUESTION)[1])


def test_state_is_kept_for_each_adapter_and_never_shared(start, tiny, tmp_path):
    for seed in (1, 2):
        write_adapter(tiny, tmp_path / f"{seed}.gguf", seed)

    def cached(*flags):
        server = start("--rewarm", "off", *flags)
        report = ask(server, QUESTION)[2]
        server.stop()
        return report["cached_tokens"] > report["prompt_tokens"] - WARM or report["cached_tokens"]

    kinds = [(), ("--lora", tmp_path / "1.gguf"), ("--lora", tmp_path / "2.gguf")]
    assert [cached(*flags) for flags in kinds * 2] == [0] * 3 + [True] * 3
    write_adapter(tiny, tmp_path / "1.gguf", 3)
    assert cached(*kinds[1]) == 0


def test_a_file_that_is_no_adapter_for_the_model_is_refused(tiny, tmp_path):
    write_adapter(tiny, tmp_path / "llama.gguf", 1, "llama")
    for file, words in [
        (tiny, "adapter"),
        (tmp_path / "llama.gguf", "mismatch"),
        (tmp_path / "absent.gguf", "absent.gguf"),
    ]:
        done = hearth("serve", tiny, "--lora", file, "--port", "0", "--cache-size", "0")
        assert done.returncode == 1 and words in done.stderr and file.name in done.stderr


@pytest.mark.parametrize("disk", ["1G", "0"])
def test_one_file_is_served_with_an_adapter_and_without(start, tiny, tmp_path, disk):
    merged = write_adapter(tiny, tmp_path / "a.gguf", 1)
    (tmp_path / "hearth.toml").write_text(
        f'models = ["{tiny}", "poet"]\n[model.poet]\nfrom = "{tiny}"\nlora = "{tmp_path}/a.gguf"\n'
    )
    server = start("--config", tmp_path / "hearth.toml", "--cache-size", disk, model=None)
    plain, adapted = (ask(server, QUESTION, model=name) for name in ("tiny", "poet"))
    assert (adapted[2]["model"], adapted[2]["cached_tokens"]) == ("poet", 0) and far_apart(plain[1], adapted[1])
    assert adapted[1] == pytest.approx(ask(start("--cache-size", "0", model=merged), QUESTION)[1], abs=0.01)


def test_without_a_disk_two_models_of_one_shape_share_no_state(start, tiny, tmp_path):
    server = start("--cache-size", "0", model=[tiny, synthesize(tmp_path / "other.gguf", "tiny", "--seed", "9")])
    assert [ask(server, QUESTION, model=name)[2]["cached_tokens"] for name in ("tiny", "other")] == [0, 0]
