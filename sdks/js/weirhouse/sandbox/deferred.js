// Refuses every way for `each` to put work off until later.
//
// Such work would run after the batch has gone to the host, or never. Its rows, and its errors, would be lost. The top
// level of a module may still use promises, since the build waits for them.

import { currentRow } from "../current_row.js";
import { deferredWork } from "../misuse.js";
import { runBefore } from "./guard.js";

const PROMISES = "a promise or an async function";

export function refuseDeferredWork() {
  for (const name of ["setTimeout", "setInterval", "queueMicrotask"]) {
    runBefore(globalThis, name, () => currentRow?.refuse(deferredWork(name)));
  }
  runBefore(ReadableStream.prototype, "pipeTo", () => currentRow?.refuse(deferredWork("a stream")));

  // `catch`, `finally` and `Promise.all` call `then` too.
  runBefore(Promise.prototype, "then", () => currentRow?.refuse(deferredWork(PROMISES)));

  // An async function that is not awaited calls no `then`, yet its promise swallows what it throws.
  globalThis.Promise = new Proxy(Promise, {
    construct(target, parameters, newTarget) {
      currentRow?.refuse(deferredWork(PROMISES));
      return Reflect.construct(target, parameters, newTarget);
    },
  });
}
