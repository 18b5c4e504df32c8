// Words an error for a dead letter, with the author's lines in place of the bundle's.

import { TIME_ZONE_CURE } from "./locales.js";

/** A line of a stack trace that is in the bundle, such as `each@/tmp/weirhouse_guest.js:12:5`. */
const BUNDLE_FRAME = /^(?<functionName>.*?)@.*weirhouse_guest\.js:(?<lineNumber>\d+):/;

/**
 * An error's text, and the lines of the author's code that led to it, innermost first.
 * @param {any} error Whatever was thrown.
 */
export function explain(error) {
  /** @type {string[]} The author's line behind each line of the bundle. bundle.js adds this table. */
  const sourceLines = /** @type {any} */ (globalThis).weirhousePlaces ?? [];
  const stack = String(error?.stack ?? "");

  const lines = [String(error)];
  for (const frame of stack.split("\n")) {
    const { functionName, lineNumber } = BUNDLE_FRAME.exec(frame)?.groups ?? {};
    const sourceLine = sourceLines[Number(lineNumber) - 1];
    if (sourceLine) {
      lines.push(`  in ${functionName || "a function"} at ${sourceLine}`);
    }
  }
  if (error?.name === "ReferenceError" && error.message.startsWith("Intl ")) {
    lines.push(`The sandbox has no locales or time zones; ${TIME_ZONE_CURE}`);
  }
  return lines.join("\n");
}
