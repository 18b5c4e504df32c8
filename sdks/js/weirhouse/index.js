// Write Weirhouse plugins in JavaScript. Output must depend only on the config and the row, since the
// same rows come again after a crash.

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
 * A name, `[item]` for an array, `{ member: type }` for a tuple, or the result of `optional` or `map`.
 * @typedef {keyof Scalars | `${keyof Scalars}?` | readonly [Type] | { readonly [member: string]: Type }} Type
 */

/**
 * The value of a type.
 * @template T
 * @typedef {T extends keyof Scalars ? Scalars[T]
 *   : T extends `${infer Name extends keyof Scalars}?` ? Scalars[Name] | null
 *   : T extends { $optional: infer Inner } ? Value<Inner> | null
 *   : T extends { $key: infer Key, $value: infer Item } ? Map<Value<Key>, Value<Item>>
 *   : T extends readonly [infer Item] ? Value<Item>[]
 *   : { -readonly [Member in keyof T]: Value<T[Member]> }} Value
 */

/** @typedef {{ readonly [column: string]: Type }} Columns */
/** @typedef {{ readonly [output: string]: { columns?: Columns, copy?: readonly string[] } }} Outputs */

/** Throw it to make the row a dead letter. Whatever the row has pushed is dropped. */
export class Reject extends Error {}

/**
 * A type that allows null.
 * @template {Type} const T
 * @param {T} type
 */
export const optional = (type) => ({ $optional: type });

/**
 * A ClickHouse Map, as a `Map`.
 * @template {Type} const K
 * @template {Type} const V
 * @param {K} key
 * @param {V} value
 */
export const map = (key, value) => ({ $key: key, $value: value });

/**
 * Declares the plugin, which plugin.js exports as its default. `input` names the columns that enter the
 * sandbox, and the host adds an output's `copy` columns itself. A test can call `each`.
 * @template {Columns} const I
 * @template {Outputs} const O
 * @param {{ input: I, outputs: O,
 *   each(row: Value<I>, outputs: { [Name in keyof O]: Value<O[Name]["columns"]>[] }, config: any): void }} plugin
 */
export const view = (plugin) => plugin;
