// Converts JavaScript values to and from the contract's columns.
//
// It works on a whole column at a time, so that a type is looked at once for each batch and not once for each value.

/** @typedef {import("./buffers.js").Column} Column */
/** @typedef {import("./schema.js").Field} Field */
/** @typedef {import("./schema.js").Kind} Kind */

export { read } from "./read.js";
export { describe, flatten } from "./schema.js";
export { write } from "./write.js";
