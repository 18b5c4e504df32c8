// Named counters, which the host shows in its metrics.

import { host } from "./host.js";

const COUNTER_NAME = /^\w{1,64}$/;
const MAX_AMOUNT = 2n ** 64n - 1n;

/**
 * A counter, which appears in the host's metrics once the rows that added to it are stored. `weirhouse try` prints it.
 *
 * What a rejected row has added counts too. A step has at most 64 counters.
 * @example
 * const bots = counter("bots");
 * // Inside `each`:
 * bots.add();
 * @param {string} name 1 to 64 ASCII letters, digits and `_`.
 */
export function counter(name) {
  if (typeof name !== "string" || !COUNTER_NAME.test(name)) {
    throw new TypeError(`"${name}" cannot name a counter; use 1 to 64 ASCII letters, digits and _`);
  }

  return {
    /**
     * Adds to the counter.
     * @param {number | bigint} amount A whole number that is not negative.
     */
    add(amount = 1) {
      const isWhole = typeof amount === "bigint" || Number.isSafeInteger(amount);
      if (!isWhole || amount < 0 || amount > MAX_AMOUNT) {
        const cure = "add a whole number from 0 to 2^64 - 1, as a bigint above 2^53";
        throw new RangeError(`the counter ${name} cannot take ${typeof amount} ${amount}; ${cure}`);
      }
      host.count(name, BigInt(amount));
    },
  };
}
