import { Reject, map, optional, view } from "./weirhouse/index.js";

const same = { paid: "bool", blob: "bytes", weight: "float64", tags: map("string", "int32"), grid: [["int16?"]] };
const { paid, ...rest } = same;

export default view({
  input: { at: "timestamp", coupon: "string?", items: [{ sku: "string", cents: "uint64" }], ...same },
  outputs: {
    lines: { copy: ["id"], columns: { sku: "string", cents: "uint64" } },
    echoes: { columns: { seconds: "int64", paid, coupon: optional({ code: "string" }), ...rest } },
    large: { copy: ["id", "at"] },
  },
  each(order, { lines, echoes, large }, config) {
    if (order.coupon === "crash") throw new Error("told to crash");
    for (const { sku, cents } of order.items) {
      if (!sku) throw new Reject("an item has no sku");
      lines.push({ sku: sku.toUpperCase(), cents });
    }
    console.log(`saw ${order.items.length} items`, Date.now(), Math.random());
    const coupon = order.coupon === null ? null : { code: order.coupon };
    echoes.push({ ...order, seconds: Math.floor(order.at / 1000), coupon });
    if (order.items.reduce((sum, item) => sum + item.cents, 0n) >= config.large_cents) large.push({});
  },
});
