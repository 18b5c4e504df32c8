import assert from "node:assert/strict";
import { test } from "node:test";

import plugin from "./plugin.js";
import { Reject } from "./weirhouse/index.js";

test("a url gives its host", () => {
  const visits = [];

  plugin.each({ url: "https://shop.example/p/1" }, { visits }, {});

  assert.deepEqual(visits, [{ host: "shop.example" }]);
});

test("a url without a host is rejected", () => {
  assert.throws(() => plugin.each({ url: "nonsense" }, { visits: [] }, {}), Reject);
});
