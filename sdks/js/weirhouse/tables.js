// Turns the `table` of an output into the arguments of the contract's `suggest-table`.

/**
 * @typedef {object} Suggestion
 * @property {{ tag: string, val?: unknown }} engine A `table-engine` of wit/plugin.wit, as jco represents a variant.
 * @property {string[]} key
 */

const MERGE_FUNCTIONS = ["sum", "min", "max"];

/** What each engine takes, besides `engine` and `key`. */
const OPTIONS_BY_ENGINE = new Map([
  ["keep-all", []],
  ["replacing", ["version", "isDeleted"]],
  ["aggregating", MERGE_FUNCTIONS],
]);

/**
 * Anything that is not a `Table` of index.js throws a TypeError. The host checks the columns that it names.
 * @param {string} output
 * @param {any} table
 * @returns {Suggestion}
 */
export function describeTable(output, table) {
  const { engine, key, ...options } = table;
  const place = `the table of ${output}`;

  const knownOptions = OPTIONS_BY_ENGINE.get(engine);
  if (!knownOptions) {
    throw new TypeError(`${place} cannot have the engine ${engine}; use ${[...OPTIONS_BY_ENGINE.keys()].join(", ")}`);
  }
  for (const option of Object.keys(options)) {
    if (!knownOptions.includes(option)) {
      const known = ["key", ...knownOptions].join(", ");
      throw new TypeError(`${place} cannot have ${option}; the engine ${engine} takes ${known}`);
    }
  }

  return { engine: describeEngine(place, engine, options), key: columnList(`key in ${place}`, key) };
}

/**
 * @param {string} place
 * @param {string} engine
 * @param {Record<string, unknown>} options
 */
function describeEngine(place, engine, options) {
  if (engine === "replacing") {
    const version = optionalColumn(`version in ${place}`, options.version);
    const isDeleted = optionalColumn(`isDeleted in ${place}`, options.isDeleted);
    return { tag: engine, val: { version, isDeleted } };
  }

  if (engine === "aggregating") {
    const mergedColumns = [];
    for (const mergeFunction of MERGE_FUNCTIONS) {
      for (const name of columnList(`${mergeFunction} in ${place}`, options[mergeFunction] ?? [])) {
        mergedColumns.push({ name, function: mergeFunction });
      }
    }
    return { tag: engine, val: mergedColumns };
  }

  return { tag: engine };
}

/**
 * @param {string} place
 * @param {unknown} name
 */
function optionalColumn(place, name) {
  if (name !== undefined && typeof name !== "string") {
    throw new TypeError(`${place} must be the name of one column`);
  }
  return name;
}

/**
 * @param {string} place
 * @param {unknown} names
 * @returns {string[]}
 */
function columnList(place, names) {
  if (!Array.isArray(names) || names.some((name) => typeof name !== "string")) {
    throw new TypeError(`${place} must be an array of column names, such as ["id"]`);
  }
  return names;
}
