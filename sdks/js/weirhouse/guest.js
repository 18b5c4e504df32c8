// Runs a plugin as the contract's `view`.

import { describe, flatten, read, write } from "./columns.js";
import { Reject } from "./index.js";

/** @typedef {import("./columns.js").Column} Column */

/**
 * The contract takes a thrown string as the call's error.
 * @template T
 * @param {() => T} work
 */
function explained(work) {
  try {
    return work();
  } catch (error) {
    const frames = String(/** @type {Error} */ (error)?.stack ?? "").split("\n");
    const places = /** @type {any} */ (globalThis).weirhousePlaces ?? [];
    const lines = frames.flatMap((frame) => {
      const [, name, line] = /^(.*?)@.*weirhouse_guest\.js:(\d+):/.exec(frame) ?? [];
      const place = places[Number(line) - 1];
      return place ? [`  in ${name || "a function"} at ${place}`] : [];
    });
    throw [String(error), ...lines].join("\n");
  }
}

/** @param {{ input: object, outputs: import("./index.js").Outputs, each(row: any, outputs: any, config: any): void }} plugin */
export function guest(plugin) {
  const input = describe("", plugin.input);
  const outputs = Object.entries(plugin.outputs).map(([name, { columns = {}, copy = [] }]) => ({
    name,
    row: describe(name, columns),
    copied: copy,
  }));
  let config = {};
  return {
    /** @param {string} json */
    configure(json) {
      config = JSON.parse(json);
      return {
        reads: flatten(input).slice(1),
        outputs: outputs.map(({ name, row, copied }) => ({ name, computed: flatten(row).slice(1), copied })),
      };
    },

    /** @param {{ len: number, columns: Column[] }} batch */
    transform: ({ len, columns }) =>
      explained(() => {
        const none = new Uint8Array(0);
        /** @type {{ rows: unknown[], origins: number[] }[]} */
        const made = outputs.map(() => ({ rows: [], origins: [] }));
        const byName = Object.fromEntries(outputs.map(({ name }, at) => [name, made[at].rows]));
        /** @type {{ row: number, reason: string }[]} */
        const rejects = [];
        read(input, [{ len, validity: none, offsets: none, values: none }, ...columns]).forEach((value, row) => {
          try {
            plugin.each(value, byName, config);
          } catch (error) {
            if (!(error instanceof Reject)) throw error;
            rejects.push({ row, reason: error.message });
          }
          for (const { rows, origins } of made) while (origins.length < rows.length) origins.push(row);
        });
        const results = made.map(({ rows, origins }, at) => ({
          computed: { len: rows.length, columns: write(outputs[at].row, rows).slice(1) },
          origins: Uint32Array.from(origins),
        }));
        return { outputs: results, rejects };
      }),
  };
}
