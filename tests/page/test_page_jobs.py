"""Jobs that a person does on the page: two models, two keys, pictures, deleting, pinning and copying."""

import re

import pytest
from attachments import picture
from hearth_server import prose, synthesize
from playwright.sync_api import expect

from .typist import converse, finished, say, script

WIDE = "\n".join("| " + " | ".join([cell] * 12) + " |" for cell in ("Heading", "---", "something"))


def attach(page, seed):
    page.locator("#picker").set_input_files(
        {"name": "a.jpg", "mimeType": "image/jpeg", "buffer": picture(seed, (640, 512), "JPEG")}
    )
    expect(page.locator("#attached img")).to_have_count(1)


def test_each_reply_and_each_row_names_its_model(start, visit, tiny, tmp_path):
    page = visit(start("--max-tokens", "3", model=[tiny, synthesize(tmp_path / "second.gguf", "tiny-mtp")]))
    for turn, name in enumerate(["tiny", "second"]):
        page.get_by_label("Model").select_option(name)
        say(page, "hello")
        expect(finished(page, turn)).to_contain_text(name)
        expect(page.locator("#turns summary").first).to_contain_text(name)


def test_another_key_finds_an_empty_page(start, visit, tmp_path):
    (tmp_path / "keys").write_text("ann key-of-ann-0123456789\nbob key-of-bob-0123456789\n")
    server = start("--api-keys", tmp_path / "keys", "--max-tokens", "3")
    page = visit(server)

    def unlock_and_chat(name):
        page.get_by_label("API key").fill(f"key-of-{name}-0123456789")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_have_text("Idle")
        expect(page.locator("#messages > *")).to_have_count(0)
        expect(page.get_by_label("Message", exact=True)).to_have_value("")
        say(page, f"a secret of {name}")
        finished(page)
        page.get_by_label("Message", exact=True).fill(f"a draft of {name}")

    unlock_and_chat("ann")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    assert "of ann" not in page.content() and page.evaluate("Object.values(sessionStorage).join('')") == ""
    unlock_and_chat("bob")
    # Bob's key is withdrawn while his page is open.
    (tmp_path / "keys").write_text("cat key-of-cat-0123456789\n")
    server.flags += ["--port", str(server.port)]
    server.restart()
    unlock_and_chat("cat")
    assert "of bob" not in page.content()


def test_deleting_the_open_conversation_clears_the_chat_and_deleting_another_does_not(start, visit):
    server = start("--max-tokens", "3")
    converse(server, "Another")
    page = visit(server)
    page.on("dialog", lambda dialog: dialog.accept())
    say(page, "Mine")
    finished(page)
    for title, left in [("Another", 2), ("Mine", 0)]:
        row = page.locator("#conversations details", has_text=title)
        row.click()
        row.get_by_role("button", name="Delete").click()
        expect(row).to_have_count(0)
        expect(page.locator("#messages > *")).to_have_count(left)


def test_a_picture_needs_no_text_and_a_new_chat_with_one_is_no_miss(start, visit, tmp_path):
    page = visit(start("--max-tokens", "3", model=synthesize(tmp_path / "m.gguf", "tiny-vision")))
    for seed, text in [(1, "What is it?"), (1, "How many cats?"), (2, "")]:
        attach(page, seed)
        say(page, text)
        expect(finished(page)).to_contain_text(re.compile(r"3\d\d (cached|computed)"))
        page.get_by_role("button", name="New chat").click()
    expect(page.locator("#turns details")).to_have_count(3)
    expect(page.locator("#turns .cause")).to_have_count(0)


def test_a_pinned_row_goes_to_the_top_and_stays_in_sight(start, visit):
    server = start()
    for number in range(30):
        converse(server, f"Chat {number}.")
    page = visit(server, viewport={"width": 1280, "height": 600})
    rows = page.locator("#conversations details")
    expect(rows).to_have_count(30)
    rows.last.click()
    page.get_by_role("button", name="Pin").click()
    expect(rows.first).to_contain_text("Chat 0.")
    expect(rows.first).to_be_in_viewport()


def test_while_a_reply_streams_its_code_is_copied_and_escape_clears_the_search(scripted, visit):
    page = visit(scripted, permissions=["clipboard-read", "clipboard-write"])
    script(page, scripted, "Hm.\n</think>\n\n```py\nfirst = 1\n" + "x\x01" * 4000)
    say(page, "hello")
    expect(page.locator("pre")).to_contain_text("xx")
    # A person's click lasts for several redraws.
    page.get_by_role("button", name="Copy").click(delay=400)
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith("first = 1\nxx")
    search = page.get_by_label("Search the conversations")
    search.fill("words")
    search.press("Escape")
    expect(search).to_have_value("")
    expect(page.locator("pre")).to_contain_text(page.locator("pre").inner_text() + "x" * 10)
    expect(page.get_by_role("button", name="Stop")).to_be_visible()


def test_thoughts_are_open_until_the_answer_begins_and_can_be_unfolded(scripted, visit):
    page = visit(scripted)
    script(page, scripted, "Let me see." + " a\x01" * 4000)
    say(page, "hello")
    expect(page.get_by_text("Let me see.")).to_be_visible()
    page.keyboard.press("Escape")
    finished(page)
    script(page, scripted, f"{prose(1, 30)}\n</think>\n\nYes.")
    say(page, "again")
    finished(page, 1)
    expect(page.get_by_text(prose(1, 30))).to_be_hidden()
    page.get_by_text("Thoughts").last.click()
    expect(page.get_by_text(prose(1, 30))).to_be_visible()


@pytest.mark.parametrize("width", [1280, 360])
def test_strikethrough_references_and_a_wide_table(scripted, visit, width):
    page = visit(scripted, viewport={"width": width, "height": 700})
    script(
        page, scripted, f"Hm.\n</think>\n\n~~old~~ A &amp; B &lt;b&gt; &#233; \\&amp; `&amp;`\n\n- R&amp;D\n\n{WIDE}\n"
    )
    say(page, "hello")
    finished(page)
    expect(page.locator(".content > p")).to_have_text("old A & B <b> é &amp; &amp;")
    expect(page.locator(".content li")).to_have_text("R&D")
    expect(page.get_by_text("old", exact=True)).to_have_css("text-decoration-line", "line-through")
    assert (
        page.locator(".content table").evaluate(
            "table => (table.parentNode.scrollLeft = 99) && table.parentNode.scrollLeft"
        )
        == 99
    )
    assert page.locator(".content td").first.bounding_box()["height"] < 40
    assert page.locator("html, .card, #messages").evaluate_all(
        "all => all.every(box => box.scrollWidth <= box.clientWidth)"
    )
