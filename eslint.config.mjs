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

export default [
  { ignores: ["target/"] },
  {
    languageOptions: { globals: Object.fromEntries(globals.map((name) => [name, "readonly"])) },
    rules: Object.fromEntries(rules.map((name) => [name, "error"])),
  },
];
