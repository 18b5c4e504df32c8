// What the SDK's types allow and refuse. It is never run: the compiler fails if an expected error is missing.

import { lookup, map, optional, view } from "./weirhouse/index.js";
import { run } from "./weirhouse/testing.js";

const plans = lookup("plans", { key: "id", columns: { name: "string", seats: "uint32?" } });

const plugin = view({
  input: { id: "uint64", day: "date", note: "string?", items: [{ sku: "string" }], tags: map("string", "int32") },
  outputs: {
    lines: { columns: { sku: "string", cents: "uint64", coupon: optional({ code: "string" }), day: "date?" } },
    seen: { copy: ["id"] },
  },
  each(order, outputs) {
    const { lines, seen } = outputs;
    order.id satisfies bigint;
    order.day satisfies Date;
    order.tags satisfies Map<string, number>;
    plans.get(order.id)?.seats satisfies number | null | undefined;

    lines.push({ sku: order.items[0].sku, cents: 1 });
    lines.push({ sku: "pen", cents: 1n, coupon: { code: "x" }, day: null });
    seen.push({});

    // @ts-expect-error The input has no such column.
    void order.idd;
    // @ts-expect-error It may be null.
    order.note.trim();
    // @ts-expect-error There is no such output.
    outputs.line.push({});
    // @ts-expect-error An output cannot be replaced.
    outputs.lines = [];
    // @ts-expect-error The column is misspelt.
    lines.push({ sku: "pen", cents: 1, cupon: null });
    // @ts-expect-error A column is missing.
    lines.push({ sku: "pen" });
    // @ts-expect-error The type is wrong.
    lines.push({ sku: "pen", cents: "1" });
    // @ts-expect-error A member's type is wrong.
    lines.push({ sku: "pen", cents: 1, coupon: { code: 1 } });
    // @ts-expect-error The output computes nothing.
    seen.push({ id: 1 });
    // @ts-expect-error The key may have no row.
    void plans.get(1).name;
    // @ts-expect-error The lookup has no such column.
    void plans.get(1)?.nam;
  },
});

const input = { url: "string" } as const;
const outputs = { visits: { columns: { host: "string" } } } as const;

view({ input, outputs, each: (hit, { visits }) => hit.url && visits.push({ host: hit.url }) });
// @ts-expect-error A row cannot be returned.
view({ input, outputs, each: (hit) => ({ host: hit.url }) });
// @ts-expect-error It cannot be async.
view({ input, outputs, async each() {} });
// @ts-expect-error There is no such type.
view({ input: { url: "text" }, outputs, each() {} });
// @ts-expect-error There is no such engine.
view({ input, outputs: { visits: { table: { engine: "summing", key: [] } } }, each() {} });

run(plugin, []).outputs.lines[0].sku satisfies string;
// @ts-expect-error The row lacks columns.
run(plugin, [{ id: 1n }]);
