import { element, find, setChildren } from "./dom.js";
import { duration, joined, rate } from "./format.js";
import { exchangeImages, hasImages, startImages, thumbnail } from "./images.js";
import { Markdown } from "./markdown.js";
import { missTitle } from "./miss.js";
import * as server from "./server.js";
import { cacheLine } from "./turns.js";

const LEAST_PAUSE_MS = 50;
// Drawing a reply may take one part of the time to this many of rest.
const REST = 4;

const log = find("div", "messages");
const composer = find("form", "composer");
const draft = find("textarea", "draft");
const chosen = find("select", "chosen");
const problem = find("p", "chat-error");
const buttons = { send: find("button", "send"), stop: find("button", "stop"), clear: find("button", "new-chat") };

/** @type {Message[]} */
const history = [];
/** @type {Set<string>} the ids that the server has given this chat */
const conversations = new Set();
/** @typedef {{controller: AbortController, id?: string, stopped?: boolean}} Running */
/** @type {Running | null} */
let running = null;

/** @param {Running | null} reply */
function setRunning(reply) {
  running = reply;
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

/** Has the server end the reply, so that the two agree on how much of it there is. */
function stop() {
  if (!running) return;
  const { controller, id } = running;
  running.stopped = true;
  if (!id) return controller.abort();
  // The reply may have ended by itself just now.
  server.cancel(id).catch((error) => error.status === 404 || controller.abort());
}

/**
 * Runs `draw` soon, but not once for each token.
 * @param {() => void} draw
 */
function paced(draw) {
  let [waiting, pause] = [false, 0];
  return () => {
    if (waiting) return;
    waiting = true;
    setTimeout(() => {
      const start = performance.now();
      draw();
      [waiting, pause] = [false, Math.max(LEAST_PAUSE_MS, REST * (performance.now() - start))];
    }, pause);
  };
}

/** @param {Turn} turn */
function summary(turn) {
  return joined(
    turn.model,
    turn.phase === "cancelled" && "Stopped",
    turn.phase === "length" && "Cut at the limit",
    cacheLine(turn),
    `${duration(turn.first_token_seconds)} to first token`,
    turn.decoded > 0 && turn.decode_seconds > 0 && rate(turn.decoded, turn.decode_seconds),
    turn.miss && missTitle(turn.miss),
    turn.images_omitted > 0 && "the model could not see an image",
  );
}

/** @param {string} text */
async function send(text) {
  let [reasoning, content] = ["", ""];
  const thoughts = new Text();
  const markdown = new Markdown(element("div", "content"));
  const note = element("small");
  const images = exchangeImages([]);
  const question = element("p", "user", ...images.map(thumbnail), text);
  const fold = element("details", "thoughts", element("summary", "", "Thoughts"), element("p", "reasoning", thoughts));
  fold.open = fold.hidden = true;
  const answer = element("div", "assistant", fold, markdown.target, note);
  let drawn = 0;
  const draw = () =>
    following(() => {
      thoughts.appendData(reasoning.slice(thoughts.length));
      fold.hidden = !reasoning;
      if (content && drawn === 0) fold.open = false;
      if (content.length > drawn) markdown.show(content);
      drawn = content.length;
    });
  const drawSoon = paced(draw);
  log.append(question, answer);
  log.scrollTop = log.scrollHeight;
  problem.hidden = true;

  /** @type {Running} */
  const reply = { controller: new AbortController() };
  setRunning(reply);
  const parts = images.map((url) => ({ type: "image_url", image_url: { url } }));
  const words = text ? [{ type: "text", text }] : [];
  history.push({ role: "user", content: parts.length > 0 ? [...parts, ...words] : text });
  let failed = false;
  try {
    const asked = { messages: history, model: chosen.hidden ? undefined : chosen.value };
    for await (const { id, choices, hearth } of server.reply(asked, reply.controller.signal)) {
      reply.id = id;
      reasoning += choices?.[0]?.delta.reasoning_content ?? "";
      content += choices?.[0]?.delta.content ?? "";
      if (hearth) {
        note.textContent = summary(hearth);
        conversations.add(hearth.conversation);
      }
      drawSoon();
    }
  } catch (error) {
    failed = true;
    note.textContent = reply.stopped ? "Stopped" : "Broke off";
    problem.textContent =
      error instanceof TypeError ? "The server does not answer." : /** @type {Error} */ (error).message;
    problem.hidden = Boolean(reply.stopped);
    problem.classList.toggle("passing", !(error instanceof server.Refusal) || error.status === 503);
  }
  draw();

  if ((failed || reply.stopped) && !reasoning && !content) {
    // Nothing came of it, so the text goes back to be sent again.
    history.pop();
    question.remove();
    answer.remove();
    exchangeImages([...images, ...exchangeImages([])]);
    draft.value = draft.value ? `${text}\n${draft.value}` : text;
  } else {
    history.push({ role: "assistant", content, reasoning_content: reasoning });
  }
  setRunning(null);
}

/**
 * The server has answered just now.
 * @param {string[]} models
 * @param {boolean} recovered whether it did not the last time
 */
export function updateChat(models, recovered) {
  if (recovered && problem.classList.contains("passing")) problem.hidden = true;
  setChildren(
    chosen,
    models.map((name) => element("option", "", name)),
  );
  chosen.hidden = models.length < 2;
}

function clear() {
  history.length = 0;
  conversations.clear();
  log.replaceChildren();
  problem.hidden = true;
  setRunning(null);
}

/** @param {string} id of a conversation that has been deleted */
export function forgetChat(id) {
  if (conversations.has(id)) clear();
}

/** @param {() => void} onTurn is called when a turn starts and when it ends */
export function startChat(onTurn) {
  startImages(draft);
  composer.addEventListener("submit", (event) => {
    event.preventDefault();
    const text = draft.value;
    if (running || (!text.trim() && !hasImages())) return;
    draft.value = "";
    draft.focus();
    send(text).finally(onTurn);
    onTurn();
  });
  draft.addEventListener("keydown", (event) => {
    if (event.isComposing || event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    composer.requestSubmit();
  });
  document.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && stop());
  buttons.stop.addEventListener("click", () => {
    stop();
    draft.focus();
  });
  buttons.clear.addEventListener("click", () => {
    clear();
    draft.focus();
  });
}
