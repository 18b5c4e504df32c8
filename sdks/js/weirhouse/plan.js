// Checks what a plugin declares, and describes it in the contract's terms.

import { ASYNC_EACH, GENERATOR_EACH } from "./misuse.js";
import { describe } from "./schema.js";
import { describeTable } from "./tables.js";

/** @typedef {import("./schema.js").Field} Field */

/**
 * What `view` of index.js returns.
 * @typedef {object} Plugin
 * @property {object} input
 * @property {import("./index.js").Outputs} outputs
 * @property {(row: any, outputs: any, config: any) => unknown} each
 */

/**
 * @typedef {object} Output
 * @property {string} name
 * @property {Field} row The struct of the columns that the plugin computes.
 * @property {readonly string[]} copied The columns that the host adds.
 * @property {import("./tables.js").Suggestion | undefined} table
 */

/**
 * A mistake in the declaration throws a TypeError.
 * @param {Plugin} plugin
 * @returns {{ inputRow: Field, outputs: Output[] }}
 */
export function describePlugin(plugin) {
  if (!plugin?.input || !plugin.outputs || typeof plugin.each !== "function") {
    throw new TypeError("a plugin needs three parts; write `export default view({ input, outputs, each })`");
  }
  const functionKind = plugin.each.constructor.name;
  if (functionKind.endsWith("GeneratorFunction")) {
    throw new TypeError(GENERATOR_EACH);
  }
  if (functionKind === "AsyncFunction") {
    throw new TypeError(ASYNC_EACH);
  }

  const outputs = Object.entries(plugin.outputs).map(([name, { columns = {}, copy = [], table }]) => ({
    name,
    row: describe(name, columns),
    copied: copy,
    table: table && describeTable(name, table),
  }));
  return { inputRow: describe("", plugin.input), outputs };
}
