// Runs a plugin as the contract's `view`. Only the sandbox can import this.

import { suggestTable } from "weirhouse:plugin/host@1.1.0";

import { makeColumn } from "./buffers.js";
import { flatten, read, write } from "./columns.js";
import { Caller } from "./each.js";
import { openDeclaredFiles } from "./files.js";
import { setHost } from "./host.js";
import { describePlugin } from "./plan.js";
import { refuseDeferredWork } from "./sandbox/deferred.js";
import { explain } from "./sandbox/explain.js";
import { sandboxHost } from "./sandbox/imports.js";
import { refuseLocales } from "./sandbox/locales.js";
import { seedRandomByRow } from "./sandbox/random.js";

/** @typedef {import("./columns.js").Column} Column */
/** @typedef {import("./columns.js").Field} Field */
/** @typedef {{ len: number, columns: Column[] }} Batch */

// These replace built-in functions. They run before the plugin's own modules, which may keep references to those.
refuseDeferredWork();
refuseLocales();
seedRandomByRow();

/**
 * The two functions of the contract's `view`, for a plugin. jco returns a thrown string as a call's error.
 * @param {import("./plan.js").Plugin} plugin
 */
export function guest(plugin) {
  const { inputRow, outputs } = describePlugin(plugin);
  const caller = new Caller(plugin, outputs);
  let config = {};

  return {
    /** @param {string} json */
    configure(json) {
      config = JSON.parse(json);
      setHost(sandboxHost);
      try {
        openDeclaredFiles();
      } catch (error) {
        throw /** @type {Error} */ (error).message;
      }

      for (const { name, table } of outputs) {
        if (table) {
          suggestTable(name, table.engine, table.key);
        }
      }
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
        const outcome = caller.callForEachRow(inputRows, config);
        return {
          outputs: outcome.outputs.map(({ rows, origins }, index) => writeRows(outputs[index].row, rows, origins)),
          rejects: outcome.rejects,
        };
      } catch (error) {
        throw explain(error);
      }
    },
  };
}

/**
 * A schema has the fields of a row's members, and none for the row's own struct.
 * @param {Field} row
 */
function schemaOf(row) {
  return flatten(row).slice(1);
}

/**
 * The contract's `rows`.
 * @param {Field} row
 * @param {unknown[]} rows
 * @param {number[]} origins
 */
function writeRows(row, rows, origins) {
  const memberColumns = write(row, rows).slice(1);
  return {
    computed: { len: rows.length, columns: memberColumns },
    origins: Uint32Array.from(origins),
  };
}
