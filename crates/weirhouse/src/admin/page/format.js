// Turns numbers, times and places into text.

const MINUTE = 60;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

export const formatCompact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
export const formatWhole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;

/** Such as "1 view" or "2 views". */
export function formatCount(count, noun) {
  const ending = count === 1 ? "" : "s";
  return `${formatWhole(count)} ${noun}${ending}`;
}

export function formatTime(epochSeconds) {
  return new Date(epochSeconds * 1000).toLocaleTimeString("en-GB");
}

/** `seconds` is null if the age is not known. */
export function formatAge(seconds) {
  if (seconds === null) {
    return "unknown";
  }
  if (seconds < 2 * MINUTE) {
    return `${formatWhole(seconds)} s`;
  }
  if (seconds < 2 * HOUR) {
    return `${formatWhole(seconds / MINUTE)} min`;
  }
  if (seconds < 2 * DAY) {
    return `${formatWhole(seconds / HOUR)} h`;
  }
  return `${formatWhole(seconds / DAY)} d`;
}

/** Where in its topic an error or a dead letter is. */
export function formatPosition({ partition, offset }) {
  return `${partition} at ${offset ?? "?"}`;
}
