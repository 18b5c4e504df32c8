// Protects pushed rows from later changes to their objects.
//
// An output holds references, and its columns are written when the batch ends. So a row is copied when `each` returns.
// Until then the plugin may go on filling it in, but not use one object for rows that should differ.

import { CHANGED_BETWEEN_PUSHES } from "./misuse.js";

/** @typedef {import("./current_row.js").CurrentRow} CurrentRow */
/** @typedef {import("./schema.js").Field} Field */

/** The kinds whose values are objects. */
const MUTABLE_KINDS = new Set(["bytes", "date", "timestamp", "array", "map", "struct"]);

/** @param {Field} field */
function isMutable(field) {
  return MUTABLE_KINDS.has(field.kind.tag);
}

/**
 * A function that copies a value of the field, with all its parts. One of another type is left for `write` to refuse.
 * @param {Field} field
 * @returns {(value: any) => any}
 */
export function copier(field) {
  switch (field.kind.tag) {
    case "bytes":
      return (value) => (value?.constructor?.name === "Uint8Array" ? value.slice() : value);
    case "date":
    case "timestamp":
      return (value) => (value instanceof Date ? new Date(value) : value);
    case "array": {
      const copyItem = copier(field.children[0]);
      return (value) => (Array.isArray(value) ? value.map(copyItem) : value);
    }
    case "map": {
      const [copyKey, copyValue] = field.children[0].children.map(copier);
      return (value) => {
        if (!(value instanceof Map)) {
          return value;
        }
        return new Map(Array.from(value, (entry) => [copyKey(entry[0]), copyValue(entry[1])]));
      };
    }
    case "struct":
      return structCopier(field);
    default:
      return (value) => value;
  }
}

/**
 * @param {Field} field
 * @returns {(value: any) => any}
 */
function structCopier(field) {
  const names = field.children.map((member) => member.name);
  const copiers = field.children.map((member) => (isMutable(member) ? copier(member) : undefined));

  return (struct) => {
    if (typeof struct !== "object" || struct === null) {
      return struct;
    }

    /** @type {Record<string, any>} */
    const copy = {};
    let lacksMember = false;
    for (let index = 0; index < names.length; index++) {
      const value = struct[names[index]];
      const copyMember = copiers[index];
      copy[names[index]] = copyMember ? copyMember(value) : value;
      lacksMember ||= value === undefined;
    }
    // `write` looks among the other keys for the missing one, misspelt.
    return lacksMember ? Object.assign({}, struct, copy) : copy;
  };
}

/** What each object held when it was pushed for the current input row, itself or as a part of a row. */
export class PushedObjects {
  constructor() {
    /** @type {Map<object, { field: Field, parts: ArrayLike<unknown> }>} */
    this.snapshots = new Map();
  }

  clear() {
    this.snapshots.clear();
  }

  /** @param {object} value */
  has(value) {
    return this.snapshots.has(value);
  }

  /**
   * Notes a value and its parts, and refuses one that has changed since an earlier push.
   * @param {Field} field
   * @param {any} value
   * @param {CurrentRow} row
   */
  add(field, value, row) {
    if (typeof value !== "object" || value === null) {
      return;
    }

    const earlier = this.snapshots.get(value);
    if (earlier && !areSame(earlier.parts, partsOf(earlier.field, value))) {
      row.refuse(CHANGED_BETWEEN_PUSHES);
    }
    const parts = partsOf(field, value);
    this.snapshots.set(value, { field, parts });

    if (field.children.length > 0) {
      for (let index = 0; index < parts.length; index++) {
        if (typeof parts[index] === "object") {
          this.add(fieldOfPart(field, index), parts[index], row);
        }
      }
    }
  }
}

/**
 * What an object holds directly. A Map gives its keys and values in turn.
 * @param {Field} field
 * @param {any} value
 * @returns {ArrayLike<unknown>}
 */
function partsOf(field, value) {
  switch (field.kind.tag) {
    case "struct": {
      const members = [];
      for (let index = 0; index < field.children.length; index++) {
        members[index] = value[field.children[index].name];
      }
      return members;
    }
    case "array":
    case "bytes":
      return value.slice?.() ?? [];
    case "map":
      return value instanceof Map ? [...value].flat() : [];
    default:
      return value instanceof Date ? [value.getTime()] : [];
  }
}

/**
 * @param {Field} field
 * @param {number} index Into what `partsOf` gives.
 */
function fieldOfPart(field, index) {
  switch (field.kind.tag) {
    case "array":
      return field.children[0];
    case "map":
      return field.children[0].children[index % 2];
    default:
      return field.children[index];
  }
}

/**
 * @param {ArrayLike<unknown>} parts
 * @param {ArrayLike<unknown>} otherParts
 */
function areSame(parts, otherParts) {
  if (parts.length !== otherParts.length) {
    return false;
  }
  for (let index = 0; index < parts.length; index++) {
    if (!Object.is(parts[index], otherParts[index])) {
      return false;
    }
  }
  return true;
}
