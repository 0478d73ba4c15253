"""/v1/embeddings on the real all-MiniLM-L6-v2, against transformers with the publisher's pooling."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
from hearth_server import Server
from planted import key_of, keys_file

REPO = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["The hearth is warm.", "def add(a, b):\n    return a + b", "Zürich, naïve café; 東京", "word " * 300]
NAMES = {
    "embeddings.word_embeddings": "token_embd",
    "embeddings.position_embeddings": "position_embd",
    "embeddings.token_type_embeddings": "token_types",
    "embeddings.LayerNorm": "token_embd_norm",
    "attention.self.query": "attn_q",
    "attention.self.key": "attn_k",
    "attention.self.value": "attn_v",
    "attention.output.dense": "attn_output",
    "attention.output.LayerNorm": "attn_output_norm",
    "intermediate.dense": "ffn_up",
    "output.dense": "ffn_down",
    "output.LayerNorm": "layer_output_norm",
}


def write_gguf(path, tokenizer, model):
    import gguf

    writer, config = gguf.GGUFWriter(path, "bert"), model.config
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_layer_norm_eps(config.layer_norm_eps)
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_tokenizer_model("bert")
    writer.add_token_type_count(config.type_vocab_size)
    words = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    # libllama marks the start of a word, where BERT marks the rest.
    writer.add_token_list(
        [w if w in tokenizer.all_special_tokens else w[2:] if w[:2] == "##" else "▁" + w for w in words]
    )
    for name, tensor in model.state_dict().items():
        layer, part, kind = re.fullmatch(r"(?:encoder\.layer\.(\d+)\.)?(.*)\.(\w+)", name).groups()
        if part in NAMES:
            writer.add_tensor(f"{f'blk.{layer}.' if layer else ''}{NAMES[part]}.{kind}", tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def served(tiny, tmp_path_factory):
    """A server with the model beside a chat model, and each text's tokens and vector by the reference."""
    from transformers import AutoModel, AutoTokenizer

    try:
        tokenizer, model = AutoTokenizer.from_pretrained(REPO), AutoModel.from_pretrained(REPO)
    except OSError as error:
        pytest.skip(str(error))
    folder = tmp_path_factory.mktemp("embeddings")
    write_gguf(folder / "minilm.gguf", tokenizer, model)
    inputs = [tokenizer(text, return_tensors="pt") for text in TEXTS]
    vectors = [model(**one).last_hidden_state[0].mean(0).detach().numpy() for one in inputs]
    server = Server([folder / "minilm.gguf", tiny], folder)
    yield server, [one["input_ids"][0].tolist() for one in inputs], [v / numpy.linalg.norm(v) for v in vectors]
    server.stop()


@pytest.mark.parametrize("form", [{}, {"encoding_format": "float"}])
def test_vectors_are_those_of_the_reference(served, form):
    server, tokens, expected = served
    for given in (TEXTS, tokens):
        answer = server.openai.embeddings.create(model="text-embedding-3-small", input=given, **form)
        error = numpy.abs(numpy.array([row.embedding for row in answer.data]) - expected).max()
        print(f"largest difference: {error:.6f}")
        assert error < 0.002 and (answer.model, answer.usage.total_tokens) == ("minilm", sum(map(len, tokens)))
    (short,) = server.openai.embeddings.create(model="minilm", input=tokens[0], dimensions=64, **form).data
    assert short.embedding == pytest.approx(expected[0][:64] / numpy.linalg.norm(expected[0][:64]), abs=0.005)
    assert server.chat([{"role": "user", "content": "hello"}], model="minilm").hearth["model"] == "tiny"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "input"),
        ({"input": []}, "input must not be empty"),
        ({"input": ["a", ""]}, "input[1] must not be empty"),
        ({"input": ["a", "word " * 600]}, "input[1] is longer than the model's 512 tokens"),
        ({"input": [1, 10**6]}, "input[1]"),
        ({"input": ["a", None, 3]}, "input[1]"),
        ({"input": "a", "dimensions": 385}, "dimensions"),
        ({"input": "a", "encoding_format": "hex"}, "encoding_format"),
    ],
)
def test_bad_input_is_named(served, body, words):
    refused = served[0].http.post("/v1/embeddings", json=body)
    assert refused.status_code == 400 and words in refused.json()["error"]["message"]


def test_a_server_without_such_a_model_says_so(server):
    assert "no embedding model" in server.http.post("/v1/embeddings", json={"input": "a"}).json()["error"]["message"]


def test_embeddings_have_the_limits_and_count_as_a_persons_usage(served, start, tmp_path):
    flags = [*keys_file(tmp_path, ann=""), "--timeout", "3", "--max-concurrent-requests", "2"]
    http = start(*flags, model=served[0].model).http
    http.headers["x-api-key"] = key_of("ann")

    def embed(given):
        return http.post("/v1/embeddings", json={"input": given})

    tokens = embed(TEXTS[0]).json()["usage"]["total_tokens"]
    assert [(row["requests"], row["prompt_tokens"]) for row in http.get("/v1/usage").json()["people"]] == [(1, tokens)]
    with ThreadPoolExecutor() as pool:
        long = [pool.submit(embed, [TEXTS[3]] * 2000) for _ in range(2)]
    assert sorted(each.result().status_code for each in long) == [503, 504]
