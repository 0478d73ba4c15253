import { element, find, setChildren, sized } from "./dom.js";
import { count, counted, duration, percent, size } from "./format.js";

/**
 * @param {string} name
 * @param {string} figure
 * @param {string} note
 * @param {string} colour
 * @param {number} share
 */
function tile(name, figure, note, colour, share) {
  const meter = element("span", "meter", sized(element("i", colour), { share: Math.min(share || 0, 1) }));
  const value = element("dd", "", element("strong", "", figure), element("span", "quiet", note), meter);
  return element("div", "card", element("dt", "", name), value);
}

/** @param {Turn[]} turns */
function lossTile(turns) {
  const misses = turns.flatMap((turn) => turn.miss ?? []);
  const lost = misses.reduce((sum, miss) => sum + miss.seconds, 0);
  const waited = turns.reduce((sum, turn) => sum + turn.first_token_seconds, 0);
  const note = `${count(misses.length)} of the last ${counted(turns.length, "turn")} missed`;
  return tile(
    "Lost to misses",
    misses.length ? duration(lost) : "Nothing",
    turns.length ? note : "so far",
    "again",
    lost / waited,
  );
}

/** @param {Stats} stats */
function diskTile({ disk }) {
  if (disk.budget === 0) return tile("Disk", "Off", "the cache ends with the server", "disk", 0);
  const limit = disk.budget >= 2 ** 60 ? "with no limit" : `of ${size(disk.budget)}`;
  const note = disk.writable ? limit : "not writable; see the log";
  return tile("Disk", size(disk.bytes), note, disk.writable ? "disk" : "again", disk.bytes / disk.budget);
}

/** @param {Shared} shared */
function sharedTile({ healthy, pending, bytes_sent, bytes_fetched }) {
  const traffic = `fetched, ${size(bytes_sent)} sent${pending > 0 ? `, ${count(pending)} waiting` : ""}`;
  const note = healthy ? traffic : "failing; see the log";
  return tile("Shared", size(bytes_fetched), note, healthy ? "disk" : "again", 1);
}

/**
 * @param {Stats} stats
 * @param {Activity} activity
 */
export function showTotals(stats, activity) {
  const { cached, prompt } = stats.tokens;
  setChildren(find("dl", "totals"), [
    tile("Reused", percent(cached, prompt), `of ${counted(prompt, "prompt token")}`, "cached", cached / prompt),
    lossTile(activity.recent),
    tile("RAM", size(stats.ram.bytes), `of ${size(stats.ram.budget)}`, "ram", stats.ram.bytes / stats.ram.budget),
    diskTile(stats),
    ...(stats.shared ? [sharedTile(stats.shared)] : []),
  ]);
}
