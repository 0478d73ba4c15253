"""A real client on real weights, with nothing scripted. The model is small, so the client gets no tools."""

from hearth_server import WARM
from real_models import fetch


def test_pi_holds_a_conversation_with_a_real_model(seat):
    # There is no network here, so the model must have been fetched before, as `make test` does.
    fetch("smollm2-135m")
    desk = seat("pi", "--ctx-size", "8192", model="smollm2-135m", program="hearth")
    answers = [desk.run("--no-tools", "--print", "What is the capital of France?")]
    desk.proxy.server.restart()
    answers.append(desk.run("--no-tools", "--print", "--continue", "What is the capital of Italy?"))
    first, second = (exchange.log for exchange in desk.proxy.exchanges)
    print(answers, first, second)
    assert all(answer.strip() for answer in answers)
    assert second["tier"] == "disk" and first["prefill"] + first["reply"] - second["cached"] <= WARM
