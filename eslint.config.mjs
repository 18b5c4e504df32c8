const globals = [
  "Crypto",
  "ReadableStream",
  "TextDecoder",
  "TextEncoder",
  "console",
  "crypto",
  "document",
  "fetch",
  "queueMicrotask",
  "setTimeout",
  "structuredClone",
];
const adminPageGlobals = ["AbortSignal", "clearTimeout", "window"];
const rules = [
  "no-undef",
  "no-unused-vars",
  "no-unreachable",
  "no-fallthrough",
  "no-redeclare",
  "no-dupe-keys",
  "no-const-assign",
  "no-self-compare",
  "no-var",
  "prefer-const",
  "use-isnan",
  "valid-typeof",
];

function readOnly(names) {
  return Object.fromEntries(names.map((name) => [name, "readonly"]));
}

export default [
  { ignores: ["target/"] },
  {
    languageOptions: { globals: readOnly(globals) },
    rules: Object.fromEntries(rules.map((name) => [name, "error"])),
  },
  { files: ["crates/weirhouse/src/admin/page/*.js"], languageOptions: { globals: readOnly(adminPageGlobals) } },
];
