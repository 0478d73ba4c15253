import { element } from "./dom.js";
import { counted, duration } from "./format.js";

/**
 * The causes whose names do not say it all.
 * @type {Record<string, string>}
 */
const CAUSES = { changed_id: "Changed id or date", damaged: "Damaged entry" };

/** @param {Reason} miss */
export function missTitle(miss) {
  const cause = CAUSES[miss.cause] ?? miss.cause.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase());
  return `${cause}${miss.place && ` at ${miss.place}`}${miss.tool && ` (${miss.tool})`}`;
}

/**
 * Both texts, with the words between their common start and their common end marked.
 * @param {string} before
 * @param {string} after
 */
function difference(before, after) {
  /** @param {string} text */
  const words = (text) => text.match(/[\p{L}\p{M}\p{N}]+|./gsu) ?? [];
  const [old, now] = [words(before), words(after)];
  const most = Math.min(old.length, now.length);
  let start = 0;
  while (start < most && old[start] === now[start]) start++;
  let end = 0;
  while (end < most - start && old.at(-1 - end) === now.at(-1 - end)) end++;

  /**
   * @param {string} name
   * @param {"del" | "ins"} tag
   * @param {string[]} all
   */
  const side = (name, tag, all) => {
    const changed = all.slice(start, all.length - end).join("");
    const mark = changed && element(tag, "", changed.replaceAll("\n", "↵\n"));
    const text = element("dd", "", all.slice(0, start).join(""), mark, all.slice(all.length - end).join(""));
    return [element("dt", "", name), text];
  };
  return element("dl", "difference", ...side("Before", "del", old), ...side("After", "ins", now));
}

/** @param {Miss} miss */
export function explanation(miss) {
  const cost = `This cost ${counted(miss.tokens, "token")}${miss.seconds > 0 ? ` and ${duration(miss.seconds)}` : ""}.`;
  return element(
    "div",
    "miss",
    element("p", "", element("strong", "", `${missTitle(miss)}.`), ` ${cost}`),
    (miss.before || miss.after) && difference(miss.before, miss.after),
    miss.also.length > 0 ? element("p", "quiet", `Also: ${miss.also.map(missTitle).join("; ")}.`) : "",
    element("p", "advice", miss.advice),
  );
}
