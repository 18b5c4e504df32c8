// The buffers of the contract's columns, and the bitmaps and offsets that they hold.

/**
 * A `column` of wit/plugin.wit: the rows of one field. A buffer that its kind has no use for is empty.
 * @typedef {{ len: number, validity: Uint8Array, offsets: Uint8Array, values: Uint8Array }} Column
 */

export const EMPTY = new Uint8Array(0);

/**
 * A column of `len` rows, in which the buffers that are not given are empty.
 * @param {number} len
 * @param {Partial<Column>} buffers
 * @returns {Column}
 */
export function makeColumn(len, buffers = {}) {
  return { len, validity: EMPTY, offsets: EMPTY, values: EMPTY, ...buffers };
}

/**
 * Whether a row's bit is set. The first row has the least significant bit.
 * @param {Uint8Array} bitmap
 * @param {number} row
 */
export function isSet(bitmap, row) {
  const byte = bitmap[row >> 3];
  return ((byte >> (row & 7)) & 1) === 1;
}

/**
 * A bitmap with a bit for each flag.
 * @param {boolean[]} flags
 */
export function packBits(flags) {
  const bitmap = new Uint8Array(Math.ceil(flags.length / 8));
  for (let row = 0; row < flags.length; row++) {
    bitmap[row >> 3] |= Number(flags[row]) << (row & 7);
  }
  return bitmap;
}

/**
 * The offsets of rows that lie end to end.
 * @param {{ length: number }[]} rows
 */
export function packOffsets(rows) {
  const offsets = new Uint32Array(rows.length + 1);
  for (let row = 0; row < rows.length; row++) {
    offsets[row + 1] = offsets[row] + rows[row].length;
  }
  return new Uint8Array(offsets.buffer);
}

/**
 * A copy of the bytes for a typed array to view. It is aligned, which the host's bytes need not be.
 * @param {Uint8Array} bytes
 */
export function alignedCopy(bytes) {
  return bytes.slice().buffer;
}
