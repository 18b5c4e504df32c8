// The input row for which `each` is running, for the code that `each` calls back into.

export class CurrentRow {
  /** @param {number} index */
  constructor(index) {
    /** Its place in the batch. */
    this.index = index;
    /** Whether the host has started its random numbers. */
    this.isSeeded = false;
    /** @type {Error | undefined} */
    this.misuse = undefined;
  }

  /**
   * Throws an error for something that would lose or spoil rows. It fails the call even if the plugin catches it.
   * @param {string} message
   * @returns {never}
   */
  refuse(message) {
    this.misuse ??= new TypeError(message);
    throw this.misuse;
  }
}

/** @type {CurrentRow | undefined} */
export let currentRow = undefined;

/** @param {CurrentRow | undefined} row */
export function setCurrentRow(row) {
  currentRow = row;
}
