import assert from "node:assert/strict";
import { test } from "node:test";

import plugin from "./plugin.js";
import { run } from "./weirhouse/testing.js";

test("a url gives its host", () => {
  const { outputs } = run(plugin, [{ url: "https://shop.example/p/1" }]);

  assert.deepEqual(outputs.visits, [{ host: "shop.example" }]);
});

test("a url without a host is rejected", () => {
  const { rejects } = run(plugin, [{ url: "nonsense" }]);

  assert.deepEqual(rejects, [{ row: 0, reason: "url has no host" }]);
});
