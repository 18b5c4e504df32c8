// The SDK's own tests, which run on Node.js in a new project.
// They are not beside it, since `weirhouse plugin new` copies its whole folder.

import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { Reject, counter, file, lookup, map, view } from "./weirhouse/index.js";
import { run } from "./weirhouse/testing.js";

/** Runs `each` with the rows `{ n: 1 }` and `{ n: 2 }`, and one output, `out`. */
function runEach(each, { columns = { n: "int32" }, files } = {}) {
  const plugin = view({ input: { n: "int32" }, outputs: { out: { columns } }, each });
  return run(plugin, [{ n: 1 }, { n: 2 }], { files });
}

function numbersFrom(each) {
  return runEach(each).outputs.out.map((row) => row.n);
}

// These are optional because `run` opens all that this module declares.
const notes = file("notes", { optional: true });
const plans = lookup("plans", { key: "id", optional: true });
const places = lookup("places", { columns: { "country.iso_code": "string?" }, optional: true });

describe("giving rows", () => {
  test("an async function or a generator is refused", () => {
    assert.throws(() => runEach(async () => {}), /cannot be async/);
    assert.throws(() => runEach(() => Promise.resolve()), /cannot be async/);
    assert.throws(() => runEach(function* () {}), /cannot yield rows/);
    assert.throws(() => runEach(async function* () {}), /cannot yield rows/);
    assert.throws(() => runEach((row) => [row].values()), /cannot yield rows/);
  });

  test("a returned row or error is refused", () => {
    assert.throws(() => runEach(({ n }) => ({ n })), /returned a row.*visits\.push/);
    assert.throws(() => runEach(({ n }) => [{ n }]), /returned a row/);
    assert.throws(() => runEach(({ n }, { out }) => out.concat({ n })), /returned a row/);
    assert.throws(() => runEach(() => new Reject("no")), /write `throw`/);
  });

  test("what an arrow function returns by the way is ignored", () => {
    assert.deepEqual(numbersFrom((row, { out }) => out.push(row)), [1, 2]);
    assert.deepEqual(numbersFrom((row, { out }) => row.n > 1 && out.push(row)), [2]);
    assert.deepEqual(numbersFrom((row, { out }) => [row].map((item) => out.push(item))), [1, 2]);
    assert.deepEqual(numbersFrom((row, { out }) => out.push(row) && row), [1, 2]);
    assert.deepEqual(numbersFrom((row, { out }) => out.push(row) && out), [1, 2]);
  });

  test("shortening an output leaves the rows of earlier input alone", () => {
    const numbers = numbersFrom(({ n }, { out }) => {
      out.length = 0;
      out.push({ n }, { n: 9 });
      out.pop();
    });

    assert.deepEqual(numbers, [1, 2]);
  });

  test("an output cannot be replaced or added", () => {
    assert.throws(() => runEach((row, outputs) => void (outputs.out = [row])), /write `out.push\(...rows\)`/);
    assert.throws(() => runEach((row, outputs) => void (outputs.outt = [row])), /outt/);
  });

  test("a push after the call is refused", () => {
    let kept;
    runEach((_row, { out }) => void (kept = out));

    assert.throws(() => kept.push({ n: 1 }), /after `each` had returned/);
  });

  test("a rejected row gives nothing", () => {
    const { outputs, rejects } = runEach((row, { out }) => {
      out.push(row);
      if (row.n === 1) throw new Reject("odd");
    });

    assert.deepEqual(outputs.out, [{ n: 2 }]);
    assert.deepEqual(rejects, [{ row: 0, reason: "odd" }]);
  });

  test("a misspelt column is refused", () => {
    const each = (_row, { out }) => out.push({ reff: "" });

    assert.throws(() => runEach(each, { columns: { ref: "string?" } }), /reff is not in `outputs`, which has ref/);
  });
});

