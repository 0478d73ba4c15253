import { element, find, Rows, sized } from "./dom.js";
import { clock, count, counted, duration, joined, percent, rate } from "./format.js";
import { explanation, missTitle } from "./miss.js";

// Enough of a request's id to find its line in the log.
const SHOWN_DIGITS = 5;
/** @type {Record<string, string>} */
const TIERS = { resident: "the context", ram: "RAM", disk: "disk", shared: "the shared cache" };
/** @type {Partial<Record<Turn["phase"], string>>} */
const ENDINGS = { length: "cut at the limit", cancelled: "cancelled", failed: "failed" };

/**
 * The prompt's tokens, in its own order: what a miss cost lies between the cached and the new.
 * @param {Turn} turn
 */
function split(turn) {
  const needed = turn.prompt_tokens - turn.cached_tokens;
  const computed = Math.min(turn.prefilled, needed);
  const again = Math.min(turn.miss?.tokens ?? 0, computed);
  return { cached: turn.cached_tokens, again, fresh: computed - again, pending: needed - computed };
}

/** @param {Turn} turn */
function bar(turn) {
  const parts = Object.entries(split(turn)).filter(([, tokens]) => tokens > 0);
  const pieces = parts.map(([kind, tokens]) => sized(element("i", kind), { part: tokens }));
  return sized(element("span", "bar", ...pieces), { tokens: turn.prompt_tokens });
}

/**
 * One line on what the cache did for a turn.
 * @param {Turn} turn
 */
export const cacheLine = (turn) => `${count(turn.cached_tokens)} cached · ${count(turn.prefilled)} computed`;

/** @param {Turn} turn */
function progress(turn) {
  const needed = turn.prompt_tokens - turn.cached_tokens;
  const meter = element("progress");
  meter.max = Math.max(needed, 1);
  meter.value = turn.prefilled;
  meter.setAttribute("aria-label", "Prefill");
  const speed = turn.prefill_seconds > 0 && rate(turn.prefilled, turn.prefill_seconds);
  const text = joined(`Prefilled ${count(turn.prefilled)} of ${counted(needed, "token")}`, speed);
  return element("span", "prefill", meter, element("span", "", text));
}

/**
 * @param {Turn} turn
 * @returns {[string, string]} a figure and its caption
 */
function wait(turn) {
  if (turn.phase === "waiting") return ["Waiting", "for its turn"];
  if (turn.phase === "prefill")
    return turn.seconds_left === null ? ["Starting", ""] : [duration(turn.seconds_left), "left"];
  if (turn.phase === "decode") return ["Replying", counted(turn.completion_tokens, "token")];
  if (turn.first_token_seconds > 0) return [duration(turn.first_token_seconds), "to first token"];
  return ["–", "no reply"];
}

/** @param {Turn} turn */
function head(turn) {
  const [figure, caption] = wait(turn);
  const live = ["waiting", "prefill", "decode"].includes(turn.phase);
  const line = element(
    "span",
    "line",
    turn.miss && element("span", "cause", missTitle(turn.miss)),
    element("span", "quiet", joined(cacheLine(turn), ENDINGS[turn.phase] ?? null, turn.model, turn.person)),
  );
  return [
    element(
      "span",
      "stack",
      element("b", "", `#${String(turn.uid).slice(0, SHOWN_DIGITS)}`),
      element("small", "", clock(turn.arrived)),
    ),
    element("span", "stack", bar(turn), line, turn.phase === "prefill" && progress(turn)),
    element("span", live ? "stack end live" : "stack end", element("b", "", figure), element("small", "", caption)),
  ];
}

/**
 * Where the time went.
 * @param {Turn} turn
 */
function steps(turn) {
  const queued = turn.first_token_seconds - turn.fetch_seconds - turn.restore_seconds - turn.prefill_seconds;
  /** @type {(tokens: number, seconds: number) => string | false} */
  const speed = (tokens, seconds) => tokens > 0 && seconds > 0 && rate(tokens, seconds);
  const tier = TIERS[turn.tier];
  const reply = joined(
    counted(turn.completion_tokens, "token"),
    speed(turn.decoded, turn.decode_seconds),
    turn.drafted > 0 && `${percent(turn.accepted, turn.drafted)} of drafts accepted`,
  );
  /** @type {[string, number, string][]} */
  const all = [
    ["Restore", turn.restore_seconds, tier ? `${counted(turn.cached_tokens, "token")} from ${tier}` : "nothing cached"],
    [
      "Prefill",
      turn.prefill_seconds,
      joined(counted(turn.prefilled, "token"), speed(turn.prefilled, turn.prefill_seconds)),
    ],
    ["Other waits", Math.max(queued, 0), "other requests, and saving state"],
    ["Reply", turn.decode_seconds, reply],
  ];
  if (turn.fetch_seconds > 0) all.unshift(["Fetch", turn.fetch_seconds, "asking the shared cache"]);
  const longest = Math.max(...all.map(([, seconds]) => seconds));
  const rows = all.map(([name, seconds, note]) =>
    element(
      "tr",
      "",
      element("th", "", name),
      element("td", "number", duration(seconds)),
      element("td", "", element("span", "meter", sized(element("i"), { share: seconds / longest || 0 }))),
      element("td", "quiet", note),
    ),
  );
  return element("table", "steps", element("tbody", "", ...rows));
}

let reusing = true;

/** @param {Turn} turn */
function verdict(turn) {
  if (turn.phase === "waiting") return "It has not started yet.";
  if (!reusing) return "Nothing is reused, since the server runs with --reuse off.";
  if (turn.cached_tokens === 0) return "No miss: this prompt starts with text that the cache did not know.";
  return "No miss: the cache supplied what the model had already seen.";
}

/** @param {Turn} turn */
function body(turn) {
  const parts = [turn.miss ? explanation(turn.miss) : element("p", "", verdict(turn)), steps(turn)];
  if (turn.stabilized_lines === 0) return parts;
  const lines = counted(turn.stabilized_lines, "changed line");
  return [...parts, element("p", "quiet", `The stabiliser kept the text that the model had seen, despite ${lines}.`)];
}

const list = find("div", "turns");
const rows = new Rows(list, { key: (/** @type {Turn} */ turn) => String(turn.uid), head, body });

/**
 * @param {Activity} activity
 * @param {boolean} reuse
 */
export function showTurns({ running, recent }, reuse) {
  reusing = reuse;
  const turns = [...running.toReversed(), ...recent.toReversed()];
  sized(list, { scale: Math.max(1, ...turns.map((turn) => turn.prompt_tokens)) });
  rows.show(turns);
}
