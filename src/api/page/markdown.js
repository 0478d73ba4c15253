/** @import {Token} from "./marked.js" */
import { element } from "./dom.js";
import { lexer } from "./marked.js";

/** @type {Record<string, keyof HTMLElementTagNameMap>} */
const TAGS = {
  paragraph: "p",
  blockquote: "blockquote",
  list_item: "li",
  strong: "strong",
  em: "em",
  del: "del",
  codespan: "code",
  br: "br",
  hr: "hr",
};

/** @param {Token} token */
function codeBlock({ text = "", lang = "" }) {
  const code = element("code", "", text);
  const copy = element("button", "", "Copy");
  copy.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      // A page that is neither on this machine nor under TLS has no clipboard.
      getSelection()?.selectAllChildren(code);
      copy.textContent = "Selected";
    }
  });
  return element("figure", "", element("figcaption", "", element("small", "", lang), copy), element("pre", "", code));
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
  return element("table", "", element("tbody", "", row("th", header), ...rows.map((cells) => row("td", cells))));
}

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
    for (const node of this.#open) this.target.removeChild(node);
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
      this.#open = tokens.slice(open).flatMap(render);
      this.target.append(...tokens.slice(0, open).flatMap(render));
      if (open > 0) this.#settled = text.length - rest.length;
    } catch {
      // Thousands of nested quotes overflow the stack.
      this.#open = [element("span", "raw", text.slice(this.#settled))];
    }
    this.target.append(...this.#open);
  }
}
