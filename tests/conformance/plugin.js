// The conformance plugin in JavaScript. reference.md describes it, and plugins/javascript.rs asserts the line on
// which it crashes.

import { Reject, counter, file, lookup, map, optional, view } from "./weirhouse/index.js";

// The columns that go from an order to its echo unchanged.
const echoed = { blob: "bytes", weight: "float64", tags: map("string", "int32"), grid: [["int16?"]] };

// Only the second case has files.
const prefix = file("prefix", { optional: true });
const products = lookup("products", { key: "sku", columns: { name: "string", pack: "uint64" }, optional: true });

const orders = counter("orders");
const unknownCents = counter("unknown_cents");

export default view({
  input: { at: "timestamp", coupon: "string?", items: [{ sku: "string", cents: "uint64" }], paid: "bool", ...echoed },
  outputs: {
    lines: {
      copy: ["id"],
      columns: { sku: "string", cents: "uint64" },
      table: { engine: "replacing", key: ["id", "sku"], version: "cents" },
    },
    echoes: { columns: { seconds: "int64", paid: "bool", coupon: optional({ code: "string" }), ...echoed } },
    large: { copy: ["id", "at"], table: { engine: "keep-all", key: ["at", "id"] } },
  },
  each(order, { lines, echoes, large }, config) {
    if (config.reference) {
      orders.add();
      for (const { sku, cents } of order.items) {
        const product = products.get(sku);
        if (product) {
          lines.push({ sku: prefix.text() + product.name, cents: cents * product.pack });
        } else {
          unknownCents.add(cents);
        }
      }
      if (order.coupon === "draw") {
        lines.push({ sku: crypto.randomUUID(), cents: 0 }, { sku: String(Math.random()), cents: 0 });
      }
      return;
    }

    if (order.coupon === "crash") throw new Error("told to crash");

    for (const { sku, cents } of order.items) {
      if (!sku) throw new Reject("an item has no sku");
      lines.push({ sku: sku.toUpperCase(), cents });
    }

    // The clock, random numbers and the console all work in the sandbox.
    console.log(`saw ${order.items.length} items`, Date.now(), Math.random());

    const coupon = order.coupon === null ? null : { code: order.coupon };
    echoes.push({ ...order, seconds: Math.floor(order.at / 1000), coupon });

    const totalCents = order.items.reduce((sum, item) => sum + item.cents, 0n);
    if (totalCents >= config.large_cents) large.push({});
  },
});
