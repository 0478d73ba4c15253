/**
 * A path of the tree, from a root or a fork to a leaf.
 * @typedef {object} Branch
 * @property {Snapshot[]} snapshots
 * @property {number} start the position that it forks at
 * @property {number} end
 * @property {number} depth the number of forks above it
 * @property {number} used
 */

/**
 * Cuts the tree into one branch for each leaf, in the order of an outline. At a fork the most recently used side goes
 * on, so a conversation is one branch and what it left behind hangs from it. Nothing recurses, since paths can be long.
 * @param {Snapshot[]} snapshots
 * @returns {Branch[]}
 */
export function branches(snapshots) {
  /** @typedef {{snapshot: Snapshot, children: Node[], used: number, end: number}} Node */
  /** @type {Map<string | null, Node>} */
  const nodes = new Map();
  for (const snapshot of snapshots) {
    nodes.set(snapshot.id, { snapshot, children: [], used: snapshot.used, end: snapshot.position });
  }
  /** @type {(a: Node, b: Node) => number} */
  const liveliestLast = (a, b) => a.used - b.used || a.end - b.end || a.snapshot.id.localeCompare(b.snapshot.id);

  /** @type {Node[]} */
  const roots = [];
  for (const node of [...nodes.values()].sort((a, b) => b.snapshot.position - a.snapshot.position)) {
    const heir = node.children.sort(liveliestLast).at(-1);
    if (heir) [node.used, node.end] = [Math.max(node.used, heir.used), heir.end];
    (nodes.get(node.snapshot.parent)?.children ?? roots).push(node);
  }

  const found = [];
  const pending = roots.sort(liveliestLast).map((first) => ({ first, start: 0, depth: 0 }));
  for (let next = pending.pop(); next; next = pending.pop()) {
    const { first, start, depth } = next;
    const path = [];
    for (let /** @type {Node | undefined} */ node = first; node; node = node.children.at(-1)) {
      path.push(node.snapshot);
      for (const side of node.children.slice(0, -1)) {
        pending.push({ first: side, start: node.snapshot.position, depth: depth + 1 });
      }
    }
    found.push({ snapshots: path, start, end: first.end, depth, used: first.used });
  }
  return found;
}
