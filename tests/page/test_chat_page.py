"""The page's chat and its list of conversations, when replies are long, odd or cut, and the server is not well."""

import re
import signal

from hearth_server import prose, synthesize
from playwright.sync_api import expect

from .typist import converse, finished, say, script

REPLY = """# Plan
Some **bold** and `code`, a [link](https://example.org/a) and [another](javascript:alert(1)).

![picture](https://example.org/b.png) <img src=x onerror=alert(1)>

<script>alert(1)</script>

1. one

2. two

| a | b |
|---|---|
| 1 | 2 |

```py
if a < b:

    print("&amp;")
```
Done."""
COUNT_CHANGES = """() => {
  window.added = 0;
  const count = (node) => added += node.textContent.length;
  // A text that grows is laid out again whole.
  const note = (changes) => changes.forEach((change) =>
    change.type === "characterData" ? count(change.target) : change.addedNodes.forEach(count));
  const watched = { childList: true, characterData: true, subtree: true };
  new MutationObserver(note).observe(document.querySelector("#messages"), watched);
}"""

# The page draws once a frame, so what it adds depends on the pace of the reply. This stands in for the model, and gives
# 50 of the chunks a frame.
PACE_REPLY = """(chunks) => {
  const unpaced = window.fetch;
  const events = [...chunks.map((chunk) => JSON.stringify(chunk)), "[DONE]"].map((data) => `data: ${data}\\n\\n`);
  window.fetch = async (path, options) => {
    if (!path.endsWith("completions")) return unpaced(path, options);
    const pull = async (stream) => {
      await new Promise(requestAnimationFrame);
      if (events.length) stream.enqueue(new TextEncoder().encode(events.splice(0, 50).join("")));
      else stream.close();
    };
    return new Response(new ReadableStream({ pull }));
  };
}"""


def test_markdown_is_rendered_as_it_comes_and_never_becomes_markup(scripted, visit):
    page = visit(scripted, permissions=["clipboard-read", "clipboard-write"])
    script(page, scripted, "Hm.\n</think>\n\n" + re.sub(r"(\n|\d)", "\\1\x01\x01", REPLY))
    say(page, "hello")
    finished(page)
    content = page.locator(".content")
    assert content.locator("h3, strong, ol > li, td").all_inner_texts() == ["Plan", "bold", "one", "two", "1", "2"]
    expect(content.locator("ol")).to_have_count(1)
    links = content.locator("a").evaluate_all("all => all.map(link => link.href)")
    assert links == ["https://example.org/a", "https://example.org/b.png"]
    expect(content.locator("img, script")).to_have_count(0)
    expect(content).to_contain_text("<script>alert(1)</script>")
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == 'if a < b:\n\n    print("&amp;")'


def test_a_long_reply_is_laid_out_about_once_and_leaves_the_input_in_view(scripted, visit):
    page = visit(scripted, viewport={"width": 1280, "height": 800})
    text = "\n\n".join(prose(seed, 50) for seed in range(200))
    # A chunk for each of 10,000 tokens, and then a real report.
    chunks = [{"choices": [{"delta": {"content": text[at : at + 2]}}]} for at in range(0, len(text), 2)]
    report = scripted.http.post("/v1/completions", json={"prompt": "a", **scripted.says("b")}).json()["hearth"]
    page.evaluate(COUNT_CHANGES)
    page.evaluate(PACE_REPLY, [*chunks, {"hearth": report}])
    say(page, "hello")
    finished(page)
    expect(page.locator(".content > p")).to_have_count(200)
    assert len(text) < page.evaluate("added") < 8 * len(text)
    page.get_by_label("Message", exact=True).fill("line\n" * 30)
    expect(page.locator("#composer")).to_be_in_viewport(ratio=1)
    assert page.evaluate("scrollY") == 0


def test_escape_stops_a_reply_from_anywhere_and_the_next_turn_is_warm(start, visit):
    page = visit(start("--default-presence-penalty", "2"))
    page.route(
        "**/v1/chat/completions",
        lambda route: route.continue_(post_data=route.request.post_data_json | {"logit_bias": {961: -100}}),
    )
    for turn in range(3):
        say(page, prose(turn, 100))
        expect(page.locator(".assistant").nth(turn)).to_contain_text(re.compile(r"[\s\S]{600}"))
        page.get_by_role("heading", name="Turns").click()
        page.keyboard.press("Escape")
        assert re.fullmatch(r"tiny · Stopped · .* tokens/s", finished(page, turn).inner_text())
    expect(page.locator("#turns details")).to_have_count(3)
    expect(page.locator("#turns .cause")).to_have_count(0)


def test_the_page_tells_the_truth_about_an_odd_server(start, visit, tmp_path):
    server = start("--reuse", "off", "--cache-size", "unlimited", "--max-tokens", "3")
    page = visit(server)
    say(page, "hello")
    expect(finished(page)).to_contain_text("Cut at the limit")
    expect(page.locator("#totals")).to_contain_text("with no limit")
    page.locator("#turns summary").click()
    expect(page.locator("#turns")).to_contain_text("--reuse off")

    server.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("status")).to_have_text("Not answering")
    finally:
        server.process.kill()
        server.process.wait()
    say(page, "anyone?")
    expect(page.locator("#chat-error")).to_be_visible()
    start("--port", str(server.port), model=synthesize(tmp_path / "other.gguf"))
    expect(page.locator("#chat-error")).to_be_hidden()
    expect(page.locator("#model")).to_contain_text("other")


def test_conversations_are_found_pinned_and_deleted(start, visit):
    server = start()
    converse(server, "Why is <b>the</b> sky blue?", "and at night?")
    converse(server, "Fix the ledger", "my password is swordfish")
    page = visit(server)
    rows = page.locator("#conversations details")
    expect(rows.locator(".name")).to_have_text(["Fix the ledger", "Why is <b>the</b> sky blue?"])
    page.get_by_label("Search the conversations").fill("SWORDFISH")
    expect(rows).to_have_count(1)
    rows.click()
    page.get_by_role("button", name="Pin").click()
    expect(rows).to_contain_text("Pinned · OpenAI · tiny")
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(rows).to_have_count(0)
    page.get_by_label("Search the conversations").fill("")
    expect(rows).to_have_count(1)
