// Gives the values of a row that was looked up the types that the plugin has declared.
//
// They come as JSON, in which a time, and every value of a CSV file, is text.

import { typeName } from "./schema.js";
import { holdsBigInts, valueTest } from "./write.js";

/** @typedef {import("./schema.js").Field} Field */
/** @typedef {(value: any) => any} Conversion */

const INTEGER = /^[-+]?\d+$/;
const DECIMAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
/** A date, or an ISO time with no more than milliseconds. Without an offset it is in UTC. */
const TIME =
  /^(?<day>\d{4}-\d\d-\d\d)([T ](?<clock>\d\d:\d\d:\d\d)(\.(?<fraction>\d{1,3})0*)?(?<offset>Z|[-+]\d\d:\d\d)?)?$/;

const BOOLEANS = new Map([
  ["true", true],
  ["false", false],
  ["1", true],
  ["0", false],
]);
const SPECIAL_FLOATS = new Map([
  ["nan", NaN],
  ["-nan", NaN],
  ["inf", Infinity],
  ["-inf", -Infinity],
]);

/**
 * A function that converts a JSON value to the field's type, or throws a TypeError.
 * @param {Field} field
 * @param {string} place Where the value is, for an error.
 * @returns {Conversion}
 */
export function converter(field, place) {
  const parse = parser(field, place);
  const fits = valueTest(field);
  const holdsText = field.kind.tag === "text" || field.kind.tag === "bytes";

  return (value) => {
    // A CSV file has no other way than an empty cell to leave a number out.
    const isMissing = value === null || value === undefined || (value === "" && !holdsText);
    if (isMissing) {
      if (!field.nullable) {
        throw new TypeError(`${place} has no value in this row; allow null in \`columns\`, with "?" or \`optional\``);
      }
      return null;
    }

    const parsed = parse(value);
    if (parsed === undefined || !fits(parsed)) {
      const cure = "change its type in `columns`";
      throw new TypeError(`${place} has ${typeof value} ${value}, which does not fit ${typeName(field)}; ${cure}`);
    }
    return parsed;
  };
}

/**
 * A function that gives `undefined`, or the value unchanged, if it cannot make the field's type of it.
 * @param {Field} field
 * @param {string} place
 * @returns {Conversion}
 */
function parser(field, place) {
  switch (field.kind.tag) {
    case "boolean":
      return (value) => (typeof value === "object" ? undefined : BOOLEANS.get(String(value)));
    case "text":
      return (value) => (isInteger(value) ? String(value) : value);
    case "bytes":
      return (value) => (typeof value === "string" ? new TextEncoder().encode(value) : value);
    case "float":
      return parseNumber;
    case "date":
    case "timestamp":
      return (value) => (typeof value === "string" ? parseTime(value) : value);
    case "array": {
      const convertItem = converter(field.children[0], `an item of ${place}`);
      return (value) => (Array.isArray(value) ? value.map((item) => convertItem(item)) : undefined);
    }
    case "map":
      return mapParser(field, place);
    case "struct":
      return structParser(field, place);
    default:
      return integerParser(field);
  }
}

/** @param {unknown} value */
function isInteger(value) {
  return typeof value === "bigint" || Number.isSafeInteger(value);
}

/** @param {unknown} value */
function isObject(value) {
  return typeof value === "object" && !Array.isArray(value);
}

/**
 * @param {Field} field
 * @returns {Conversion}
 */
function integerParser(field) {
  const toInteger = holdsBigInts(field) ? BigInt : Number;
  return (value) => {
    const isIntegerText = typeof value === "string" && INTEGER.test(value);
    return isIntegerText || isInteger(value) ? toInteger(value) : undefined;
  };
}

/** @param {unknown} value */
function parseNumber(value) {
  if (typeof value === "string") {
    return DECIMAL.test(value) ? Number(value) : SPECIAL_FLOATS.get(value);
  }
  return typeof value === "bigint" ? Number(value) : value;
}

/** @param {string} text */
function parseTime(text) {
  const parts = TIME.exec(text)?.groups;
  if (!parts) {
    return undefined;
  }
  const { day, clock = "00:00:00", fraction = "", offset = "Z" } = parts;

  // A Date would take 30 February for a day in March.
  const isRealDay = new Date(day).toJSON()?.startsWith(day);
  if (!isRealDay) {
    return undefined;
  }
  return new Date(`${day}T${clock}.${fraction.padEnd(3, "0")}${offset}`);
}

/**
 * @param {Field} field
 * @param {string} place
 * @returns {Conversion}
 */
function mapParser(field, place) {
  const [keyField, valueField] = field.children[0].children;
  const convertKey = converter(keyField, `a key of ${place}`);
  const convertValue = converter(valueField, `a value of ${place}`);

  return (object) => {
    if (!isObject(object)) {
      return undefined;
    }
    const entries = object instanceof Map ? [...object] : Object.entries(object);
    return new Map(entries.map(([key, value]) => [convertKey(key), convertValue(value)]));
  };
}

/**
 * @param {Field} field
 * @param {string} place
 * @returns {Conversion}
 */
function structParser(field, place) {
  const members = field.children.map((member) => ({
    name: member.name,
    convert: converter(member, `${member.name} of ${place}`),
  }));

  return (object) => {
    if (!isObject(object)) {
      return undefined;
    }
    /** @type {Record<string, any>} */
    const struct = {};
    for (const { name, convert } of members) {
      struct[name] = convert(object[name]);
    }
    return struct;
  };
}
