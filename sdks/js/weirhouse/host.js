// What the SDK asks of the host: the real one in the sandbox, and a stand-in under `run` of testing.js.

/**
 * The functions of wit/plugin.wit that a plugin calls. One that fails throws an Error.
 * @typedef {object} Host
 * @property {(name: string, amount: bigint) => void} count
 * @property {(file: string) => number} size
 * @property {(file: string, offset: number, length: number) => Uint8Array} read
 * @property {(file: string, key: string, wanted: string[]) => number} openTable
 * @property {(table: number, key: string) => Record<string, unknown> | undefined} find
 */

/**
 * @param {string} file
 * @returns {never}
 */
function refuseFile(file) {
  throw new Error(
    `the file ${file} cannot be read here; read it inside \`each\`, since the top level runs during the build. ` +
      "In a test, give it to `run` of weirhouse/testing.js",
  );
}

/**
 * The host during the build, and in a test that calls `each` itself.
 * @type {Host}
 */
export const NO_HOST = {
  count() {},
  size: refuseFile,
  read: refuseFile,
  openTable: refuseFile,
  find: () => undefined,
};

export let host = NO_HOST;

/** @param {Host} newHost */
export function setHost(newHost) {
  host = newHost;
}
