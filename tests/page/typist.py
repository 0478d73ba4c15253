"""What a person does on the page."""

import json

from playwright.sync_api import expect


def user(text):
    return {"role": "user", "content": text}


def converse(server, *texts):
    messages = []
    for text in texts:
        messages.append(user(text))
        messages.append(server.chat(messages, max_tokens=4).choices[0].message.model_dump(exclude_none=True))
    return messages


def say(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def script(page, server, text):
    """Makes `text` the model's reply to the page's requests from now on. Returns the bodies that it sends."""
    sent, extra = [], server.says(text) | {"chat_template_kwargs": {"enable_thinking": True}}

    def add_seed(route):
        sent.append(route.request.post_data_json)
        route.continue_(post_data=json.dumps(sent[-1] | extra))

    page.route("**/v1/chat/completions", add_seed)
    return sent


def finished(page, turn=0):
    note = page.locator(".assistant > small").nth(turn)
    expect(note).to_contain_text("cached")
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    return note
