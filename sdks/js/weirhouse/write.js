// Makes columns for the host from the values that a plugin has pushed.
//
// Every value is checked first, since JavaScript would silently coerce one of the wrong type, and a typed array would
// wrap a number that does not fit.

import { EMPTY, makeColumn, packBits, packOffsets } from "./buffers.js";
import { MILLISECONDS_PER_DAY, typeName } from "./schema.js";

/** @typedef {import("./buffers.js").Column} Column */
/** @typedef {import("./schema.js").Field} Field */

const encoder = new TextEncoder();

/**
 * The field's columns for these rows. A value that does not fit throws a TypeError.
 * @param {Field} field
 * @param {any[]} rows Both `null` and `undefined` are NULL.
 * @param {(row: number) => boolean} isUnderNull Whether the enclosing tuple is null in that row. A member is missing
 *   there, even if it is not nullable.
 * @returns {Column[]}
 */
export function write(field, rows, isUnderNull = () => false) {
  checkRows(field, rows, isUnderNull);

  const columns = writeIgnoringNulls(field, rows);
  if (field.nullable) {
    columns[0].validity = packBits(rows.map((value) => value != null));
  }
  return columns;
}

/**
 * @param {Field} field
 * @param {any[]} rows
 * @param {(row: number) => boolean} isUnderNull
 */
function checkRows(field, rows, isUnderNull) {
  const fits = valueTest(field);
  for (let row = 0; row < rows.length; row++) {
    const value = rows[row];
    const isAllowed = value == null ? field.nullable || isUnderNull(row) : fits(value);
    if (!isAllowed) {
      throw mismatch(field, value);
    }
  }
}

/**
 * A test of whether the field can hold a value that is not null.
 * @param {Field} field
 * @returns {(value: any) => boolean}
 */
export function valueTest(field) {
  switch (field.kind.tag) {
    case "boolean":
      return (value) => typeof value === "boolean";
    case "text":
      return (value) => typeof value === "string";
    case "bytes":
      // By name, since `instanceof` is false for an array that was made in another realm.
      return (value) => value.constructor?.name === "Uint8Array";
    case "array":
      return Array.isArray;
    case "map":
      return (value) => value instanceof Map;
    case "struct":
      return (value) => typeof value === "object";
    case "date":
      return (value) => value instanceof Date && Number(value) % MILLISECONDS_PER_DAY === 0;
    case "timestamp":
      return (value) => value instanceof Date && !Number.isNaN(Number(value));
    case "float":
      return floatTest(field);
    default:
      return integerTest(field);
  }
}

/**
 * A Float32Array may round a number, but must not turn a finite one into an infinity.
 * @param {Field} field
 * @returns {(value: any) => boolean}
 */
function floatTest(field) {
  if (field.TypedArray === Float64Array) {
    return (value) => typeof value === "number";
  }
  return (value) => typeof value === "number" && Number.isFinite(Math.fround(value)) === Number.isFinite(value);
}

/**
 * An integer fits if it comes back unchanged from the field's typed array.
 * @param {Field} field
 * @returns {(value: any) => boolean}
 */
function integerTest(field) {
  const toElement = holdsBigInts(field) ? BigInt : Number;
  const probe = new field.TypedArray(1);
  return (value) => {
    if (typeof value !== "bigint" && !Number.isSafeInteger(value)) {
      return false;
    }
    probe[0] = toElement(value);
    // Loose equality compares a bigint with a number by value.
    return probe[0] == value;
  };
}

/** @param {Field} field */
export function holdsBigInts(field) {
  return field.TypedArray === BigInt64Array || field.TypedArray === BigUint64Array;
}

/**
 * @param {Field} field
 * @param {any} value
 */
function mismatch(field, value) {
  const name = field.name || "an item";
  const shown = value instanceof Date ? `Date ${value.toJSON() ?? value}` : `${typeof value} ${value}`;
  const cure =
    field.kind.tag === "date"
      ? 'push a Date at midnight UTC, such as new Date("2026-01-05") or new Date(Date.UTC(2026, 0, 5))'
      : "push another value, or change its type in `outputs`";
  return new TypeError(`${name} (${typeName(field)}) cannot take ${shown}; ${cure}`);
}

