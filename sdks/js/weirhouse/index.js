// Write Weirhouse plugins in JavaScript.
//
// A plugin is one function, which turns each row of a Kafka stream into any number of rows for ClickHouse.
// `view`, at the end of this file, declares it and has an example.
//
// Output must depend only on the config and the row, since the same rows come again after a crash.

/**
 * @typedef {object} Scalars The value that each type's name stands for. A "?" after a name allows null.
 * @property {boolean} bool
 * @property {string} string Also reads and writes UUIDs, IP addresses and Enums, and writes Decimals.
 * @property {Uint8Array} bytes
 * @property {number} int8
 * @property {number} int16
 * @property {number} int32
 * @property {bigint} int64
 * @property {number} uint8
 * @property {number} uint16
 * @property {number} uint32
 * @property {bigint} uint64
 * @property {number} float32
 * @property {number} float64
 * @property {Date} timestamp
 */

/**
 * A column's type: a scalar's name, `[item]` for an array, `{ member: type }` for a tuple,
 * or the result of `optional` or `map`.
 * @typedef {keyof Scalars | `${keyof Scalars}?` | readonly [Type] | { readonly [member: string]: Type }} Type
 */

/**
 * The JavaScript value that a column of type `T` holds. This is how an editor knows the shape of a row.
 * @template T
 * @typedef {T extends keyof Scalars ? Scalars[T]
 *   : T extends `${infer Name extends keyof Scalars}?` ? Scalars[Name] | null
 *   : T extends { $optional: infer Inner } ? Value<Inner> | null
 *   : T extends { $key: infer Key, $value: infer Item } ? Map<Value<Key>, Value<Item>>
 *   : T extends readonly [infer Item] ? Value<Item>[]
 *   : { -readonly [Member in keyof T]: Value<T[Member]> }} Value
 */

/**
 * The type of each column of a row, by its name.
 * @typedef {{ readonly [column: string]: Type }} Columns
 */

/**
 * The outputs, by name. The plugin computes an output's `columns`, and the host adds its `copy` columns from the
 * input row. Those need not enter the sandbox, so that is cheaper than passing their values through.
 * @typedef {{ readonly [output: string]: { columns?: Columns, copy?: readonly string[] } }} Outputs
 */

/**
 * Throw it to make the row a dead letter, with the error's message as the reason.
 *
 * Whatever the plugin has pushed for the row is dropped, and the other rows go on. Any other error fails the whole
 * batch, which the host then halves until it finds the row. That costs far more.
 */
export class Reject extends Error {}

/**
 * A type that allows null. For a scalar, a "?" after its name is shorter.
 * @example optional({ code: "string" })
 * @template {Type} const T
 * @param {T} type
 */
export const optional = (type) => ({ $optional: type });

/**
 * The type of a ClickHouse Map, whose value is a `Map`.
 * @example map("string", "int32")
 * @template {Type} const K
 * @template {Type} const V
 * @param {K} key
 * @param {V} value
 */
export const map = (key, value) => ({ $key: key, $value: value });

/**
 * Declares the plugin, which plugin.js exports as its default.
 *
 * - `input` names the stream's columns that the plugin reads. No other column enters the sandbox.
 * - `outputs` has an entry for each table that it fills.
 * - `each` is called with each row, an array for each output, and the view's config. Only push to the arrays, since
 *   they also hold what earlier rows gave.
 *
 * It returns its argument, so a test can call `each`.
 * @example
 * export default view({
 *   input: { url: "string" },
 *   outputs: { visits: { copy: ["ts"], columns: { host: "string" } } },
 *   each(hit, { visits }) {
 *     visits.push({ host: hit.url.split("/")[2] });
 *   },
 * });
 * @template {Columns} const I
 * @template {Outputs} const O
 * @param {{ input: I, outputs: O,
 *   each(row: Value<I>, outputs: { [Name in keyof O]: Value<O[Name]["columns"]>[] }, config: any): void }} plugin
 */
export const view = (plugin) => plugin;
