// A plugin for what only the sandbox can show. Each input row names one of the cases below, and gets its text.

import { createHash, randomBytes } from "node:crypto";

import moment from "moment-timezone";

import { counter, file, lookup, view } from "./weirhouse/index.js";

const NOON = new Date("2026-07-01T12:00:00Z");

const digits = file("digits");
const accounts = lookup("accounts", { key: "id" });
const balances = lookup("accounts", { key: "id", columns: { balance: "uint64", opened: "date?" } });
const places = lookup("places", { columns: { "country.iso_code": "string" } });
const bytes = counter("bytes");

// Libraries keep references like these, and may wait while they load.
const keptRandom = Math.random;
const keptTimer = setTimeout;
const loaded = await Promise.resolve(true);

async function failLater() {
  throw new Error("nobody waits for this");
}

/** @type {Record<string, (push: (text: unknown) => void) => unknown>} */
const cases = {
  async_function: async (push) => push(await "late"),
  unawaited: () => void failLater(),
  then: (push) => void Promise.resolve("late").then(push),
  digest: (push) => void crypto.subtle.digest("SHA-256", new Uint8Array(1)).then(push),
  microtask: (push) => queueMicrotask(() => push("late")),
  caught_timer(push) {
    try {
      keptTimer(push, 0, "late");
    } catch {
      push("caught");
    }
  },
  returned: () => ({ text: "lost" }),
  top_level: (push) => push(loaded),
  hash: (push) => push(createHash("sha256").update("abc").digest("hex").slice(0, 8)),

  time_zone: (push) => push(NOON.toLocaleTimeString(undefined, { timeZone: "Asia/Tokyo" })),
  date_locale: (push) => push(NOON.toLocaleDateString("de-DE")),
  number_locale: (push) => push((1234.5).toLocaleString("de-DE")),
  array_locale: (push) => push([1234.5].toLocaleString("de-DE")),
  collation: (push) => push("a10".localeCompare("a9", undefined, { numeric: true })),
  turkish: (push) => push("I".toLocaleLowerCase("tr")),
  intl: (push) => push(new Intl.DateTimeFormat("en").format(NOON)),
  no_locale: (push) => push(`${NOON.toLocaleTimeString()} ${"I".toLocaleLowerCase("en-US")}`),
  local_time: (push) => push(moment.tz(NOON, "Europe/Berlin").format("YYYY-MM-DD HH:mm")),

  range: (push) => push(`${digits.size()} ${digits.read(2, 2)} ${digits.read(9, 5)} ${digits.read(11).length}`),
  large_integer: (push) => push(accounts.get(9007199254740993n)?.balance),
  typed_row(push) {
    const account = balances.get(7);
    push(`${typeof account?.balance} ${account?.opened?.toISOString()} ${balances.get(8)}`);
  },
  address: (push) => push(places.get("192.0.2.1")?.["country.iso_code"]),
  large_count: () => bytes.add(2n ** 63n + 1n),

  draw(push) {
    push(keptRandom());
    push(Math.random());
    push(crypto.getRandomValues(new BigUint64Array(1)));
    push(crypto.randomUUID());
    push(randomBytes(8).toString("hex"));
  },
};

export default view({
  input: { name: "string", day: "date" },
  outputs: {
    texts: { copy: ["name"], columns: { text: "string" } },
    days: {
      columns: { next: "date", count: "uint64" },
      table: { engine: "aggregating", key: ["next"], sum: ["count"] },
    },
  },
  each({ name, day }, { texts, days }) {
    if (name === "next_day") {
      day.setUTCDate(day.getUTCDate() + 1);
      return days.push({ next: day, count: 1 });
    }
    return cases[name]((text) => void texts.push({ text: String(text) }));
  },
});
