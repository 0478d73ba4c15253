/** @import {Token} from "./marked.js" */
import { element, patch } from "./dom.js";
import { lexer } from "./marked.js";

/** @type {Record<string, keyof HTMLElementTagNameMap>} */
const TAGS = {
  paragraph: "p",
  blockquote: "blockquote",
  list_item: "li",
  strong: "strong",
  em: "em",
  del: "s",
  codespan: "code",
  br: "br",
  hr: "hr",
};

/** @param {Token} token */
function codeBlock({ text = "", lang = "" }) {
  const copy = element("button", "", "Copy");
  copy.addEventListener("click", async () => {
    // The block may have grown since.
    const code = copy.closest("figure")?.querySelector("code") ?? copy;
    try {
      await navigator.clipboard.writeText(code.textContent);
      copy.textContent = "Copied";
    } catch {
      // A page that is neither on this machine nor under TLS has no clipboard.
      getSelection()?.selectAllChildren(code);
      copy.textContent = "Selected";
    }
  });
  const caption = element("figcaption", "", element("small", "", lang), copy);
  return element("figure", "", caption, element("pre", "", element("code", "", text)));
}

/**
 * An image is a link too, so that nothing is loaded.
 * @param {Token} token
 */
function link(token) {
  if (!/^https?:\/\//i.test(token.href ?? "")) return new Text(token.raw);
  const anchor = element("a", "", ...(token.text ? inside(token) : [token.href ?? ""]));
  return Object.assign(anchor, { href: token.href, title: token.href, target: "_blank", rel: "noreferrer" });
}

/** @param {Token} token */
function table({ header = [], rows = [] }) {
  /** @type {(tag: "th" | "td", cells: Token[]) => Node} */
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", ...inside(cell))));
  const body = element("tbody", "", row("th", header), ...rows.map((cells) => row("td", cells)));
  return element("div", "scrolls", element("table", "", body));
}

const parser = new DOMParser();

/**
 * Replaces each reference such as &amp; with its character. The browser is shown nothing but the reference.
 * @param {string} text
 */
const decoded = (text) =>
  text.replace(/&#?\w{1,32};/g, (name) => parser.parseFromString(`<body>${name}`, "text/html").body.textContent);

/** @type {(token: Token) => Node[]} */
const inside = (token) => token.tokens?.flatMap(render) ?? [new Text(token.text ?? "")];

/**
 * Only these elements are ever made. HTML in a reply stays text.
 * @param {Token} token
 * @returns {Node[]}
 */
function render(token) {
  const tag = TAGS[token.type];
  if (tag) return [element(tag, "", ...inside(token))];
  if (token.type === "text" && !token.tokens) return [new Text(decoded(token.raw))];
  if (token.type === "text" || token.type === "escape") return inside(token);
  if (token.type === "space" || token.type === "def") return [];
  if (token.type === "heading") return [element(Number(token.depth) < 3 ? "h3" : "h4", "", ...inside(token))];
  if (token.type === "code") return [codeBlock(token)];
  if (token.type === "link" || token.type === "image") return [link(token)];
  if (token.type === "table") return [table(token)];
  if (token.type !== "list") return [element("span", "raw", token.raw)];
  const list = element(token.ordered ? "ol" : "ul", "", ...(token.items ?? []).flatMap(render));
  if (token.ordered) list.setAttribute("start", String(token.start));
  return [list];
}

/** Markdown that grows. Only its last block can still change, so only that one is parsed and laid out again. */
export class Markdown {
  #settled = 0;
  /** @type {Node[]} */
  #open = [];

  /** @param {HTMLElement} target */
  constructor(target) {
    this.target = target;
  }

  /** @param {string} whole */
  show(whole) {
    const text = whole.replaceAll("\r", "");
    /** @type {Node[]} */
    let closed = [];
    let growing = closed;
    try {
      const tokens = lexer(text.slice(this.#settled));
      // The last line may yet turn out to belong to the block before it, as "2" does when its dot comes.
      const starts = tokens.flatMap((token, at) => (token.type === "space" ? [] : [at]));
      const last = starts.at(tokens.at(-1)?.raw.trimEnd().includes("\n") ? -1 : -2) ?? 0;
      const rest = tokens
        .slice(last)
        .map((token) => token.raw)
        .join("");
      const open = last > 0 && text.endsWith(rest) ? last : 0;
      growing = tokens.slice(open).flatMap(render);
      closed = tokens.slice(0, open).flatMap(render);
      if (open > 0) this.#settled = text.length - rest.length;
    } catch {
      // Thousands of nested quotes overflow the stack.
      growing = [element("span", "raw", text.slice(this.#settled))];
    }
    this.#open = patch(this.target, this.#open, [...closed, ...growing]).slice(closed.length);
  }
}
