// JavaScript values to and from the contract's columns, a whole column at a time.

/** @typedef {{ len: number, validity: Uint8Array, offsets: Uint8Array, values: Uint8Array }} Column */
/** @typedef {{ tag: string, val?: number }} Kind */
/** @typedef {{ name: string, kind: Kind, nullable: boolean, children: Field[], numbers?: any }} Field */

/** @type {Record<string, [Kind, any?]>} */
const SCALARS = {
  bool: [{ tag: "boolean" }],
  string: [{ tag: "text" }],
  bytes: [{ tag: "bytes" }],
  int8: [{ tag: "int", val: 8 }, Int8Array],
  int16: [{ tag: "int", val: 16 }, Int16Array],
  int32: [{ tag: "int", val: 32 }, Int32Array],
  int64: [{ tag: "int", val: 64 }, BigInt64Array],
  uint8: [{ tag: "uint", val: 8 }, Uint8Array],
  uint16: [{ tag: "uint", val: 16 }, Uint16Array],
  uint32: [{ tag: "uint", val: 32 }, Uint32Array],
  uint64: [{ tag: "uint", val: 64 }, BigUint64Array],
  float32: [{ tag: "float", val: 32 }, Float32Array],
  float64: [{ tag: "float", val: 64 }, Float64Array],
  timestamp: [{ tag: "timestamp", val: 3 }, BigInt64Array],
};
const NONE = new Uint8Array(0);
const [encoder, decoder] = [new TextEncoder(), new TextDecoder("utf-8", { ignoreBOM: true })];

/**
 * @param {string} name
 * @param {any} type
 * @returns {Field}
 */
export function describe(name, type) {
  /** @type {(kind: Kind, children: Field[]) => Field} */
  const field = (kind, children) => ({ name, kind, nullable: false, children });
  if (Array.isArray(type)) return field({ tag: "array" }, [describe("", type[0])]);
  if (type?.$optional) return { ...describe(name, type.$optional), nullable: true };
  if (type?.$key) {
    const pair = [describe("", type.$key), describe("", type.$value)];
    return field({ tag: "map" }, [{ ...field({ tag: "struct", val: 2 }, pair), name: "" }]);
  }
  if (type && typeof type === "object") {
    const members = Object.entries(type).map(([member, inner]) => describe(member, inner));
    return field({ tag: "struct", val: members.length }, members);
  }
  const scalar = SCALARS[String(type).replace(/\?$/, "")];
  if (!scalar) throw new TypeError(`${name}: ${type} is not a type; use ${Object.keys(SCALARS).join(", ")}`);
  return { ...field(scalar[0], []), nullable: type.endsWith("?"), numbers: scalar[1] };
}

/** @type {(field: Field) => Field[]} */
export const flatten = (field) => [field, ...field.children.flatMap(flatten)];

/** @type {(bits: Uint8Array, row: number) => boolean} */
const bit = (bits, row) => ((bits[row >> 3] >> (row & 7)) & 1) === 1;

/** @param {boolean[]} flags */
function pack(flags) {
  const bits = new Uint8Array((flags.length + 7) >> 3);
  flags.forEach((flag, row) => (bits[row >> 3] |= Number(flag) << (row & 7)));
  return bits;
}

/** @param {{ length: number }[]} parts */
function offsetsOf(parts) {
  const ends = new Uint32Array(parts.length + 1);
  parts.forEach((part, row) => (ends[row + 1] = ends[row] + part.length));
  return ends;
}

/**
 * Takes the field's columns from the front of `columns`, and returns its rows.
 * @param {Field} field
 * @param {Column[]} columns
 * @returns {any[]}
 */
export function read(field, columns) {
  const { len, validity, offsets, values } = /** @type {Column} */ (columns.shift());
  const children = field.children.map((child) => read(child, columns));
  // A copy is aligned, which the given bytes need not be.
  const [ends, numbers] = [new Uint32Array(offsets.slice().buffer), field.numbers && new field.numbers(values.slice().buffer)];
  const text = field.kind.tag === "text" ? decoder.decode(values) : "";
  /** @type {Record<string, (row: number) => any>} */
  const readers = {
    boolean: (row) => bit(values, row),
    // Where all of it is ASCII, offsets count characters too.
    text: (row) =>
      text.length === values.length
        ? text.slice(ends[row], ends[row + 1])
        : decoder.decode(values.subarray(ends[row], ends[row + 1])),
    bytes: (row) => values.subarray(ends[row], ends[row + 1]),
    timestamp: (row) => new Date(Number(numbers[row])),
    array: (row) => children[0].slice(ends[row], ends[row + 1]),
    map: (row) => new Map(children[0].slice(ends[row], ends[row + 1]).map((pair) => [pair[0], pair[1]])),
    struct: (row) => {
      /** @type {Record<string, any>} */
      const record = {};
      for (let at = 0; at < children.length; at++) record[field.children[at].name || at] = children[at][row];
      return record;
    },
  };
  const value = readers[field.kind.tag] ?? ((row) => numbers[row]);
  const rows = [];
  for (let row = 0; row < len; row++) rows.push(validity.length && !bit(validity, row) ? null : value(row));
  return rows;
}

