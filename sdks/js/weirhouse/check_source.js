// Finds mistakes in a plugin's syntax tree that would lose rows, so that the build fails with their lines.
//
// Assigning to a parameter of `each` can be found only here, since it leaves no trace when the plugin runs.

import { ASYNC_EACH, GENERATOR_EACH, replacedOutput } from "./misuse.js";

/** @typedef {any} Node A node of an ESTree syntax tree. */
/** @typedef {{ offset: number, message: string }} Mistake */

/**
 * @param {Node} program
 * @returns {Mistake[]}
 */
export function checkSource(program) {
  const mistakes = [];
  for (const node of descendants(program)) {
    const each = eachOf(node);
    if (!each) {
      continue;
    }

    if (each.generator) {
      mistakes.push({ offset: each.start, message: GENERATOR_EACH });
    } else if (each.async) {
      mistakes.push({ offset: each.start, message: ASYNC_EACH });
    }
    mistakes.push(...findReplacedOutputs(each));
  }
  return mistakes;
}

/**
 * The node and all that are under it.
 * @param {Node} node
 * @returns {Generator<Node>}
 */
function* descendants(node) {
  yield node;
  for (const child of Object.values(node).flat()) {
    if (typeof child?.type === "string") {
      yield* descendants(child);
    }
  }
}

/**
 * The function `each`, if the node is an object that declares a plugin and has that function in place.
 * @param {Node} node
 */
function eachOf(node) {
  if (node.type !== "ObjectExpression") {
    return undefined;
  }
  /** @type {Node[]} */
  const properties = node.properties;
  const values = new Map(properties.map((property) => [property.key?.name, property.value]));
  const isPlugin = values.has("input") && values.has("outputs") && values.get("each")?.params;
  return isPlugin ? values.get("each") : undefined;
}

/**
 * Finds `visits = [row]`, `visits = items.map(…)` and their like, in `each(row, { visits })`.
 * @param {Node} each
 * @returns {Mistake[]}
 */
function findReplacedOutputs(each) {
  /** @type {Node[]} */
  const outputs = each.params[1]?.properties ?? [];
  const names = new Set(outputs.map((output) => output.value?.name).filter(Boolean));
  const nodes = [...descendants(each.body)];

  // A name that is declared again inside may mean another variable.
  for (const node of nodes) {
    const patterns = node.type === "VariableDeclarator" ? [node.id] : (node.params ?? []);
    for (const pattern of patterns) {
      for (const part of descendants(pattern)) {
        names.delete(part.name);
      }
    }
  }

  const mistakes = [];
  for (const node of nodes) {
    if (node.type === "AssignmentExpression" && names.has(node.left.name) && makesNewValue(node)) {
      mistakes.push({ offset: node.start, message: replacedOutput(node.left.name) });
    }
  }
  return mistakes;
}

/**
 * An assignment that only chooses among outputs, such as `visits = bots`, loses nothing.
 * @param {Node} assignment
 */
function makesNewValue({ operator, right }) {
  const isLiteral = right.type === "ArrayExpression" || right.type === "ObjectExpression";
  const isMethodCall = right.type === "CallExpression" && right.callee.type === "MemberExpression";
  return operator === "+=" || isLiteral || isMethodCall;
}
