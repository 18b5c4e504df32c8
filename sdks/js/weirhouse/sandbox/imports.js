// The real host, behind the contract's imports.

import * as files from "weirhouse:plugin/files@1.1.0";
import { count } from "weirhouse:plugin/host@1.1.0";

/** 2^53 has this many digits. */
const MANY_DIGITS = /\d{16}/;
const INTEGER = /^-?\d+$/;

/** @type {import("../host.js").Host} */
export const sandboxHost = {
  count: (name, amount) => count(name, amount),
  size: (file) => Number(files.size(file)),
  read: (file, offset, length) => files.read(file, BigInt(offset), length),
  openTable: (file, key, wanted) => files.openTable(file, key, wanted),
  find(table, key) {
    const json = files.find(table, key);
    if (json === undefined) {
      return undefined;
    }
    // A reviver makes parsing several times slower, so it is left out where no integer can need it.
    return MANY_DIGITS.test(json) ? JSON.parse(json, keepLargeInteger) : JSON.parse(json);
  },
};

/**
 * A reviver for `JSON.parse`, which makes a bigint of an integer that a number would round.
 * @param {string} _key
 * @param {unknown} value
 * @param {{ source?: string }} context
 */
function keepLargeInteger(_key, value, { source = "" } = {}) {
  if (INTEGER.test(source) && !Number.isSafeInteger(value)) {
    return BigInt(source);
  }
  return value;
}
