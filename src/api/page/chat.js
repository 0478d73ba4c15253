import { element, find } from "./dom.js";
import { duration, joined, rate } from "./format.js";
import { exchangeImages, startImages, thumbnail } from "./images.js";
import { missTitle } from "./miss.js";
import * as server from "./server.js";
import { cacheLine } from "./turns.js";

const log = find("div", "messages");
const composer = find("form", "composer");
const draft = find("textarea", "draft");
const problem = find("p", "chat-error");
const buttons = { send: find("button", "send"), stop: find("button", "stop"), clear: find("button", "new-chat") };

/** @type {Message[]} */
const history = [];
/** @type {AbortController | null} */
let running = null;

/** @param {AbortController | null} controller */
function setRunning(controller) {
  running = controller;
  buttons.send.hidden = running !== null;
  buttons.stop.hidden = running === null;
  buttons.clear.disabled = running !== null || history.length === 0;
  log.setAttribute("aria-busy", String(running !== null));
}

/**
 * Follows the reply, unless the reader has scrolled back.
 * @param {() => void} change
 */
function following(change) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

/** @param {Turn} turn */
function summary(turn) {
  return joined(
    cacheLine(turn),
    `${duration(turn.first_token_seconds)} to first token`,
    turn.decoded > 0 && turn.decode_seconds > 0 && rate(turn.decoded, turn.decode_seconds),
    turn.miss && missTitle(turn.miss),
    turn.images_omitted > 0 && "the model cannot see images",
  );
}

/** @param {string} text */
async function send(text) {
  const [reasoning, content] = [new Text(), new Text()];
  const note = element("small");
  const images = exchangeImages([]);
  const question = element("p", "user", ...images.map(thumbnail), text);
  const answer = element(
    "div",
    "assistant",
    element("p", "reasoning", reasoning),
    element("p", "content", content),
    note,
  );
  log.append(question, answer);
  log.scrollTop = log.scrollHeight;
  problem.hidden = true;

  const controller = new AbortController();
  setRunning(controller);
  const parts = images.map((url) => ({ type: "image_url", image_url: { url } }));
  history.push({ role: "user", content: parts.length > 0 ? [...parts, { type: "text", text }] : text });
  let failed = false;
  try {
    for await (const { choices, hearth } of server.reply(history, controller.signal)) {
      following(() => {
        reasoning.appendData(choices?.[0]?.delta.reasoning_content ?? "");
        content.appendData(choices?.[0]?.delta.content ?? "");
        if (hearth) note.textContent = summary(hearth);
      });
    }
  } catch (error) {
    failed = true;
    note.textContent = controller.signal.aborted ? "Stopped" : "Broke off";
    problem.textContent =
      error instanceof TypeError ? "The server does not answer." : /** @type {Error} */ (error).message;
    problem.hidden = controller.signal.aborted;
  }

  if (failed && !reasoning.data && !content.data) {
    // Nothing came of it, so the text goes back to be sent again.
    history.pop();
    question.remove();
    answer.remove();
    exchangeImages([...images, ...exchangeImages([])]);
    draft.value = draft.value ? `${text}\n${draft.value}` : text;
  } else {
    history.push({ role: "assistant", content: content.data, reasoning_content: reasoning.data });
  }
  setRunning(null);
}

/** @param {() => void} onTurn is called when a turn starts and when it ends */
export function startChat(onTurn) {
  startImages(draft);
  composer.addEventListener("submit", (event) => {
    event.preventDefault();
    const text = draft.value;
    if (running || !text.trim()) return;
    draft.value = "";
    draft.focus();
    send(text).finally(onTurn);
    onTurn();
  });
  draft.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") running?.abort();
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    composer.requestSubmit();
  });
  buttons.stop.addEventListener("click", () => {
    running?.abort();
    draft.focus();
  });
  buttons.clear.addEventListener("click", () => {
    history.length = 0;
    log.replaceChildren();
    problem.hidden = true;
    setRunning(null);
    draft.focus();
  });
}