describe("changing a pushed object", () => {
  test("one object may serve each input row in turn", () => {
    const scratch = { list: [0], tags: new Map() };
    const each = ({ n }, { out }) => {
      scratch.list[0] = n;
      scratch.tags.set("n", n);
      out.push(scratch);
    };

    const { outputs } = runEach(each, { columns: { list: ["int32"], tags: map("string", "int32") } });

    assert.deepEqual(outputs.out, [1, 2].map((n) => ({ list: [n], tags: new Map([["n", n]]) })));
  });

  test("a row may be filled in after its push, or pushed twice as it is", () => {
    const numbers = numbersFrom(({ n }, { out }) => {
      const row = {};
      out.push(row, row);
      row.n = n;
    });

    assert.deepEqual(numbers, [1, 1, 2, 2]);
  });

  test("a change between two pushes is refused, even if the plugin catches that", () => {
    const each = (row, { out }) => {
      out.push(row);
      row.n++;
      assert.throws(() => out.push(row));
    };

    assert.throws(() => runEach(each), /pushed, changed and pushed again/);
  });

  test("so is a change to a part that two rows share", () => {
    const parts = [
      ["date", new Date(0), (day) => day.setUTCDate(day.getUTCDate() + 1)],
      ["bytes", new Uint8Array(1), (bytes) => bytes[0]++],
      [[{ n: "int32" }], [{ n: 0 }], (items) => items[0].n++],
      [map("string", ["int32"]), new Map([["a", []]]), (lists) => lists.get("a").push(1)],
    ];
    for (const [type, part, change] of parts) {
      const each = (_row, { out }) => {
        out.push({ part });
        change(part);
        out.push({ part });
      };
      assert.throws(() => runEach(each, { columns: { part: type } }), /pushed, changed and pushed again/);
    }
  });
});

test("a date must be a midnight in UTC", () => {
  const push = (day) => runEach((_row, { out }) => out.push({ day }), { columns: { day: "date" } });

  assert.deepEqual(push(new Date("1969-12-31")).outputs.out[0], { day: new Date("1969-12-31") });
  for (const day of [new Date(1), new Date(-1), new Date(NaN), "2026-01-05", 0]) {
    assert.throws(() => push(day), /day \(date\) cannot take .*midnight UTC/);
  }
});

test("a number that is too large for a float32 is refused, and does not become an infinity", () => {
  const push = (x) => runEach((_row, { out }) => out.push({ x }), { columns: { x: "float32" } });

  for (const x of [2 ** 127, Infinity, -Infinity, NaN]) {
    assert.deepEqual(push(x).outputs.out[0], { x });
  }
  for (const x of [1e39, -1e39]) {
    assert.throws(() => push(x), /x \(float32\) cannot take number/);
  }
});

test("a counter adds whole numbers, and has a name that the host allows", () => {
  const seen = counter("seen");

  assert.deepEqual(runEach(({ n }) => seen.add(n)).counters, { seen: 3n });
  for (const amount of [-1, 0.5, NaN, "1", 2 ** 53, 2n ** 64n]) {
    assert.throws(() => seen.add(amount), /the counter seen cannot take/);
  }
  for (const name of ["", "a-b", "a".repeat(65), undefined]) {
    assert.throws(() => counter(name), /cannot name a counter/);
  }
});

test("a table has only what its engine takes", () => {
  const declare = (table) => () => view({ input: {}, outputs: { out: { table } }, each() {} });

  assert.throws(declare({ engine: "summing", key: [] }), /use keep-all, replacing, aggregating/);
  assert.throws(declare({ engine: "keep-all", key: "id" }), /key in the table of out must be an array/);
  assert.throws(declare({ engine: "replacing", key: [], is_deleted: "d" }), /takes key, version, isDeleted/);
  assert.throws(declare({ engine: "replacing", key: [], version: ["v"] }), /the name of one column/);
});

