// Turns the types that a plugin declares into the contract's fields.

/**
 * A `kind` of wit/plugin.wit, as jco represents a variant: the name of the case, and what it carries.
 * @typedef {{ tag: string, val?: number }} Kind
 */

/**
 * A `field` of wit/plugin.wit, with its children. It takes one column, and those of its children follow.
 * @typedef {object} Field
 * @property {string} name Empty for an array's item, and for a map's entry, key and value.
 * @property {Kind} kind
 * @property {boolean} nullable
 * @property {Field[]} children
 * @property {any} [TypedArray] The class of typed array that holds its values, if they are stored as numbers.
 */

export const MILLISECONDS_PER_DAY = 86_400_000;

/** @type {Record<string, { kind: Kind, TypedArray?: any }>} */
const SCALARS = {
  bool: { kind: { tag: "boolean" } },
  string: { kind: { tag: "text" } },
  bytes: { kind: { tag: "bytes" } },
  int8: { kind: { tag: "int", val: 8 }, TypedArray: Int8Array },
  int16: { kind: { tag: "int", val: 16 }, TypedArray: Int16Array },
  int32: { kind: { tag: "int", val: 32 }, TypedArray: Int32Array },
  int64: { kind: { tag: "int", val: 64 }, TypedArray: BigInt64Array },
  uint8: { kind: { tag: "uint", val: 8 }, TypedArray: Uint8Array },
  uint16: { kind: { tag: "uint", val: 16 }, TypedArray: Uint16Array },
  uint32: { kind: { tag: "uint", val: 32 }, TypedArray: Uint32Array },
  uint64: { kind: { tag: "uint", val: 64 }, TypedArray: BigUint64Array },
  float32: { kind: { tag: "float", val: 32 }, TypedArray: Float32Array },
  float64: { kind: { tag: "float", val: 64 }, TypedArray: Float64Array },
  date: { kind: { tag: "date" }, TypedArray: Int32Array },
  // Three digits after the second, since a Date counts milliseconds.
  timestamp: { kind: { tag: "timestamp", val: 3 }, TypedArray: BigInt64Array },
};

/**
 * The field for a declared type. Anything that is not a type throws a TypeError.
 * @param {string} name
 * @param {any} type A `Type` of index.js, as the plugin wrote it.
 * @returns {Field}
 */
export function describe(name, type) {
  if (Array.isArray(type)) {
    const item = describe("", type[0]);
    return makeField(name, { tag: "array" }, [item]);
  }

  if (type?.$optional) {
    return { ...describe(name, type.$optional), nullable: true };
  }

  if (type?.$key) {
    const entry = makeStruct("", [describe("", type.$key), describe("", type.$value)]);
    return makeField(name, { tag: "map" }, [entry]);
  }

  if (type && typeof type === "object") {
    const members = Object.entries(type).map(([memberName, memberType]) => describe(memberName, memberType));
    return makeStruct(name, members);
  }

  return describeScalar(name, type);
}

/**
 * The field and its descendants, depth first, as a schema has them.
 * @param {Field} field
 * @returns {Field[]}
 */
export function flatten(field) {
  return [field, ...field.children.flatMap(flatten)];
}

/**
 * What an error calls the field's type.
 * @param {Field} field
 */
export function typeName(field) {
  const { tag, val } = field.kind;
  const isNumber = tag === "int" || tag === "uint" || tag === "float";
  return isNumber ? `${tag}${val}` : tag;
}

/**
 * @param {string} name
 * @param {any} type
 * @returns {Field}
 */
function describeScalar(name, type) {
  const scalarName = String(type).replace(/\?$/, "");
  const scalar = SCALARS[scalarName];
  if (!scalar) {
    throw new TypeError(`${name}: ${type} is not a type; use ${Object.keys(SCALARS).join(", ")}`);
  }
  return { name, kind: scalar.kind, nullable: type.endsWith("?"), children: [], TypedArray: scalar.TypedArray };
}

/**
 * @param {string} name
 * @param {Field[]} members
 */
function makeStruct(name, members) {
  return makeField(name, { tag: "struct", val: members.length }, members);
}

/**
 * @param {string} name
 * @param {Kind} kind
 * @param {Field[]} children
 * @returns {Field}
 */
function makeField(name, kind, children) {
  return { name, kind, nullable: false, children };
}
