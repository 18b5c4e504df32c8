// Reference data: the step's `files`, read as bytes or looked up by key.
//
// A module's top level runs during the build, when there are no files. So `file` and `lookup` only declare what the
// plugin needs, and `openDeclaredFiles` opens it once the host configures the plugin.

import { converter } from "./convert.js";
import { NO_HOST, host } from "./host.js";
import { describe } from "./schema.js";

/** @typedef {import("./index.js").Columns} Columns */

/**
 * What a table is searched for. It is compared as text, so 7, 7n and "7" are the same key.
 * @typedef {string | number | bigint | null | undefined} Key
 */

/**
 * @template Row
 * @typedef {object} Lookup
 * @property {(key: Key) => Row | undefined} get The row with this key, as a new object. A null key has no row.
 * @property {() => boolean} exists Whether the step has the file, which only an optional one may not.
 */

/** @type {{ name: string, isOptional: boolean, open: () => unknown }[]} */
const declaredFiles = [];

/**
 * One of the step's `files`, to read as bytes. Declare it at the top level, and read it inside `each`.
 *
 * Each read copies bytes into the sandbox. A file never changes for an instance of the plugin, so keep what you have
 * made from it in a variable.
 * @example
 * const blocklist = file("blocklist");
 * let blocked;
 * // Inside `each`:
 * blocked ??= new Set(blocklist.text().split("\n"));
 * @param {string} name Its key in `files`.
 * @param {{ optional?: boolean }} options A config that lacks the file is refused, unless it is `optional`.
 */
export function file(name, { optional = false, ...unknownOptions } = {}) {
  refuseUnknownOptions("file", unknownOptions, "optional");
  declare(name, optional, () => host.size(name));

  return {
    /** Whether the step has the file, which only an optional one may not. */
    exists: () => exists(name),

    /** The number of bytes in it. */
    size: () => host.size(name),

    /**
     * `length` bytes from `offset` on, or fewer at the file's end. By default, all of them.
     * @param {number} [offset]
     * @param {number} [length]
     */
    read: (offset, length) => readRange(name, offset, length),

    /** All of it as UTF-8, without a byte order mark. Other bytes throw a TypeError. */
    text: () => readText(name),
  };
}

/**
 * One of the step's `files` that is a table, in which to look rows up: a query's result, or a .csv, .tsv, .jsonl,
 * .ndjson or .mmdb file. Declare it at the top level, and call `get` inside `each`. The table stays in the host.
 *
 * - `key` is the column to search. An .mmdb file needs none, since it is searched by IP address.
 * - `columns` has the columns to get, with their types, as `input` does. Text is parsed, and a value that does not fit
 *   throws a TypeError. Without it a row has every column, as JSON has it, and an integer beyond 2^53 is a bigint.
 * - A config that lacks the file is refused, unless it is `optional`.
 * @example
 * const customers = lookup("customers", { key: "id", columns: { plan: "string", seats: "uint32?" } });
 * // Inside `each`:
 * const plan = customers.get(hit.user_id)?.plan ?? "none";
 * @template {Columns | undefined} [const C=undefined]
 * @param {string} name Its key in `files`.
 * @param {{ key?: string, columns?: C, optional?: boolean }} options
 * @returns {Lookup<C extends Columns ? import("./index.js").Value<C> : Record<string, unknown>>}
 */
export function lookup(name, { key = "", columns, optional = false, ...unknownOptions } = {}) {
  refuseUnknownOptions("lookup", unknownOptions, "key, columns, optional");
  const wanted = Object.keys(columns ?? {});
  const convert = columns ? converter(describe("", columns), `the file ${name}`) : undefined;

  // Each `run` of a test has a host of its own, and a table's number means nothing to another.
  /** @type {import("./host.js").Host | undefined} */
  let openedBy;
  let table = 0;
  function open() {
    if (openedBy !== host) {
      table = host.openTable(name, key, wanted);
      openedBy = host;
    }
    return table;
  }
  declare(name, optional, open);

  return {
    exists: () => exists(name),
    get(wantedKey) {
      if (wantedKey === null || wantedKey === undefined) {
        return undefined;
      }
      const row = host.find(open(), keyText(name, wantedKey));
      return row && convert ? convert(row) : row;
    },
  };
}

/** Opens what the top level has declared, so that a missing file or column refuses the config, and not each row. */
export function openDeclaredFiles() {
  for (const { name, isOptional, open } of declaredFiles) {
    if (!isOptional || exists(name)) {
      open();
    }
  }
}

/**
 * @param {string} name
 * @param {boolean} isOptional
 * @param {() => unknown} open
 */
function declare(name, isOptional, open) {
  if (typeof name !== "string") {
    throw new TypeError(`${name} cannot name a file; give its key in \`files\`, as a string`);
  }
  // With a host, this is inside `each`, and the file is opened when it is used.
  if (host === NO_HOST) {
    declaredFiles.push({ name, isOptional, open });
  }
}

/**
 * @param {string} functionName
 * @param {object} unknownOptions
 * @param {string} knownOptions
 */
function refuseUnknownOptions(functionName, unknownOptions, knownOptions) {
  const [option] = Object.keys(unknownOptions);
  if (option !== undefined) {
    throw new TypeError(`${option} is not an option of \`${functionName}\`; use ${knownOptions}`);
  }
}

/** @param {string} name */
function exists(name) {
  try {
    host.size(name);
    return true;
  } catch (error) {
    // During the build it is not yet known, and a "no" would be built into the plugin.
    if (host === NO_HOST) {
      throw error;
    }
    return false;
  }
}

/**
 * @param {string} name
 * @param {number} offset
 * @param {number} length
 */
function readRange(name, offset = 0, length = Number.MAX_SAFE_INTEGER) {
  for (const number of [offset, length]) {
    if (!Number.isSafeInteger(number) || number < 0) {
      const cure = "give an offset and a length that are whole numbers, from 0 on";
      throw new RangeError(`the file ${name} cannot be read with ${typeof number} ${number}; ${cure}`);
    }
  }
  const bytesLeft = Math.max(host.size(name) - offset, 0);
  if (bytesLeft === 0) {
    return new Uint8Array(0);
  }
  return host.read(name, offset, Math.min(length, bytesLeft));
}

/** @param {string} name */
function readText(name) {
  const bytes = readRange(name);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new TypeError(`the file ${name} is not UTF-8; use \`read\` for its bytes`);
  }
}

/**
 * @param {string} name
 * @param {unknown} key
 */
function keyText(name, key) {
  if (typeof key === "string" || typeof key === "bigint" || Number.isSafeInteger(key)) {
    return String(key);
  }
  const cure = "give a string, a bigint, or a whole number below 2^53";
  throw new TypeError(`the file ${name} cannot be searched for ${typeof key} ${key}; ${cure}`);
}
