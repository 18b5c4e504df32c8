// Calls a plugin's `each` for the rows of a batch, and collects what it pushes.

import { CurrentRow, currentRow, setCurrentRow } from "./current_row.js";
import { Reject } from "./index.js";
import * as misuse from "./misuse.js";
import { PushedObjects, copier } from "./pushed.js";

/** @typedef {import("./plan.js").Output} Output */
/** @typedef {import("./plan.js").Plugin} Plugin */

/** Calls one plugin. Its arrays last as long as it does, so a plugin that keeps one still pushes to the right place. */
export class Caller {
  /**
   * @param {Plugin} plugin
   * @param {Output[]} outputs
   */
  constructor(plugin, outputs) {
    this.plugin = plugin;
    this.pushedObjects = new PushedObjects();
    this.collectors = outputs.map((output) => new Collector(output, this.pushedObjects));
    this.arraysByName = arraysByName(this.collectors);
  }

  /**
   * The rows for each output with their origins, and the rejects. Any error but a `Reject` is thrown on.
   * @param {readonly any[]} inputRows
   * @param {any} config
   */
  callForEachRow(inputRows, config) {
    for (const collector of this.collectors) {
      collector.beginBatch();
    }

    const rejects = [];
    try {
      for (let row = 0; row < inputRows.length; row++) {
        const reject = this.callForRow(new CurrentRow(row), inputRows[row], config);
        if (reject) {
          rejects.push({ row, reason: reject.message });
        }
      }
    } finally {
      setCurrentRow(undefined);
    }

    return { outputs: this.collectors.map(({ rows, origins }) => ({ rows, origins })), rejects };
  }

  /**
   * Returns the `Reject`, if the plugin threw one.
   * @param {CurrentRow} row
   * @param {any} values
   * @param {any} config
   */
  callForRow(row, values, config) {
    setCurrentRow(row);
    this.pushedObjects.clear();

    let reject;
    try {
      const returned = this.plugin.each(values, this.arraysByName, config);
      if (typeof returned === "object") {
        this.checkReturned(returned);
      }
    } catch (error) {
      if (!(error instanceof Reject)) {
        throw row.misuse ?? error;
      }
      reject = error;
    }
    if (row.misuse) {
      throw row.misuse;
    }

    // This loop runs for each row, and the sandbox's engine takes far longer over `for…of`.
    for (let index = 0; index < this.collectors.length; index++) {
      if (!reject) {
        this.collectors[index].keepRows(row.index);
      }
      this.collectors[index].array.length = 0;
    }
    return reject;
  }

  /**
   * Refuses a value by which `each` seems to give rows. An arrow function returns its last value without meaning to,
   * such as the number from `push`, an array of those, or the Map from `set`, and that is no mistake.
   * @param {any} value
   */
  checkReturned(value) {
    const isHarmless = typeof value !== "object" || value === null || value instanceof Map || value instanceof Set;
    if (isHarmless || value === this.arraysByName || this.pushedObjects.has(value)) {
      return;
    }

    if (Array.isArray(value)) {
      for (const item of value) {
        this.checkReturned(item);
      }
    } else if (typeof value.then === "function") {
      throw new TypeError(misuse.ASYNC_EACH);
    } else if (typeof value.next === "function") {
      throw new TypeError(misuse.GENERATOR_EACH);
    } else if (value instanceof Error) {
      throw new TypeError(misuse.RETURNED_ERROR);
    } else {
      throw new TypeError(misuse.RETURNED_ROW);
    }
  }
}

/** Collects the rows of one output. */
class Collector {
  /**
   * @param {Output} output
   * @param {PushedObjects} pushedObjects
   */
  constructor(output, pushedObjects) {
    this.name = output.name;
    this.copyRow = copier(output.row);
    /** What the plugin pushes to. It has only the current input row's, so the plugin may sort or shorten it. */
    this.array = watchedArray(output, pushedObjects);
    /** @type {unknown[]} The batch's rows so far. */
    this.rows = [];
    /** @type {number[]} The input row behind each of `rows`. */
    this.origins = [];
  }

  beginBatch() {
    this.array.length = 0;
    this.rows = [];
    this.origins = [];
  }

  /** @param {number} origin */
  keepRows(origin) {
    for (let index = 0; index < this.array.length; index++) {
      this.rows.push(this.copyRow(this.array[index]));
      this.origins.push(origin);
    }
  }
}

/**
 * An array whose `push` refuses a row that comes too late, or that spoils an earlier one.
 * @param {Output} output
 * @param {PushedObjects} pushedObjects
 */
function watchedArray(output, pushedObjects) {
  /** @type {unknown[]} */
  const array = [];

  /** @param {unknown[]} rows */
  function push(...rows) {
    if (!currentRow) {
      throw new TypeError(misuse.latePush(output.name));
    }
    for (let index = 0; index < rows.length; index++) {
      pushedObjects.add(output.row, rows[index], currentRow);
      array[array.length] = rows[index];
    }
    return array.length;
  }

  return Object.defineProperty(array, "push", { value: push });
}

/**
 * The second argument of `each`, in which no array can be replaced or added.
 * @param {Collector[]} collectors
 */
function arraysByName(collectors) {
  const arrays = {};
  for (const { name, array } of collectors) {
    Object.defineProperty(arrays, name, {
      enumerable: true,
      get: () => array,
      set(value) {
        if (value !== array) {
          currentRow?.refuse(misuse.replacedOutput(name));
        }
      },
    });
  }
  return Object.freeze(arrays);
}
