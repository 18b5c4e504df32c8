// Runs a plugin as the contract's `view`.

import { makeColumn } from "./buffers.js";
import { describe, flatten, read, write } from "./columns.js";
import { Reject } from "./index.js";

/** @typedef {import("./columns.js").Column} Column */
/** @typedef {import("./columns.js").Field} Field */
/** @typedef {{ len: number, columns: Column[] }} Batch */

/**
 * What `view` of index.js returns.
 * @typedef {object} Plugin
 * @property {object} input
 * @property {import("./index.js").Outputs} outputs
 * @property {(row: any, outputs: any, config: any) => void} each
 */

/**
 * @typedef {object} Output
 * @property {string} name
 * @property {Field} row The struct of the columns that the plugin computes.
 * @property {readonly string[]} copied The columns that the host adds.
 */

/** A line of a stack trace that is in the bundle, such as `each@/tmp/weirhouse_guest.js:12:5`. */
const BUNDLE_FRAME = /^(?<functionName>.*?)@.*weirhouse_guest\.js:(?<lineNumber>\d+):/;

/**
 * The two functions of the contract's `view`, for a plugin.
 * @param {Plugin} plugin
 */
export function guest(plugin) {
  const inputRow = describe("", plugin.input);
  const outputs = describeOutputs(plugin);
  let config = {};

  return {
    /** @param {string} json */
    configure(json) {
      config = JSON.parse(json);
      return {
        reads: schemaOf(inputRow),
        outputs: outputs.map(({ name, row, copied }) => ({ name, computed: schemaOf(row), copied })),
      };
    },

    /** @param {Batch} batch */
    transform(batch) {
      try {
        // The host sends the columns of the row's members. `read` expects the struct's own first.
        const inputRows = read(inputRow, [makeColumn(batch.len), ...batch.columns]);
        return callForEachRow(plugin, config, inputRows, outputs);
      } catch (error) {
        // jco returns a thrown string as the call's error.
        throw explain(error);
      }
    },
  };
}

/**
 * @param {Plugin} plugin
 * @returns {Output[]}
 */
function describeOutputs(plugin) {
  return Object.entries(plugin.outputs).map(([name, { columns = {}, copy = [] }]) => ({
    name,
    row: describe(name, columns),
    copied: copy,
  }));
}

/**
 * A schema has the fields of a row's members, and none for the row's own struct.
 * @param {Field} row
 */
function schemaOf(row) {
  return flatten(row).slice(1);
}

/**
 * Calls the plugin with each row, and returns the contract's `outcome`.
 * @param {Plugin} plugin
 * @param {any} config
 * @param {any[]} inputRows
 * @param {Output[]} outputs
 */
function callForEachRow(plugin, config, inputRows, outputs) {
  const pendingOutputs = outputs.map((output) => new PendingOutput(output));
  const arraysByName = Object.fromEntries(pendingOutputs.map((pending) => [pending.output.name, pending.rows]));

  const rejects = [];
  for (let row = 0; row < inputRows.length; row++) {
    try {
      plugin.each(inputRows[row], arraysByName, config);
    } catch (error) {
      if (!(error instanceof Reject)) {
        throw error;
      }
      rejects.push({ row, reason: error.message });
    }

    // A rejected row's output gets its origin too, by which the host then drops it.
    for (const { rows, origins } of pendingOutputs) {
      while (origins.length < rows.length) {
        origins.push(row);
      }
    }
  }

  return { outputs: pendingOutputs.map((pending) => pending.finish()), rejects };
}

/** What one output has been given during a batch. */
class PendingOutput {
  /** @param {Output} output */
  constructor(output) {
    this.output = output;
    /** @type {unknown[]} The array that the plugin pushes to. */
    this.rows = [];
    /** @type {number[]} The input row behind each of `rows`. */
    this.origins = [];
  }

  /** The contract's `rows`. */
  finish() {
    const memberColumns = write(this.output.row, this.rows).slice(1);
    return {
      computed: { len: this.rows.length, columns: memberColumns },
      origins: Uint32Array.from(this.origins),
    };
  }
}

/**
 * An error's text, and the lines of the author's code that led to it, innermost first.
 * @param {any} error Whatever was thrown.
 */
function explain(error) {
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
  return lines.join("\n");
}
