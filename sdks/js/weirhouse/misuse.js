// What an author is told who gives rows in a way that would lose them. The build and the sandbox both look for these.

const PUSH_INSTEAD = "push each row instead, as in `each(row, { visits }) { visits.push({ … }); }`";

export const ASYNC_EACH =
  "`each` cannot be async, since its rows are taken as soon as it returns; remove `async` and `await`, " +
  "and call synchronous functions, such as `createHash` of node:crypto";

export const GENERATOR_EACH = `\`each\` cannot yield rows; remove the \`*\`, and ${PUSH_INSTEAD}`;

export const RETURNED_ROW = `\`each\` returned a row, which would be lost; ${PUSH_INSTEAD}`;

export const RETURNED_ERROR = "`each` returned an error, which would be lost; write `throw` in place of `return`";

export const CHANGED_BETWEEN_PUSHES =
  "an object was pushed, changed and pushed again, so both rows would get its last values; " +
  "make a new one for each row, as in `visits.push({ ...visit })` or `new Date(day)`";

/** @param {string} what */
export function deferredWork(what) {
  return (
    `${what} cannot be used inside \`each\`, whose rows are taken as soon as it returns; ` +
    "do the work at once, with synchronous functions, such as `createHash` of node:crypto"
  );
}

/** @param {string} output */
export function replacedOutput(output) {
  return `assigning to ${output} would lose its rows; write \`${output}.push(...rows)\` instead`;
}

/** @param {string} output */
export function latePush(output) {
  return `a row was pushed to ${output} after \`each\` had returned; push it at once, without a promise or a timer`;
}
