import io
import re

import pytest
from hearth_server import prose, synthesize
from PIL import Image
from playwright.sync_api import expect

from .typist import converse, say, script, user

MARKUP = "<img src=x><b>y</b>"
SHARE_OF_BAR = "(row, kind) => row.querySelector(`.bar .${kind}`).offsetWidth / row.querySelector('.bar').offsetWidth"


def test_a_turn_shows_what_was_cached_and_explains_its_miss(start, visit):
    server = start()
    page = visit(server)
    expect(page.get_by_text("No requests yet")).to_be_visible()
    messages = converse(server, prose(1, 600), f"{prose(2, 100)} {MARKUP} before {prose(3, 300)}", "and then")
    messages[2] = user(messages[2]["content"].replace("before", "after"))
    usage = server.chat(messages[:-1]).usage
    cached = usage.prompt_tokens_details.cached_tokens
    miss = server.http.get("/v1/cache/turns").json()["recent"][-1]["miss"]

    rows = page.locator("#turns details")
    expect(rows).to_have_count(4)
    row = rows.first
    expect(row).to_contain_text(f"{cached:,} cached · {usage.prompt_tokens - cached:,} computed")
    expect(row).to_contain_text("Edited message at messages[2]")
    expect(row).to_contain_text("to first token")
    for kind, tokens in [("cached", cached), ("again", miss["tokens"])]:
        share = row.evaluate(SHARE_OF_BAR, kind)
        assert share == pytest.approx(tokens / usage.prompt_tokens, abs=0.02)

    row.locator("summary").press("Enter")
    expect(row.locator(".miss")).to_contain_text(f"This cost {miss['tokens']:,} tokens")
    expect(row.locator(".advice")).to_have_text(miss["advice"])
    expect(row.locator("del")).to_contain_text("before")
    expect(row.locator("ins")).to_contain_text("after")
    expect(row.locator(".difference")).to_contain_text("<b>y</b>")
    expect(row.locator(".miss b, .miss img")).to_have_count(0)
    expect(page.locator("#totals")).to_contain_text("1 of the last 4 turns missed")

    # The tree has the conversation, and the branch that the edit left behind.
    expect(page.locator("#tree details")).to_have_count(2)
    expect(page.locator("#tree details").last).to_contain_text("forks at")

    server.chat([user("another")])
    expect(rows).to_have_count(5)
    expect(rows.nth(1).locator("summary")).to_be_focused()
    expect(rows.nth(1).locator(".miss")).to_be_visible()


def test_a_prefill_shows_its_progress_and_can_be_stopped(start, visit):
    page = visit(start("--ctx-size", "131072"))
    text = prose(4, 120_000)
    say(page, text)
    row = page.locator("#turns details")
    expect(row).to_contain_text(re.compile(r"Prefilled [1-9][\d,]* of 1\d\d,\d\d\d tokens.*\d (ms|s|min).*left"))
    assert 0 < row.get_by_role("progressbar").evaluate("bar => bar.position") < 1
    expect(page.get_by_role("status")).to_have_text("Working")

    page.get_by_role("button", name="Stop").click()
    expect(row).to_contain_text("cancelled")
    expect(page.get_by_label("Message", exact=True)).to_have_value(text)


def test_the_chat_stays_warm_and_its_text_stays_text(scripted, visit):
    page = visit(scripted)
    sent = script(page, scripted, f"Let me see.\n</think>\n\nTry {MARKUP} or é🔥")
    say(page, f"{MARKUP} {prose(5, 200)}")
    expect(page.locator(".assistant > small")).to_contain_text(re.compile(r"^tiny · 0 cached"))
    expect(page.locator(".reasoning")).to_have_text("Let me see.")
    expect(page.locator(".content")).to_have_text(f"Try {MARKUP} or é🔥")
    expect(page.get_by_role("button", name="Send")).to_be_visible()

    say(page, "go on")
    expect(page.locator(".assistant > small").nth(1)).to_contain_text(
        re.compile(r"^tiny · [23]\d\d cached · \d\d? computed")
    )
    expect(page.locator("#tree details")).to_have_count(1)
    page.locator("#tree summary").click()
    expect(page.locator("#tree table")).to_contain_text("context")
    expect(page.locator("#messages b, main img")).to_have_count(0)

    page.get_by_role("button", name="New chat").click()
    say(page, "afresh")
    expect(page.locator(".assistant > small")).to_contain_text("cached")
    assert [len(body["messages"]) for body in sent] == [1, 3, 1]


