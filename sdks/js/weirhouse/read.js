// Makes JavaScript values from the columns that the host gives.

import { alignedCopy, isSet } from "./buffers.js";
import { MILLISECONDS_PER_DAY } from "./schema.js";

/** @typedef {import("./buffers.js").Column} Column */
/** @typedef {import("./schema.js").Field} Field */
/** @typedef {(row: number) => any} RowReader Gives the value of one row, which is not null. */

// `ignoreBOM` keeps a leading byte order mark in the text, like any other character.
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/**
 * Removes the field's columns from the front of `columns`, and returns its rows.
 * @param {Field} field
 * @param {Column[]} columns
 * @returns {any[]}
 */
export function read(field, columns) {
  const column = /** @type {Column} */ (columns.shift());
  const rowsByChild = field.children.map((child) => read(child, columns));
  const readRow = rowReader(field, column, rowsByChild);

  const mayHaveNulls = column.validity.length > 0;
  const rows = [];
  for (let row = 0; row < column.len; row++) {
    const isNull = mayHaveNulls && !isSet(column.validity, row);
    rows.push(isNull ? null : readRow(row));
  }
  return rows;
}

/**
 * @param {Field} field
 * @param {Column} column
 * @param {any[][]} rowsByChild
 * @returns {RowReader}
 */
function rowReader(field, column, rowsByChild) {
  const { values } = column;
  const offsets = new Uint32Array(alignedCopy(column.offsets));

  switch (field.kind.tag) {
    case "boolean":
      return (row) => isSet(values, row);
    case "text":
      return textReader(values, offsets);
    case "bytes":
      return (row) => values.subarray(offsets[row], offsets[row + 1]);
    case "array": {
      const [items] = rowsByChild;
      return (row) => items.slice(offsets[row], offsets[row + 1]);
    }
    case "map": {
      const entries = rowsByChild[0].map((entry) => /** @type {[any, any]} */ ([entry[0], entry[1]]));
      return (row) => new Map(entries.slice(offsets[row], offsets[row + 1]));
    }
    case "struct":
      return structReader(field, rowsByChild);
    case "date": {
      const days = new field.TypedArray(alignedCopy(values));
      return (row) => new Date(days[row] * MILLISECONDS_PER_DAY);
    }
    case "timestamp": {
      const milliseconds = new field.TypedArray(alignedCopy(values));
      return (row) => new Date(Number(milliseconds[row]));
    }
    default: {
      const numbers = new field.TypedArray(alignedCopy(values));
      return (row) => numbers[row];
    }
  }
}

/**
 * Decoding a whole column is much quicker than decoding each row. But offsets count bytes, so they can cut the
 * decoded text only if all of it is ASCII.
 * @param {Uint8Array} values
 * @param {Uint32Array} offsets
 * @returns {RowReader}
 */
function textReader(values, offsets) {
  const text = decoder.decode(values);
  const isAscii = text.length === values.length;
  if (isAscii) {
    return (row) => text.slice(offsets[row], offsets[row + 1]);
  }
  return (row) => decoder.decode(values.subarray(offsets[row], offsets[row + 1]));
}

/**
 * A member that has no name, as in a map's entry, is keyed by its index.
 * @param {Field} field
 * @param {any[][]} rowsByMember
 * @returns {RowReader}
 */
function structReader(field, rowsByMember) {
  const keys = field.children.map((member, index) => member.name || index);
  return (row) => {
    /** @type {Record<string, any>} */
    const struct = {};
    for (let index = 0; index < keys.length; index++) {
      struct[keys[index]] = rowsByMember[index][row];
    }
    return struct;
  };
}