describe("files", () => {
  /** What `read` gives inside `each`. */
  function readWith(files, read) {
    let value;
    runEach(() => void (value = read()), { files });
    return value;
  }

  function convert(type, value) {
    const files = { values: [{ id: 1, value }] };
    return readWith(files, () => lookup("values", { key: "id", columns: { value: type } }).get(1).value);
  }

  test("are read whole or by range", () => {
    const files = { notes: "né!" };

    assert.equal(readWith(files, notes.text), "né!");
    assert.equal(readWith(files, notes.size), 4);
    assert.deepEqual(readWith(files, () => notes.read(1, 2)), Uint8Array.of(0xc3, 0xa9));
    assert.deepEqual(readWith(files, () => notes.read(3, 9)), Uint8Array.of(33));
    assert.throws(() => readWith(files, () => notes.read(-1)), /whole numbers/);
    assert.throws(() => readWith({ notes: Uint8Array.of(255) }, notes.text), /not UTF-8/);
  });

  test("may be missing, and cannot be read at the top level", () => {
    assert.equal(readWith({ plans: [] }, plans.exists), true);
    assert.equal(readWith({}, plans.exists), false);
    assert.throws(() => readWith({}, notes.text), /there is no file notes/);
    assert.throws(notes.text, /read it inside `each`/);
    assert.throws(notes.exists, /read it inside `each`/);
    assert.throws(() => lookup("plans", { colums: {} }), /colums is not an option/);
  });

  test("are searched by the key's text", () => {
    const files = { plans: [{ id: 7, plan: "pro" }], places: new Map([["10.0.0.1", { "country.iso_code": "NZ" }]]) };

    for (const key of [7, 7n, "7"]) {
      assert.equal(readWith(files, () => plans.get(key).plan), "pro");
    }
    assert.equal(readWith(files, () => plans.get(8)), undefined);
    assert.equal(readWith(files, () => plans.get(null)), undefined);
    assert.deepEqual(readWith(files, () => places.get("10.0.0.1")), { "country.iso_code": "NZ" });
    assert.throws(() => readWith(files, () => plans.get(2 ** 53)), /cannot be searched for number/);
    assert.throws(() => readWith({ plans: [{ id: 7 }, { id: "7" }] }, plans.exists), /two rows/);
  });

  test("give values of the declared types", () => {
    const conversions = [
      ["uint64", "18446744073709551615", 2n ** 64n - 1n],
      ["int64", 7, 7n],
      ["int8", "-128", -128],
      ["int8?", "", null],
      ["string", "", ""],
      ["string", 2n ** 100n, "1267650600228229401496703205376"],
      ["float64", "1.50", 1.5],
      ["float64", "-inf", -Infinity],
      ["bool", "true", true],
      ["bool", 0, false],
      ["date", "2026-01-05", new Date("2026-01-05")],
      ["timestamp", "2026-01-05 09:30:00", new Date("2026-01-05T09:30:00Z")],
      ["timestamp", "2026-01-05T09:30:00.250000+01:00", new Date("2026-01-05T08:30:00.250Z")],
      [[{ n: "int64" }], [{ n: 1 }], [{ n: 1n }]],
      [map("int8", "bool"), { 1: true }, new Map([[1, true]])],
    ];
    for (const [type, value, expected] of conversions) {
      assert.deepEqual(convert(type, value), expected);
    }
  });

  test("refuse a value that its type would change", () => {
    const misfits = [
      ["int8", "128"],
      ["uint64", -1],
      ["int32", "1.5"],
      ["int32", "0x10"],
      ["float64", " "],
      ["string", 1.5],
      ["bool", "yes"],
      ["date", "2026-02-30"],
      ["date", "2026-01-05 09:30:00"],
      ["timestamp", "2026-01-05 09:30:00.0001"],
      [["int8"], "[1]"],
    ];
    for (const [type, value] of misfits) {
      assert.throws(() => convert(type, value), /value of the file values has .* which does not fit/);
    }
    assert.throws(() => convert("string", null), /has no value in this row/);
  });
});
