/**
 * Strings become text nodes, so nothing from a prompt is ever read as markup. Empty children are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} classes
 * @param {(Node | string | false | null)[]} children
 */
export function element(tag, classes = "", ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  for (const child of children) if (child) made.append(child);
  return made;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} id
 */
export function find(tag, id) {
  const found = document.querySelector(`${tag}#${id}`);
  if (!found) throw new Error(`the page has no ${tag}#${id}`);
  return /** @type {HTMLElementTagNameMap[Tag]} */ (found);
}

/**
 * Hands numbers to the style sheet, as custom properties.
 * @template {HTMLElement} Target
 * @param {Target} target
 * @param {Record<string, number>} values
 */
export function sized(target, values) {
  for (const [name, value] of Object.entries(values)) target.style.setProperty(`--${name}`, String(value));
  return target;
}

/**
 * Leaves equal text alone, since a screen reader would say it again and a selection would be lost.
 * @param {HTMLElement} target
 * @param {string} text
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * @param {HTMLElement} target
 * @param {Node[]} children
 */
export function setChildren(target, children) {
  const old = target.childNodes;
  const same = old.length === children.length && children.every((child, at) => child.isEqualNode(old[at] ?? null));
  if (!same) target.replaceChildren(...children);
}

/**
 * Makes the last children of `parent` read as `wanted` do. What is still alike stays in place, so that a click on it
 * or a selection in it is not lost.
 * @param {Node} parent
 * @param {Node[]} old
 * @param {Node[]} wanted
 * @returns {Node[]} those children
 */
export function patch(parent, old, wanted) {
  for (const node of old.slice(wanted.length)) parent.removeChild(node);
  return wanted.map((node, at) => {
    const kept = old[at];
    if (!kept) return parent.appendChild(node);
    if (kept instanceof Text && node instanceof Text && node.data.startsWith(kept.data)) {
      kept.appendData(node.data.slice(kept.length));
    } else if (!kept.cloneNode().isEqualNode(node.cloneNode())) {
      parent.replaceChild(node, kept);
      return node;
    } else if (!(kept instanceof HTMLButtonElement)) {
      patch(kept, [...kept.childNodes], [...node.childNodes]);
    }
    return kept;
  });
}

/**
 * A list of rows that open. A row keeps its focus and stays open across updates, and only open rows have a body.
 * @template Item
 */
export class Rows {
  /** @type {Map<string, {row: HTMLDetailsElement, head: HTMLElement, body: HTMLElement, item: Item}>} */
  #shown = new Map();

  /**
   * @param {HTMLElement} list
   * @param {{key(item: Item): string, head(item: Item): Node[], body(item: Item): Node[]}} view
   */
  constructor(list, view) {
    this.list = list;
    this.view = view;
  }

  /** @param {Item[]} items */
  show(items) {
    const wanted = new Map(items.map((item) => [this.view.key(item), item]));
    for (const [key, { row }] of this.#shown) {
      if (wanted.has(key)) continue;
      row.remove();
      this.#shown.delete(key);
    }
    const focused = document.activeElement;
    let next = this.list.firstElementChild;
    for (const [key, item] of wanted) {
      const entry = this.#shown.get(key) ?? this.#add(key, item);
      entry.item = item;
      setChildren(entry.head, this.view.head(item));
      if (entry.row.open) setChildren(entry.body, this.view.body(item));
      if (entry.row === next) next = next.nextElementSibling;
      else this.list.insertBefore(entry.row, next);
    }
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  }

  /** @param {string} key */
  reveal(key) {
    this.#shown.get(key)?.row.scrollIntoView({ block: "nearest" });
  }

  /**
   * @param {string} key
   * @param {Item} item
   */
  #add(key, item) {
    const head = element("summary");
    const body = element("div", "opened");
    const entry = { row: element("details", "", head, body), head, body, item };
    entry.row.addEventListener("toggle", () => setChildren(body, entry.row.open ? this.view.body(entry.item) : []));
    this.#shown.set(key, entry);
    return entry;
  }
}