/**
 * A misspelt key would leave its column null without a word.
 * @param {Field} field
 * @param {any} record
 */
function refuseStrayKeys(field, record) {
  const names = field.children.map((child) => child.name);
  const stray = Object.keys(record ?? {}).find((key) => !names.includes(key));
  if (stray) throw new TypeError(`${stray} is not in \`outputs\`, which has ${names.join(", ")}; mend the key, or declare it`);
}

/**
 * The columns for these rows. A typed array would wrap a number that does not fit, so each is checked.
 * @param {Field} field
 * @param {any[]} rows
 * @param {(row: number) => boolean} underNull Whether the row is in a tuple that is null.
 * @returns {Column[]}
 */
export function write(field, rows, underNull = () => false) {
  const { tag, val } = field.kind;
  /** @type {(fits: (value: any) => boolean) => void} */
  const check = (fits) => {
    const row = rows.findIndex((value, row) => (value == null ? !field.nullable && !underNull(row) : !fits(value)));
    const type = `${tag}${field.numbers ? val : ""}`;
    const cure = "push another value, or change its type in `outputs`";
    if (row >= 0) throw new TypeError(`${field.name || "an item"} (${type}) cannot take ${typeof rows[row]} ${rows[row]}; ${cure}`);
  };
  const validity = field.nullable ? pack(rows.map((value) => value != null)) : NONE;
  /** @type {(ends: Uint32Array | null, values: Uint8Array) => Column} */
  const column = (ends, values) => ({ len: rows.length, validity, offsets: ends ? new Uint8Array(ends.buffer) : NONE, values });
  switch (tag) {
    case "boolean":
      check((value) => typeof value === "boolean");
      return [column(null, pack(rows.map(Boolean)))];
    case "text":
    case "bytes": {
      check((value) => (tag === "text" ? typeof value === "string" : value.constructor?.name === "Uint8Array"));
      const joined = tag === "text" ? rows.join("") : "";
      const ascii = encoder.encode(joined);
      if (tag === "text" && ascii.length === joined.length) return [column(offsetsOf(rows.map((value) => value ?? "")), ascii)];
      const parts = rows.map((value) => (typeof value === "string" ? encoder.encode(value) : (value ?? NONE)));
      const ends = offsetsOf(parts);
      const bytes = new Uint8Array(ends[parts.length]);
      parts.forEach((part, row) => bytes.set(part, ends[row]));
      return [column(ends, bytes)];
    }
    case "array":
    case "map": {
      check((value) => (tag === "map" ? value instanceof Map : Array.isArray(value)));
      const parts = rows.map((value) => [...(value ?? [])]);
      return [column(offsetsOf(parts), NONE), ...write(field.children[0], parts.flat())];
    }
    case "struct": {
      check((value) => typeof value === "object");
      const members = field.children.flatMap((child, at) => {
        const values = rows.map((value) => value?.[child.name || at]);
        if (child.name && values.includes(undefined)) rows.forEach((value) => refuseStrayKeys(field, value));
        return write(child, values, (row) => rows[row] == null);
      });
      return [column(null, NONE), ...members];
    }
  }
  const [numbers, big] = [new field.numbers(rows.length), tag === "timestamp" || (val === 64 && tag !== "float")];
  const probe = new field.numbers(1);
  check((value) => {
    if (tag === "timestamp") return value instanceof Date && !Number.isNaN(Number(value));
    if (tag === "float") return typeof value === "number";
    if (typeof value !== "bigint" && !Number.isSafeInteger(value)) return false;
    probe[0] = big ? BigInt(value) : Number(value);
    return probe[0] == value;
  });
  rows.forEach((value, row) => (numbers[row] = big ? BigInt((value ?? 0).valueOf()) : Number(value ?? 0)));
  return [column(null, new Uint8Array(numbers.buffer))];
}
