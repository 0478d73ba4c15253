"""The main job on real weights. A model that cannot be fetched is reported as skipped."""

import pytest
from hearth_server import WARM
from real_models import fetch

NOTES = " ".join(f"Shelf {number} holds {number * 7 % 50} jars." for number in range(1, 250))


@pytest.fixture(scope="module", params=["qwen3.5-0.8b", "smollm2-135m"])
def model(request):
    fetch(request.param)
    return request.param


def test_a_long_conversation_goes_on_after_a_restart(start, model):
    server = start("--ctx-size", "8192", model=model)
    messages = [{"role": "system", "content": f"You are a helpful assistant. Notes on the pantry: {NOTES}"}]
    messages.append({"role": "user", "content": "What is the capital of France?"})
    first = server.chat(messages, max_tokens=30)
    assert "Paris" in first.choices[0].message.content and first.usage.prompt_tokens > 2000

    server.restart()
    messages += [first.choices[0].message, {"role": "user", "content": "What is the capital of Italy?"}]
    options = {"max_tokens": 30, "logprobs": True, "top_logprobs": 5}
    warm = server.chat(messages, **options)
    assert "Rome" in warm.choices[0].message.content
    assert first.usage.total_tokens - warm.usage.prompt_tokens_details.cached_tokens <= WARM
    assert "tier=disk" in server.log and "Hearth's" in server.log

    cold = start("--ctx-size", "8192", "--cache-size", "0", model=model).chat(messages, **options)
    assert cold.usage.prompt_tokens_details.cached_tokens == 0
    warm_top, cold_top = ([top.logprob for top in a.choices[0].logprobs.content[0].top_logprobs] for a in (warm, cold))
    assert warm_top == pytest.approx(cold_top, abs=1e-3)


def test_the_model_answers_with_the_value_that_the_stabiliser_told_it(start, model):
    server = start("--ctx-size", "8192", model=model)

    def system(value):
        return {
            "role": "system",
            "content": f"You are a helpful assistant.\nThe current ticket id: {value}\n{NOTES[:900]}",
        }

    history = [{"role": "user", "content": "What is the capital of France?"}]
    first = server.chat([system(4417), *history])
    history += [first.choices[0].message, {"role": "user", "content": "What is the current ticket id?"}]
    second = server.chat([system(9023), *history], max_tokens=40)
    assert first.usage.total_tokens - second.usage.prompt_tokens_details.cached_tokens <= WARM
    assert "9023" in second.choices[0].message.content and "4417" not in second.choices[0].message.content
