// The options for Rolldown, with which `weirhouse plugin build` bundles a plugin into one file.
//
// A stack trace gives lines of that bundle, and the sandbox has no source map to look them up in. So this appends a
// table of the author's line behind each line of the bundle, from which guest.js explains an error.

/** @typedef {{ mappings: string, sources: string[], sourcesContent: string[] }} SourceMap */

const BASE64_DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
const VALUE_BITS_PER_DIGIT = 5;
const VALUE_MASK = 0b011111;
const CONTINUATION_BIT = 0b100000;

const LEADING_PARENT_FOLDERS = /^(\.\.\/)+/;
/** The files that the author did not write. */
const SDK_OR_DEPENDENCY = /^weirhouse[/_]|node_modules/;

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
    } else {
      delete bundle[name];
    }
  }
}

export default {
  output: { sourcemap: "hidden" },
  plugins: [{ name: "weirhouse-places", generateBundle }],
};
