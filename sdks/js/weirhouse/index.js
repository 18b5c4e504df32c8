// Write Weirhouse plugins in JavaScript.
//
// A plugin is one function, which turns each row of a Kafka stream into any number of rows for ClickHouse.
// `view`, at the end of this file, declares it and has an example.
//
// Output must depend only on the config, the files and the row, since the same rows come again after a crash. So the
// clock stands at 1970 in UTC, and `Math.random` and `crypto` give a row the same numbers each time. Those differ from
// row to row, but can be guessed.

import { describePlugin } from "./plan.js";

export { counter } from "./counter.js";
export { file, lookup } from "./files.js";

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
 * @property {Date} date A day, as its midnight in UTC. A Date with any other time of day is refused.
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
 * What a plugin may push for a column of type `T`. Unlike in a `Value`, any integer may be a number or a bigint, and a
 * member that allows null may be left out.
 * @template T
 * @typedef {T extends `${"int" | "uint"}${8 | 16 | 32 | 64}` ? number | bigint
 *   : T extends keyof Scalars ? Scalars[T]
 *   : T extends `${infer Name}?` ? Pushed<Name> | null | undefined
 *   : T extends { $optional: infer Inner } ? Pushed<Inner> | null | undefined
 *   : T extends { $key: infer Key, $value: infer Item } ? ReadonlyMap<Pushed<Key>, Pushed<Item>>
 *   : T extends readonly [infer Item] ? readonly Pushed<Item>[]
 *   : Flat<{ -readonly [Member in keyof T as T[Member] extends Nullable ? never : Member]: Pushed<T[Member]> }
 *     & { -readonly [Member in keyof T as T[Member] extends Nullable ? Member : never]?: Pushed<T[Member]> }>} Pushed
 */

/** @typedef {`${string}?` | { $optional: unknown }} Nullable */

/**
 * The same type as one object, so that the compiler's errors list its members.
 * @template T
 * @typedef {{ [Member in keyof T]: T[Member] } & {}} Flat
 */

/**
 * A row that a plugin may push to the output `O`.
 * @template O
 * @typedef {O extends { columns: infer C } ? Pushed<C> : Record<string, never>} OutputRow
 */

/**
 * The type of each column of a row, by its name.
 * @typedef {{ readonly [column: string]: Type }} Columns
 */

/**
 * The table that `weirhouse ddl` makes for an output. `key` is its ORDER BY, and `engine` says what it does with rows
 * that have the same key:
 *
 * - "keep-all" is a MergeTree.
 * - "replacing" is a ReplacingMergeTree. It keeps the row with the highest `version`, or else the last. A 1 in
 *   `isDeleted`, which needs `version`, deletes the key.
 * - "aggregating" is an AggregatingMergeTree. Each column must be in `key`, `sum`, `min` or `max`.
 * @typedef {{ engine: "keep-all", key: readonly string[] }
 *   | { engine: "replacing", key: readonly string[], version?: string, isDeleted?: string }
 *   | { engine: "aggregating", key: readonly string[],
 *       sum?: readonly string[], min?: readonly string[], max?: readonly string[] }} Table
 */

/**
 * What `each` may return, which is ignored: what an arrow function gives without meaning to, but no row or promise.
 * @typedef {void | null | boolean | number | bigint | string | readonly (void | boolean | number)[]} Ignored
 */

/**
 * The outputs, by name. The plugin computes an output's `columns`, and the host adds its `copy` columns from the
 * input row. Those need not enter the sandbox, so that is cheaper than passing their values through.
 * @typedef {{ readonly [output: string]: { columns?: Columns, copy?: readonly string[], table?: Table } }} Outputs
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
 * Declares the plugin, which plugin.js or plugin.ts exports as its default.
 *
 * - `input` names the stream's columns that the plugin reads. No other column enters the sandbox.
 * - `outputs` has an entry for each table that it fills.
 * - `each` is called with each row, an array for each output, and the view's config. The arrays start empty,
 *   and what they hold when it returns is the row's output. So it cannot be async, use promises or timers, or return or
 *   yield rows.
 *
 * It returns its argument, so a test can call `each`, or give it to `run` of testing.js.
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
 *   each(row: Value<I>, outputs: { readonly [Name in keyof O]: OutputRow<O[Name]>[] }, config: any): Ignored }} plugin
 */
export function view(plugin) {
  // A mistake is found here, where the error's stack has the author's line.
  describePlugin(plugin);
  return plugin;
}
