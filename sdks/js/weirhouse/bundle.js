// The options for Rolldown, with which `weirhouse plugin build` bundles a plugin into one file.
//
// A stack trace gives lines of that bundle, and the sandbox has no source map to look them up in. So this appends a
// table of the author's line behind each line of the bundle, from which sandbox/explain.js explains an error.

import { relative } from "node:path";
import { exit } from "node:process";

import { checkSource } from "./check_source.js";

/** @typedef {{ mappings: string, sources: string[], sourcesContent: string[] }} SourceMap */

const BASE64_DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const VALUE_BITS_PER_DIGIT = 5;
const VALUE_MASK = 0b011111;
const CONTINUATION_BIT = 0b100000;

const SOURCE_EXTENSION = /\.[cm]?(?<language>js|ts)$/;
const LEADING_PARENT_FOLDERS = /^(\.\.\/)+/;
/** The files that the author did not write. jco's own have a prefix and a colon. */
const SDK_OR_DEPENDENCY = /^weirhouse[/_]|node_modules|:/;
/** What begins the line of stdout from which `weirhouse plugin build` takes the table. */
const TABLE_PREFIX = "weirhouse source lines: ";

/**
 * Decodes the numbers in one segment of a source map, which are in base64 VLQ.
 *
 * Each digit holds five bits of a number, least significant first, and a sixth that says whether more follow. The
 * lowest bit of the whole is its sign.
 * @param {string} segment
 */
function decodeSegment(segment) {
  const numbers = [];
  let bits = 0;
  let shift = 0;
  for (const character of segment) {
    const digit = BASE64_DIGITS.indexOf(character);
    bits |= (digit & VALUE_MASK) << shift;
    shift += VALUE_BITS_PER_DIGIT;
    if (digit & CONTINUATION_BIT) {
      continue;
    }

    const magnitude = bits >> 1;
    const isNegative = (bits & 1) === 1;
    numbers.push(isNegative ? -magnitude : magnitude);
    bits = 0;
    shift = 0;
  }
  return numbers;
}

/**
 * For each line of the bundle, the first of the author's lines that went into it, as `file:number: text`. It is empty
 * where there is none.
 *
 * `mappings` has a list of segments for each line of the bundle. A segment's second and third numbers give its source
 * file and its line there, each as a step from the segment before. So every segment must be read, even the SDK's.
 * @param {SourceMap} sourceMap
 */
function findSourceLines({ mappings, sources, sourcesContent }) {
  const files = sources.map((path) => path.replace(LEADING_PARENT_FOLDERS, ""));
  const linesByFile = sourcesContent.map((text) => (text ?? "").split("\n"));

  const sourceLines = [];
  let fileIndex = 0;
  let lineIndex = 0;
  for (const segments of mappings.split(";")) {
    let sourceLine = "";
    for (const segment of segments.split(",").filter(Boolean)) {
      const [, fileStep = 0, lineStep = 0] = decodeSegment(segment);
      fileIndex += fileStep;
      lineIndex += lineStep;

      const file = files[fileIndex];
      if (!sourceLine && !SDK_OR_DEPENDENCY.test(file)) {
        const text = linesByFile[fileIndex][lineIndex]?.trim();
        sourceLine = `${file}:${lineIndex + 1}: ${text}`;
      }
    }
    sourceLines.push(sourceLine);
  }
  return sourceLines;
}

/**
 * Rolldown's hook for changing its output. It appends the table to the code, and drops the source map's own file.
 * @param {unknown} _options
 * @param {Record<string, any>} bundle
 */
function generateBundle(_options, bundle) {
  for (const [name, file] of Object.entries(bundle)) {
    if (file.type === "chunk") {
      const table = JSON.stringify(findSourceLines(file.map));
      file.code += `\nglobalThis.weirhousePlaces = ${table};\n`;
      // An error at the top level comes before the line above has run, so the build explains it.
      console.log(TABLE_PREFIX + table);
    } else {
      delete bundle[name];
    }
  }
}

/**
 * Rolldown's hook for each module. It ends the build if one of the author's has a mistake that would lose rows.
 * @this {{ parse(code: string, options: { lang: string }): unknown }}
 * @param {string} code
 * @param {string} path
 */
function transform(code, path) {
  const file = relative(".", path);
  const language = SOURCE_EXTENSION.exec(file)?.groups?.language;
  if (!language || SDK_OR_DEPENDENCY.test(file)) {
    return;
  }

  let program;
  try {
    program = this.parse(code, { lang: language });
  } catch {
    // Rolldown reports the syntax error itself.
    return;
  }

  const mistakes = checkSource(program);
  for (const { offset, message } of mistakes) {
    const line = code.slice(0, offset).split("\n").length;
    console.error(`${file}:${line}: ${message}`);
  }
  if (mistakes.length > 0) {
    // jco would print a thrown error inside Rolldown's traceback and its own.
    exit(1);
  }
}

/**
 * Rolldown's hook for its warnings.
 * @param {string} level
 * @param {{ code?: string, id?: string, exporter?: string, loc?: { line: number } }} log
 * @param {(level: string, log: object) => void} print
 */
function onLog(level, log, print) {
  // The engine has bigints and a top-level `await`, although the `target` below does not.
  if (log.code === "TOLERATED_TRANSFORM") {
    return;
  }
  // Rolldown would say that it leaves the package for the sandbox to provide.
  if (log.code === "UNRESOLVED_IMPORT" && log.id && log.loc) {
    const place = `${relative(".", log.id)}:${log.loc.line}`;
    console.error(`${place}: cannot find "${log.exporter}"; fix the name, or add its package with \`npm install\``);
    return;
  }
  print(level, log);
}

export default {
  external: /^weirhouse:plugin\//,
  // At this level an async function is compiled to `new Promise`, which sandbox/deferred.js can see.
  transform: { target: "es2016" },
  // Even the default, which only removes dead code, drops the exports that follow a `throw` at the top level.
  output: { sourcemap: "hidden", minify: false },
  onLog,
  plugins: [{ name: "weirhouse", transform, generateBundle }],
};
