/** @import {Branch} from "./branches.js" */
import { branches } from "./branches.js";
import { element, find, Rows, sized } from "./dom.js";
import { age, count, counted, joined, size } from "./format.js";

const BRANCHES_AT_ONCE = 20;
// More dots than this would overlap. The opened branch lists every snapshot.
const DOTS_ACROSS = 60;

/** @param {Snapshot} snapshot */
const tiers = ({ resident, in_ram, on_disk }) => joined(resident && "context", in_ram && "RAM", on_disk && "disk");

/** @param {Snapshot} snapshot */
function dot({ resident, in_ram }) {
  if (resident) return element("i", "dot resident");
  return element("i", in_ram ? "dot ram" : "dot disk");
}

/**
 * Conversations of one agent all start alike, so what follows the shared prefix names them best.
 * @param {Branch} branch
 */
function title({ snapshots, start, depth }) {
  const telling = snapshots.filter((snapshot) => snapshot.excerpt.trim());
  const named = telling[telling.findLastIndex((snapshot) => snapshot.role === "shared") + 1] ?? telling.at(-1);
  return named?.excerpt ?? (depth > 0 ? `Fork at token ${count(start)}` : "Conversation");
}

let scale = 1;

/** @param {Branch} branch */
function head(branch) {
  const { snapshots, start, end, depth } = branch;
  const spaced = new Map(
    snapshots.map((snapshot) => [Math.round((DOTS_ACROSS * snapshot.position) / scale), snapshot]),
  );
  const dots = [...spaced.values()].map((snapshot) => sized(dot(snapshot), { at: snapshot.position / scale }));
  const facts = joined(
    counted(end, "token"),
    depth > 0 && `forks at ${count(start)}`,
    counted(snapshots.length, "snapshot"),
    age(branch.used),
  );
  const name = sized(element("span", depth > 0 ? "name fork" : "name", title(branch)), { depth: Math.min(depth, 5) });
  return [
    name,
    element("b", "", size(snapshots.reduce((sum, snapshot) => sum + snapshot.bytes, 0))),
    sized(element("span", "track", ...dots), { start: start / scale, end: end / scale }),
    element("small", "", facts),
  ];
}

/** @param {Branch} branch */
function body({ snapshots }) {
  const rows = element("tbody");
  for (const snapshot of snapshots) {
    rows.append(
      element(
        "tr",
        "",
        element("td", "number", count(snapshot.position)),
        element("td", "", snapshot.role, element("small", "name", snapshot.excerpt)),
        element("td", "", tiers(snapshot)),
        element("td", "number", size(snapshot.bytes)),
      ),
    );
  }
  const names = ["Token", "Snapshot", "Kept in", "Size"].map((name) => element("th", "", name));
  return [element("table", "snapshots", element("thead", "", element("tr", "", ...names)), rows)];
}

const more = find("button", "more");
const rows = new Rows(find("div", "tree"), { key: (branch) => branch.snapshots[0]?.id ?? "", head, body });
/** @type {Branch[]} */
let all = [];
let limit = BRANCHES_AT_ONCE;

function draw() {
  const shown = all.slice(0, limit);
  scale = shown.reduce((most, branch) => Math.max(most, branch.end), 1);
  rows.show(shown);
  more.hidden = all.length <= limit;
  more.textContent = `Show more (${count(all.length - shown.length)} left)`;
}

more.addEventListener("click", () => {
  limit *= 2;
  draw();
});

/** @param {Snapshot[]} snapshots */
export function showTree(snapshots) {
  all = branches(snapshots);
  draw();
}
