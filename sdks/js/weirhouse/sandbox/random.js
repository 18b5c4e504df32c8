// Gives each row its own random numbers, which are the same however the batch is cut.

import { random, seedRandom } from "weirhouse:plugin/host@1.1.0";

import { currentRow } from "../current_row.js";
import { runBefore } from "./guard.js";

/** A number has 53 significant bits, and the host gives 64. */
const SURPLUS_BITS = 11n;
const DISTINCT_FRACTIONS = 2 ** 53;

export function seedRandomByRow() {
  // These take their bytes from WASI, which `seed-random` starts too.
  runBefore(Crypto.prototype, "getRandomValues", seedOnce);
  runBefore(Crypto.prototype, "randomUUID", seedOnce);

  // The engine's own generator runs on from row to row, and cannot be seeded.
  Math.random = () => {
    seedOnce();
    return Number(random() >> SURPLUS_BITS) / DISTINCT_FRACTIONS;
  };
}

/** A row that draws nothing costs no call to the host. */
function seedOnce() {
  if (!currentRow) {
    throw new Error("random numbers belong to a row; draw them inside `each`, and not at the top level");
  }
  if (!currentRow.isSeeded) {
    seedRandom(currentRow.index);
    currentRow.isSeeded = true;
  }
}
