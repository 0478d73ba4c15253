"""/v1/embeddings, against transformers with the publisher's pooling."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy
import ollama
import pytest
from encoders import EMBEDDER, TEXTS, cosines, hidden_rows, load, save_random, unit, write_gguf
from hearth_server import Server, hearth
from planted import key_of, keys_file
from real_models import fetch

MEAN = {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}


def vectors(server, given, model="any", **more):
    return [row.embedding for row in server.openai.embeddings.create(model=model, input=given, **more).data]


@pytest.fixture(scope="module")
def served(tiny, tmp_path_factory):
    """The real model by its name and as another program's GGUF, and each text's tokens and vector by the reference."""
    fetch(EMBEDDER)
    tokenizer, model = load("AutoTokenizer", EMBEDDER), load("AutoModel", EMBEDDER)
    folder = tmp_path_factory.mktemp("embeddings")
    write_gguf(folder / "foreign.gguf", tokenizer, model)
    server = Server([EMBEDDER, folder / "foreign.gguf", tiny], folder)
    yield server, tokenizer(TEXTS)["input_ids"], [unit(hidden_rows(tokenizer, model, text).mean(0)) for text in TEXTS]
    server.stop()


@pytest.mark.parametrize(("asked", "name"), [("text-embedding-3-small", EMBEDDER), ("foreign", "foreign")])
@pytest.mark.parametrize("form", [{}, {"encoding_format": "float"}])
def test_vectors_are_those_of_the_reference(served, form, asked, name):
    server, tokens, expected = served
    for given in (TEXTS, tokens):
        answer = server.openai.embeddings.create(model=asked, input=given, **form)
        ours = numpy.array([row.embedding for row in answer.data])
        error, least = numpy.abs(ours - expected).max(), min(cosines(ours, expected))
        print(f"largest difference: {error:.6f}; least cosine: {least:.6f}")
        assert error < 0.002 and least > 0.999
        assert (answer.model, answer.usage.total_tokens) == (name, sum(map(len, tokens)))
    [short] = vectors(server, tokens[0], asked, dimensions=64, **form)
    assert short == pytest.approx(unit(expected[0][:64]), abs=0.005)
    assert server.chat([{"role": "user", "content": "hello"}], model=asked).hearth["model"] == "tiny"


@pytest.mark.parametrize(
    ("kind", "vocabulary", "pooling", "steps"),
    [
        ("BertModel", "google-bert/bert-base-cased", {"pooling_mode_cls_token": True}, ["Normalize"]),
        ("BertModel", EMBEDDER, {"pooling_mode": "lasttoken"}, []),
        ("XLMRobertaModel", "FacebookAI/xlm-roberta-base", MEAN, []),
    ],
)
def test_pooling_normalisation_and_case_are_the_repositorys(start, tmp_path, kind, vocabulary, pooling, steps):
    tokenizer, folder = load("AutoTokenizer", vocabulary), tmp_path / "model"
    model = save_random(folder, kind, tokenizer, pooling, steps)
    prompts = {"prompts": {"query": "Find: "}, "default_prompt_name": "query" if steps else None}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    server = start(model=folder)
    for text, ours in zip(TEXTS, vectors(server, TEXTS), strict=True):
        rows = hidden_rows(tokenizer, model, "Find: " * len(steps) + text)
        expected = rows.mean(0) if pooling == MEAN else unit(rows[0]) if steps else rows[-1]
        assert numpy.linalg.norm(ours - expected) < 0.005 * numpy.linalg.norm(expected), text


def test_a_cased_model_that_another_program_converted_keeps_its_case(start, tmp_path):
    tokenizer = load("AutoTokenizer", "google-bert/bert-base-cased")
    model = save_random(tmp_path / "model", "BertModel", tokenizer)
    write_gguf(tmp_path / "cased.gguf", tokenizer, model)
    expected = [hidden_rows(tokenizer, model, text).mean(0) for text in TEXTS]
    assert min(cosines(vectors(start(model=tmp_path / "cased.gguf"), TEXTS), expected)) > 0.9999


def test_a_long_text_is_embedded_whole(start, tmp_path):
    tokenizer = load("AutoTokenizer", EMBEDDER)
    model = save_random(tmp_path / "model", "BertModel", tokenizer, MEAN, max_position_embeddings=8192)
    server = start(model=tmp_path / "model")
    texts = ["short", "first " * 2100 + "last " * 900, "short"]
    assert (
        min(cosines(vectors(server, texts), [hidden_rows(tokenizer, model, text).mean(0) for text in texts])) > 0.9999
    )
    assert "the model's 8192 tokens" in server.http.post("/v1/embeddings", json={"input": "a " * 8191}).text


@pytest.mark.parametrize(
    ("pooling", "steps", "words"),
    [
        (None, [], "has no modules.json"),
        ({"pooling_mode_max_tokens": True}, [], "its pooling must be"),
        (MEAN | {"pooling_mode_cls_token": True}, [], "its pooling must be"),
        (MEAN, ["Dense"], "a step 'Dense'"),
    ],
)
def test_a_model_that_would_give_other_vectors_is_refused(tmp_path, pooling, steps, words):
    save_random(tmp_path, "BertModel", load("AutoTokenizer", EMBEDDER), pooling, steps)
    done = hearth("pull", tmp_path)
    assert done.returncode == 1 and words in done.stderr


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "input"),
        ({"input": []}, "input must not be empty"),
        ({"input": ["a", ""]}, "input[1] must not be empty"),
        ({"input": ["a", "word " * 600]}, "input[1] is longer than the model's 512 tokens"),
        ({"input": [101, 10**6, 102]}, "input has token ids that are not this model's"),
        ({"input": [101, -1, 102]}, "input[1]"),
        # "hello world" in OpenAI's vocabulary, as LangChain sends it.
        ({"input": [[15339, 1917]]}, "check_embedding_ctx_length=False"),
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
        long = [pool.submit(embed, [TEXTS[-1]] * 2000) for _ in range(2)]
    assert sorted(each.result().status_code for each in long) == [503, 504]


def test_ollamas_routes_give_the_same_vectors_and_cut_a_long_text_unless_told_not_to(served):
    server, tokens, _ = served
    client = ollama.Client(host=server.url, trust_env=False)
    answer = client.embed(EMBEDDER, TEXTS)
    assert numpy.array(answer.embeddings) == pytest.approx(numpy.array(vectors(server, TEXTS)), abs=1e-6)
    assert answer.prompt_eval_count == sum(map(len, tokens))
    assert client.embeddings(EMBEDDER, TEXTS[0]).embedding == pytest.approx(answer.embeddings[0], abs=1e-6)
    assert client.show(EMBEDDER).capabilities == ["embedding"]
    cut = client.embed(EMBEDDER, "word " * 5000)
    whole = vectors(server, "word " * (cut.prompt_eval_count - 2))[0]
    assert cut.embeddings[0] == pytest.approx(whole, abs=1e-6)
    with pytest.raises(ollama.ResponseError, match="is longer than the model's"):
        client.embed(EMBEDDER, "word " * 5000, truncate=False)
