// What the server sends. Only the type checker reads this file.

interface Reason {
  cause: string;
  place: string;
  tool: string;
  before: string;
  after: string;
}

interface Miss extends Reason {
  also: Reason[];
  tokens: number;
  seconds: number;
  advice: string;
}

interface Turn {
  uid: number;
  arrived: number;
  person: string;
  model: string;
  conversation: string;
  phase: "waiting" | "prefill" | "decode" | "complete" | "stop" | "length" | "cancelled" | "failed";
  prompt_tokens: number;
  cached_tokens: number;
  completion_tokens: number;
  tier: string;
  prefilled: number;
  decoded: number;
  drafted: number;
  accepted: number;
  stabilized_lines: number;
  images_omitted: number;
  fetch_seconds: number;
  restore_seconds: number;
  prefill_seconds: number;
  decode_seconds: number;
  first_token_seconds: number;
  seconds_left: number | null;
  miss: Miss | null;
}

interface Activity {
  running: Turn[];
  recent: Turn[];
}

interface Snapshot {
  id: string;
  parent: string | null;
  position: number;
  role: string;
  resident: boolean;
  in_ram: boolean;
  on_disk: boolean;
  bytes: number;
  used: number;
  excerpt: string;
}

interface Tier {
  bytes: number;
  budget: number;
}

interface Shared {
  healthy: boolean;
  pending: number;
  fetches: number;
  bytes_sent: number;
  bytes_fetched: number;
}

interface Stats {
  tokens: { prompt: number; cached: number; computed: number };
  entries: { segments: number; snapshots: number; evictions: number };
  journal: Tier;
  ram: Tier;
  disk: Tier & { writable: boolean };
  shared: Shared | null;
  reuse: boolean;
}

interface Message {
  role: "user" | "assistant";
  content: string | object[];
  reasoning_content?: string;
}

interface Model {
  id: string;
  max_model_len: number | null;
  hearth: { kind: "chat" | "embedding"; state: "loaded" | "loading" | "unloaded" };
}

interface Conversation {
  id: string;
  title: string;
  client: string;
  model: string;
  tokens: number;
  cached_tokens: number;
  bytes: number;
  used: number;
  pinned: boolean;
  matches?: { place: string; turn: number; excerpt: string }[];
}

interface Chunk {
  id?: string;
  choices?: { delta: { content?: string | null; reasoning_content?: string | null } }[];
  error?: { message: string };
  hearth?: Turn;
}
