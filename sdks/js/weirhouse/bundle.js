// Rolldown's options for `weirhouse plugin build`. A stack trace gives lines of the bundle, so this
// appends a table of the source line behind each.

const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/** @param {string} segment A source map's numbers, in base64 VLQ. */
function numbers(segment) {
  const all = [];
  let [value, shift] = [0, 0];
  for (const digit of [...segment].map((char) => DIGITS.indexOf(char))) {
    [value, shift] = [value | ((digit & 31) << shift), shift + 5];
    if (digit < 32) {
      all.push(value & 1 ? -(value >> 1) : value >> 1);
      [value, shift] = [0, 0];
    }
  }
  return all;
}

/** @param {{ mappings: string, sources: string[], sourcesContent: string[] }} map */
function places({ mappings, sources, sourcesContent }) {
  const texts = sourcesContent.map((text) => (text ?? "").split("\n"));
  let [source, line] = [0, 0];
  return mappings.split(";").map((segments) => {
    let place = "";
    for (const [, sourceStep = 0, lineStep = 0] of segments.split(",").filter(Boolean).map(numbers)) {
      [source, line] = [source + sourceStep, line + lineStep];
      const file = sources[source].replace(/^(\.\.\/)+/, "");
      if (!/^weirhouse[/_]|node_modules/.test(file)) place ||= `${file}:${line + 1}: ${texts[source][line]?.trim()}`;
    }
    return place;
  });
}

export default {
  output: { sourcemap: "hidden" },
  plugins: [
    {
      name: "weirhouse-places",
      /** @type {(options: unknown, bundle: Record<string, any>) => void} */
      generateBundle(_, bundle) {
        for (const [name, file] of Object.entries(bundle)) {
          if (file.type === "chunk") file.code += `\nglobalThis.weirhousePlaces = ${JSON.stringify(places(file.map))};\n`;
          else delete bundle[name];
        }
      },
    },
  ],
};
