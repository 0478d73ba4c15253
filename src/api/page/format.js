const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** @param {number} value */
export const count = (value) => whole.format(value);

/**
 * @param {number} value
 * @param {string} noun
 */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/**
 * Rounds down, so that 100% means all.
 * @param {number} part
 * @param {number} all
 */
export const percent = (part, all) => `${all > 0 ? Math.floor((1000 * part) / all) / 10 : 0}%`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 0.9995) return `${count(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const rounded = Math.round(seconds);
  if (rounded < 3600) return `${Math.floor(rounded / 60)} min ${rounded % 60} s`;
  return `${Math.floor(rounded / 3600)} h ${Math.floor((rounded % 3600) / 60)} min`;
}

/** @param {number} bytes */
export function size(bytes) {
  let value = bytes;
  for (const unit of ["B", "KiB", "MiB", "GiB"]) {
    if (value < 999.5) return `${short.format(value)} ${unit}`;
    value /= 1024;
  }
  return `${short.format(value)} TiB`;
}

/**
 * @param {number} tokens
 * @param {number} seconds
 */
export const rate = (tokens, seconds) => `${short.format(tokens / seconds)} tokens/s`;

/** @param {number} unixTime */
export const clock = (unixTime) => timeOfDay.format(unixTime * 1000);

/** @param {number} unixTime */
export function age(unixTime) {
  const minutes = Math.floor((Date.now() / 1000 - unixTime) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return `${counted(Math.floor(minutes / (24 * 60)), "day")} ago`;
}

/** @param {(string | false | null)[]} parts */
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
