const KEY_ITEM = "hearth-api-key";
// A server that takes longer over a report has hung.
const PATIENCE_MS = 5000;
// For what waits until the model's step has ended.
const LONG_PATIENCE_MS = 60_000;
let key = "";
try {
  key = sessionStorage.getItem(KEY_ITEM) ?? "";
} catch {
  // A browser that blocks storage asks for the key on each visit.
}

export const hasKey = () => key !== "";

/**
 * @param {string} value
 * @returns {boolean} whether it is another than before
 */
export function setKey(value) {
  const changed = key !== value;
  key = value;
  try {
    sessionStorage.setItem(KEY_ITEM, value);
  } catch {
    // As above.
  }
  return changed;
}

/** The server answered, with an error. */
export class Refusal extends Error {
  /**
   * @param {Response} response
   * @param {string | undefined} message
   */
  constructor(response, message) {
    super(message ?? `The server answered ${response.status}.`);
    this.status = response.status;
    this.retrySeconds = Number(response.headers.get("Retry-After")) || 0;
  }
}

/**
 * Paths are relative, so that the page also works under a proxy's prefix.
 * @param {string} path
 * @param {RequestInit} options
 */
async function request(path, options = {}) {
  const headers = new Headers(options.headers);
  if (key) headers.set("Authorization", `Bearer ${key}`);
  const response = await fetch(path, {
    signal: AbortSignal.timeout(PATIENCE_MS),
    ...options,
    headers,
    cache: "no-store",
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw new Refusal(response, body?.error?.message);
}

/** @returns {Promise<Activity>} */
export const activity = async () => (await request("v1/cache/turns")).json();

/** @returns {Promise<Stats>} */
export const stats = async () => (await request("v1/cache/stats")).json();

const slowly = () => ({ signal: AbortSignal.timeout(LONG_PATIENCE_MS) });

/** @returns {Promise<Snapshot[]>} */
export const snapshots = async () => (await (await request("v1/cache/tree", slowly())).json()).snapshots;

/** @returns {Promise<Model[]>} */
export const models = async () => (await (await request("v1/models")).json()).data;

/** @type {(search: string) => Promise<{conversations: Conversation[], warning?: string}>} */
export const conversations = async (search) =>
  (await request(`v1/cache/conversations?search=${encodeURIComponent(search)}`, slowly())).json();

/** @type {(id: string, change: string) => Promise<{warning?: string}>} */
export const change = async (id, change) =>
  (await request(`v1/cache/conversations/${id}/${change}`, { method: "POST", ...slowly() })).json();

/** @param {string} id */
export const cancel = (id) => request(`v1/requests/${id}/cancel`, { method: "POST" });

/**
 * The chunks of a reply. Throws if the stream fails or ends early.
 * @param {{messages: Message[], model?: string}} question
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk>}
 */
export async function* reply(question, signal) {
  const response = await request("v1/chat/completions", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...question, stream: true }),
    signal,
  });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  while (reader) {
    const { done, value } = await reader.read();
    if (done) break;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (!line.startsWith("data: ")) continue;
      /** @type {Chunk} */
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("The reply broke off.");
}