/**
 * A null still takes its place in the buffers, as a zero or as nothing.
 * @param {Field} field
 * @param {any[]} rows
 * @returns {Column[]}
 */
function writeIgnoringNulls(field, rows) {
  switch (field.kind.tag) {
    case "boolean":
      return [makeColumn(rows.length, { values: packBits(rows.map(Boolean)) })];
    case "text":
      return [writeText(rows.map((text) => text ?? ""))];
    case "bytes":
      return [writeBytes(rows.map((bytes) => bytes ?? EMPTY))];
    case "array":
    case "map":
      return writeCollections(field, rows);
    case "struct":
      return writeStructs(field, rows);
    case "date":
      return [writeNumbers(field, rows.map((date) => Number(date ?? 0) / MILLISECONDS_PER_DAY))];
    default:
      return [writeNumbers(field, rows)];
  }
}

/**
 * Encoding a whole column is much quicker than encoding each row. But offsets count bytes, so the strings' lengths
 * give them only if all the text is ASCII.
 * @param {string[]} rows
 */
function writeText(rows) {
  const joined = rows.join("");
  const values = encoder.encode(joined);
  const isAscii = values.length === joined.length;
  if (isAscii) {
    return makeColumn(rows.length, { offsets: packOffsets(rows), values });
  }
  return writeBytes(rows.map((text) => encoder.encode(text)));
}

/** @param {Uint8Array[]} rows */
function writeBytes(rows) {
  const byteCount = rows.reduce((count, bytes) => count + bytes.length, 0);
  const values = new Uint8Array(byteCount);

  let start = 0;
  for (const bytes of rows) {
    values.set(bytes, start);
    start += bytes.length;
  }
  return makeColumn(rows.length, { offsets: packOffsets(rows), values });
}

/**
 * Spreading a Map gives its entries as pairs, so it is written as an array of them is.
 * @param {Field} field
 * @param {any[]} rows
 */
function writeCollections(field, rows) {
  const itemsByRow = rows.map((collection) => [...(collection ?? [])]);
  const column = makeColumn(rows.length, { offsets: packOffsets(itemsByRow) });
  return [column, ...write(field.children[0], itemsByRow.flat())];
}

/**
 * @param {Field} field
 * @param {any[]} rows
 */
function writeStructs(field, rows) {
  const columns = [makeColumn(rows.length)];
  for (const [index, member] of field.children.entries()) {
    // A map's entry is a pair, and its members have no names.
    const key = member.name || index;
    const values = rows.map((struct) => struct?.[key]);
    if (member.name && values.includes(undefined)) {
      refuseUndeclaredKeys(field, rows);
    }
    columns.push(...write(member, values, (row) => rows[row] == null));
  }
  return columns;
}

/**
 * Where a member is missing, a key that was not declared is likely its name misspelt. Ignoring that would silently
 * leave the column null.
 * @param {Field} field
 * @param {any[]} rows
 */
function refuseUndeclaredKeys(field, rows) {
  const names = field.children.map((member) => member.name);
  for (const struct of rows) {
    const undeclared = Object.keys(struct ?? {}).find((key) => !names.includes(key));
    if (undeclared) {
      const cure = "fix the key, or declare it";
      throw new TypeError(`${undeclared} is not in \`outputs\`, which has ${names.join(", ")}; ${cure}`);
    }
  }
}

/**
 * @param {Field} field
 * @param {any[]} rows
 */
function writeNumbers(field, rows) {
  const toElement = holdsBigInts(field) ? BigInt : Number;
  const numbers = new field.TypedArray(rows.length);
  for (let row = 0; row < rows.length; row++) {
    // A Date gives its milliseconds to either conversion.
    numbers[row] = toElement(rows[row] ?? 0);
  }
  return makeColumn(rows.length, { values: new Uint8Array(numbers.buffer) });
}
