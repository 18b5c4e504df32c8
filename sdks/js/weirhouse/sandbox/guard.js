// Adds a step to a built-in function.

/**
 * Replaces `owner[name]` by a function that calls `before` with its arguments, and then the original.
 * @param {any} owner
 * @param {string} name
 * @param {(...parameters: any[]) => void} before
 */
export function runBefore(owner, name, before) {
  const original = owner[name];
  /** @param {unknown[]} parameters */
  owner[name] = function (...parameters) {
    before(...parameters);
    return original.apply(this, parameters);
  };
}
