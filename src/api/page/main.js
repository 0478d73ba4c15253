import { forgetChat, startChat, updateChat } from "./chat.js";
import { showConversations, startConversations } from "./conversations.js";
import { find, setText } from "./dom.js";
import { count } from "./format.js";
import * as server from "./server.js";
import { showTotals } from "./totals.js";
import { showTree } from "./tree.js";
import { showTurns } from "./turns.js";

const BUSY_SECONDS = 0.5;
const IDLE_SECONDS = 1.5;
// The tree is read on the model's thread and can be large, so it is asked for only after a change, and seldom.
const TREE_SECONDS = 4;

const main = find("main", "main");
const problem = find("p", "problem");
const unlock = find("form", "unlock");
const keyInput = find("input", "key");
const signOut = find("button", "sign-out");

/**
 * @param {"idle" | "busy" | "down"} state
 * @param {string} text
 * @param {string} detail
 */
function setStatus(state, text, detail = "") {
  document.body.dataset.state = state;
  setText(find("p", "status"), text);
  setText(problem, detail);
  problem.hidden = !detail;
}

const tree = { version: "", due: 0 };

/** @param {Stats} stats */
async function refreshTree(stats) {
  // The minute is part of it because the rows show their ages.
  const version = JSON.stringify([
    stats.entries,
    stats.journal,
    stats.ram,
    stats.disk,
    stats.tokens.prompt,
    new Date().getMinutes(),
  ]);
  if (version === tree.version || performance.now() < tree.due) return;
  tree.due = Number.POSITIVE_INFINITY;
  // A failure is tried again, and the next refresh reports it if it lasts.
  const [snapshots] = await Promise.all([server.snapshots().catch(() => null), showConversations()]);
  tree.due = performance.now() + TREE_SECONDS * 1000;
  if (!snapshots) return;
  tree.version = version;
  showTree(snapshots);
}

/** @param {Model} model */
const describe = ({ id, max_model_len, hearth }) =>
  `${id} (${hearth.state === "loaded" ? `context ${count(max_model_len ?? 0)}` : hearth.state})`;

let connected = false;
let hasShownAnything = false;

/** @returns {Promise<number>} seconds until the next refresh */
async function refresh() {
  const [activity, stats, models] = await Promise.all([server.activity(), server.stats(), server.models()]);
  setText(find("p", "model"), models.map(describe).join(", "));
  const chatModels = models.filter((model) => model.hearth.kind === "chat").map((model) => model.id);
  updateChat(chatModels, !connected);
  connected = hasShownAnything = true;
  signOut.hidden = !server.hasKey();
  unlock.hidden = true;
  main.hidden = false;
  showTotals(stats, activity);
  showTurns(activity, stats.reuse);
  void refreshTree(stats);
  const busy = activity.running.length > 0 || models.some((model) => model.hearth.state === "loading");
  setStatus(busy ? "busy" : "idle", busy ? "Working" : "Idle");
  return busy ? BUSY_SECONDS : IDLE_SECONDS;
}

/**
 * @param {unknown} error
 * @returns {number | null} seconds until the next refresh, or null to wait for the user
 */
function report(error) {
  connected = false;
  if (!(error instanceof server.Refusal)) {
    const hung = error instanceof DOMException && error.name === "TimeoutError";
    setStatus("down", hung ? "Not answering" : "Offline", "The server does not answer. This page keeps trying.");
    return IDLE_SECONDS;
  }
  if (error.status === 401) {
    setStatus("down", "Locked");
    main.hidden = signOut.hidden = true;
    unlock.hidden = false;
    find("p", "wrong-key").hidden = !server.hasKey();
    keyInput.select();
    keyInput.focus();
    return null;
  }
  setStatus("down", error.status === 503 ? "Not ready" : "Refused", error.message);
  return Math.max(error.retrySeconds, IDLE_SECONDS);
}

let wake = () => {};

/**
 * Another key may be another person's, so the page starts anew and keeps nothing that it has shown.
 * @param {string} key
 */
function useKey(key) {
  const changed = server.setKey(key);
  if (changed && hasShownAnything) location.reload();
  else wake();
}

unlock.addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(keyInput.value.trim());
});
signOut.addEventListener("click", () => useKey(""));
document.addEventListener("visibilitychange", () => wake());
startChat(() => wake());
startConversations(forgetChat);

for (;;) {
  const woken = new Promise((resolve) => {
    wake = () => resolve(null);
  });
  const seconds = document.hidden ? null : await refresh().catch(report);
  const timer = seconds === null ? undefined : setTimeout(wake, seconds * 1000);
  await woken;
  clearTimeout(timer);
}
