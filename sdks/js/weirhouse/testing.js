// Runs a plugin in a unit test, on Node.js, with files and counters.

import { Caller } from "./each.js";
import { openDeclaredFiles } from "./files.js";
import { NO_HOST, setHost } from "./host.js";
import { describePlugin } from "./plan.js";
import { write } from "./write.js";

/** @typedef {import("./host.js").Host} Host */
/** @typedef {Record<string, unknown>} TableRow */

/**
 * What stands in for a file:
 *
 * - Text or bytes, for `file`.
 * - An array of rows, for `lookup`.
 * - A Map from each key to its row, for a `lookup` without a `key`, as of an .mmdb file.
 * @typedef {string | Uint8Array | readonly TableRow[] | ReadonlyMap<string, TableRow>} TestFile
 */

/**
 * Calls the plugin for each row, and checks what it pushes, as the sandbox does. Any error but a `Reject` is thrown on.
 *
 * It gives the rows of each output, without the `copy` columns, and the rejects and counters. Time zones, locales and
 * random numbers are Node's, so see `weirhouse try` for those.
 * @example
 * const files = { customers: [{ id: 7, plan: "pro" }] };
 * const { outputs, rejects, counters } = run(plugin, [{ user_id: 7n }], { files });
 * @template {import("./index.js").Columns} I
 * @template {import("./index.js").Outputs} O
 * @param {{ input: I, outputs: O, each(row: any, outputs: any, config: any): unknown }} plugin
 * @param {readonly NoInfer<import("./index.js").Value<I>>[]} rows
 * @param {{ config?: object, files?: Record<string, TestFile> }} options
 * @returns {{
 *   outputs: { [Name in keyof O]: import("./index.js").OutputRow<O[Name]>[] },
 *   rejects: { row: number, reason: string }[],
 *   counters: Record<string, bigint>,
 * }}
 */
export function run(plugin, rows, { config = {}, files = {} } = {}) {
  const { outputs } = describePlugin(plugin);
  const testHost = new TestHost(files);

  let outcome;
  setHost(testHost);
  try {
    openDeclaredFiles();
    outcome = new Caller(plugin, outputs).callForEachRow(rows, config);
  } finally {
    setHost(NO_HOST);
  }

  /** @type {any} */
  const rowsByOutput = {};
  for (const [index, output] of outputs.entries()) {
    rowsByOutput[output.name] = outcome.outputs[index].rows;
    // This throws for a value that does not fit its column.
    write(output.row, outcome.outputs[index].rows);
  }
  return { outputs: rowsByOutput, rejects: outcome.rejects, counters: Object.fromEntries(testHost.counters) };
}

/** @implements {Host} */
class TestHost {
  /** @param {Record<string, TestFile>} files */
  constructor(files) {
    this.files = new Map(Object.entries(files));
    /** @type {Map<string, bigint>} */
    this.counters = new Map();
    /** @type {ReadonlyMap<string, TableRow>[]} */
    this.tables = [];
  }

  /** @type {Host["count"]} */
  count(name, amount) {
    this.counters.set(name, (this.counters.get(name) ?? 0n) + amount);
  }

  /** @type {Host["size"]} */
  size(file) {
    const content = this.content(file);
    // Rows have no bytes, but this is also how the SDK asks whether a file exists.
    return isTable(content) ? 1 : toBytes(content).length;
  }

  /** @type {Host["read"]} */
  read(file, offset, length) {
    const content = this.content(file);
    if (isTable(content)) {
      throw new TypeError(`the file ${file} is read as bytes; give \`run\` a string or a Uint8Array for it`);
    }
    return new Uint8Array(toBytes(content).subarray(offset, offset + length));
  }

  /** @type {Host["openTable"]} */
  openTable(file, key) {
    const content = this.content(file);
    if (!isTable(content)) {
      throw new TypeError(`the file ${file} is looked up in; give \`run\` an array of rows for it`);
    }
    this.tables.push("get" in content ? content : indexRows(file, content, key));
    return this.tables.length - 1;
  }

  /** @type {Host["find"]} */
  find(table, key) {
    return structuredClone(this.tables[table].get(key));
  }

  /** @param {string} file */
  content(file) {
    const content = this.files.get(file);
    if (content === undefined) {
      throw new Error(`there is no file ${file}; give it to \`run\`, as in \`{ files: { ${file}: … } }\``);
    }
    return content;
  }
}

/**
 * @param {TestFile} content
 * @returns {content is readonly TableRow[] | ReadonlyMap<string, TableRow>}
 */
function isTable(content) {
  return Array.isArray(content) || content instanceof Map;
}

/** @param {string | Uint8Array} content */
function toBytes(content) {
  return typeof content === "string" ? new TextEncoder().encode(content) : content;
}

/**
 * @param {string} file
 * @param {readonly TableRow[]} rows
 * @param {string} key
 */
function indexRows(file, rows, key) {
  /** @type {Map<string, TableRow>} */
  const rowsByKey = new Map();
  for (const row of rows) {
    if (!(key in row)) {
      const cure = "add it, or for a lookup without a `key` give `run` a Map";
      throw new Error(`a row of the file ${file} lacks the key column "${key}"; ${cure}`);
    }
    const keyText = String(row[key]);
    if (rowsByKey.has(keyText)) {
      throw new Error(`two rows of the file ${file} have the key ${keyText}; remove one`);
    }
    rowsByKey.set(keyText, row);
  }
  return rowsByKey;
}