def test_an_image_goes_with_one_message_and_stays_cached(start, visit, tmp_path):
    page = visit(start("--max-tokens", "4", model=synthesize(tmp_path / "m.gguf", "tiny-vision")))
    file = io.BytesIO()
    Image.new("RGB", (640, 512), "red").save(file, "PNG")
    page.locator("#picker").set_input_files([{"name": "a.png", "mimeType": "image/png", "buffer": file.getvalue()}] * 2)
    expect(page.locator("#attached img")).to_have_count(2)
    page.locator("#attached button").first.click()
    say(page, "What?")
    expect(page.locator(".assistant > small")).to_contain_text(re.compile(r"limit · 0 cached · 3\d\d computed"))
    say(page, "Sure?")
    expect(page.locator(".assistant > small").nth(1)).to_contain_text(
        re.compile(r"limit · 3\d\d cached · \d\d? computed")
    )
    assert page.locator("main img").evaluate_all("all => all.map(image => image.naturalWidth)") == [640]


def test_a_refused_message_goes_back_to_the_draft_and_a_lost_server_is_found_again(start, visit):
    server = start("--ctx-size", "1024")
    page = visit(server)
    say(page, prose(6, 2000))
    expect(page.locator("#chat-error")).to_contain_text("context")
    expect(page.get_by_label("Message", exact=True)).to_have_value(prose(6, 2000))
    expect(page.locator("#messages > *")).to_have_count(0)

    server.stop()
    expect(page.get_by_role("status")).to_have_text("Offline")
    start("--port", server.url.rsplit(":", 1)[1])
    expect(page.get_by_role("status")).to_have_text("Idle")
    expect(page.locator("#model")).to_contain_text("context 32,768")


def test_the_key_is_asked_for_and_kept_by_the_tab(start, visit):
    page = visit(start("--api-key", "open-sesame"))
    expect(page.get_by_label("API key")).to_be_focused()
    expect(page.get_by_text("refused that key")).to_be_hidden()
    page.keyboard.type("wrong\n")
    expect(page.get_by_text("refused that key")).to_be_visible()
    page.keyboard.type("open-sesame\n")
    expect(page.get_by_role("status")).to_have_text("Idle")
    page.reload()
    expect(page.get_by_role("heading", name="Turns")).to_be_visible()
    expect(page.get_by_label("API key")).to_be_hidden()


def test_a_large_tree_is_shown_in_part_on_a_narrow_dark_screen(server, visit):
    def snapshot(name, parent, position, used):
        place = {"id": name, "parent": parent, "position": position, "used": used, "role": "turn", "bytes": 1 << 20}
        return place | {"resident": False, "in_ram": False, "on_disk": True, "excerpt": name + MARKUP * 20}

    long = [snapshot(f"long{n}", f"long{n - 1}" if n else "", 10 * (n + 1), 2000) for n in range(12_000)]
    forks = [snapshot(f"fork{n}", f"long{n}", 10 * n + 15, 1000) for n in range(50)]
    routes = {"/v1/cache/tree": {"snapshots": forks + long}}
    converse(server, "hello")
    page = visit(server, routes, viewport={"width": 360, "height": 700}, color_scheme="dark")

    rows = page.locator("#tree details")
    expect(rows).to_have_count(20)
    expect(rows.first).to_contain_text("11.7 GiB")
    expect(rows.first).to_contain_text("120,000 tokens · 12,000 snapshots")
    expect(rows.nth(1)).to_contain_text(f"fork49{MARKUP}")
    page.get_by_role("button", name="Show more (31 left)").click()
    expect(rows).to_have_count(40)

    rows.nth(1).click()
    page.locator("#turns summary").click()
    expect(page.locator("main table")).to_have_count(2)
    assert page.locator("html, .card").evaluate_all("all => all.every(box => box.scrollWidth <= box.clientWidth)")
    background = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 64
