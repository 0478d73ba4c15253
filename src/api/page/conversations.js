import { element, find, Rows, setText } from "./dom.js";
import { age, count, counted, joined, size } from "./format.js";
import * as server from "./server.js";

const ROWS_AT_ONCE = 100;
const TYPING_MS = 200;
/** @type {Record<string, string>} */
const PLACES = {
  user: "Question",
  assistant: "Reply",
  reasoning: "Reasoning",
  tool: "Tool result",
  system: "System text",
  tools: "Tools",
};

const search = find("input", "search");
const notice = find("p", "conversations-notice");
let asked = 0;
/** @type {(id: string) => void} */
let onDeleted = () => {};

/** @param {string} text */
function tell(text) {
  setText(notice, text);
  notice.hidden = !text;
}

/** @param {Conversation} conversation */
function head({ title, client, model, tokens, cached_tokens, bytes, used, pinned, matches = [] }) {
  const facts = joined(
    pinned && "Pinned",
    client,
    model,
    counted(tokens, "token"),
    cached_tokens === 0 && "not cached",
  );
  return [
    element("span", "name", title || "Untitled"),
    element("b", "", size(bytes)),
    element("small", "", joined(facts, age(used))),
    ...matches.map(({ place, turn, excerpt }) =>
      element("small", "match", `${PLACES[place]}, turn ${turn}: ${excerpt}`),
    ),
  ];
}

/**
 * @param {string} label
 * @param {Conversation} conversation
 * @param {"pin" | "unpin" | "delete"} change
 */
function action(label, { id, title }, change) {
  const button = element("button", "", label);
  button.addEventListener("click", async () => {
    if (change === "delete" && !confirm(`Delete “${title || id.slice(0, 8)}” from the cache, with its text?`)) return;
    let warning = "";
    try {
      warning = (await server.change(id, change)).warning ?? "";
      if (change === "delete") onDeleted(id);
    } catch (error) {
      warning = /** @type {Error} */ (error).message;
    }
    await showConversations();
    if (change === "pin") rows.reveal(id);
    if (warning) tell(warning);
  });
  return button;
}

/** @param {Conversation} conversation */
function body(conversation) {
  const { pinned, id, title } = conversation;
  const pin = action(pinned ? "Unpin" : "Pin", conversation, pinned ? "unpin" : "pin");
  const actions = element(
    "p",
    "entry",
    element("code", "", id.slice(0, 8)),
    pin,
    action("Delete", conversation, "delete"),
  );
  return [element("p", "title", title), actions];
}

const rows = new Rows(find("div", "conversations"), { key: (conversation) => conversation.id, head, body });

export async function showConversations() {
  const number = ++asked;
  const found = await server.conversations(search.value).catch((/** @type {Error} */ error) => error);
  // An answer to older words may come last.
  if (number !== asked) return;
  if (found instanceof Error) return tell(found instanceof server.Refusal ? found.message : "");
  const pinnedFirst = found.conversations.toSorted((a, b) => Number(b.pinned) - Number(a.pinned));
  rows.show(pinnedFirst.slice(0, ROWS_AT_ONCE));
  const more = found.conversations.length - ROWS_AT_ONCE;
  tell(found.warning ?? (more > 0 ? `Search to find the ${count(more)} older ones.` : ""));
}

/** @param {(id: string) => void} deleted is told of each conversation that is deleted here */
export function startConversations(deleted) {
  onDeleted = deleted;
  let typing = 0;
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(showConversations, TYPING_MS);
  });
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.isComposing) return;
    // Elsewhere it stops the reply.
    event.stopPropagation();
    search.value = "";
    void showConversations();
  });
}
