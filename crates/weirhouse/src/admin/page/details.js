// What an opened stream shows: its views, plots, errors, dead letters and unknown keys.

import { element, placeElement } from "./dom.js";
import { formatAge, formatCount, formatPosition, formatTime, formatWhole } from "./format.js";
import { notReadyReasons, rejectedCount, retentionRisk, secondsBehind, stateLabel, stateTone } from "./health.js";
import { streamPlots, viewColour } from "./plots.js";

const NOTICES_SHOWN = 10;
const TEXT_HEADINGS = ["View", "Tables", "State"];
const NUMBER_COLUMNS = [
  { heading: "Lag", isLarge: true, text: (view) => (view.lag_unknown ? "unknown" : formatWhole(view.lag)) },
  { heading: "Behind", text: (view) => formatAge(secondsBehind(view)) },
  { heading: "Rows in", isLarge: true, text: (view) => formatWhole(view.counts.rows_in) },
  { heading: "Rows out", isLarge: true, text: (view) => formatWhole(view.counts.rows_out) },
  { heading: "Rejected", text: (view) => formatWhole(rejectedCount(view)) },
];

/** Always the same number of nodes, so that a section which appears does not displace the ones after it. */
export function streamDetails(stream, host) {
  const reasons = notReadyReasons(stream, host).map((reason) => element("p", { class: "reason bad" }, reason));
  return [
    factsParagraph(stream),
    element("div", {}, reasons),
    viewsTable(stream),
    element("div", { class: "plots" }, streamPlots(stream)),
    noticesSection("Recent errors", stream.errors, "Kafka"),
    noticesSection("Recent dead letters", stream.dead_letters, "decoder"),
    unknownKeysSection(stream.unknown_keys),
  ];
}

function factsParagraph(stream) {
  const partitions = stream.views[0]?.cursors.length ?? 0;
  return element(
    "p",
    { class: "dim" },
    element("a", { href: `#${encodeURIComponent(stream.name)}`, title: "A link to this stream" }, stream.name),
    ` · group ${stream.group}`,
    ` · ${formatCount(partitions, "partition")} here`,
    ` · ${formatCount(stream.commits, "commit")}`,
  );
}

function tableHead(cells) {
  return element("thead", {}, element("tr", {}, cells));
}

/** A narrow screen has no row of headings, and shows `label` before the content. */
function labelledCell(label, content, attributes = {}) {
  return element("td", { ...attributes, "data-label": label }, content);
}

function viewsTable(stream) {
  const textHeadings = TEXT_HEADINGS.map((heading) => element("th", {}, heading));
  const numberHeadings = NUMBER_COLUMNS.map(({ heading, isLarge }) =>
    element("th", { class: isLarge ? "number large" : "number" }, heading),
  );
  const rows = stream.views.map((view, viewIndex) => viewRows(view, viewIndex, stream.trouble));
  return element("table", { class: "views" }, tableHead([...textHeadings, ...numberHeadings]), rows);
}

/** A view's row of numbers, and a further row for each thing that is wrong with it. */
function viewRows(view, viewIndex, streamTrouble) {
  const swatch = element("span", { style: `color: ${viewColour(viewIndex)}` }, "●\u00a0");
  const tone = stateTone(view.state);
  const cells = [
    element("td", {}, swatch, view.name),
    labelledCell("into", view.tables.join(", ")),
    element("td", {}, element("b", { class: tone }, stateLabel(view.state))),
    ...NUMBER_COLUMNS.map(({ heading, text }) => labelledCell(heading, text(view), { class: "number" })),
  ];

  const rows = [element("tr", {}, cells)];
  // What stops the whole stream is said once, above the table.
  if (view.trouble && view.trouble.reason !== streamTrouble?.reason) {
    const { topic, reason } = view.trouble;
    const place = topic ? `${topic} ${formatPosition(view.trouble)}: ` : "";
    rows.push(reasonRow(tone, place + reason));
  }
  const risk = retentionRisk(view);
  if (risk) {
    rows.push(reasonRow(stateTone("retention_risk"), risk));
  }
  return element("tbody", {}, rows);
}

function reasonRow(tone, reason) {
  const colspan = TEXT_HEADINGS.length + NUMBER_COLUMNS.length;
  return element("tr", {}, element("td", { colspan, class: `reason ${tone}` }, reason));
}

/** The newest errors or dead letters. `source` is shown for one that belongs to no view. */
function noticesSection(title, notices, source) {
  const heading = element("h2", {}, title);
  if (notices.length === 0) {
    return element("section", {}, heading, element("p", { class: "dim" }, "None."));
  }
  const newestFirst = notices.slice(-NOTICES_SHOWN).reverse();
  const rows = newestFirst.map((notice) =>
    ruledRow([
      element("td", {}, formatTime(notice.at)),
      element("td", {}, notice.view ?? source),
      element("td", {}, notice.topic ? placeElement(notice.topic, formatPosition(notice)) : ""),
      element("td", { class: "reason" }, notice.reason),
    ]),
  );
  return element("section", {}, heading, element("table", { class: "notices" }, rows));
}

/** The keys that no column takes, with the most common first. It is empty if the stream has none. */
function unknownKeysSection(keys) {
  if (keys.length === 0) {
    return element("section", {});
  }
  const commonFirst = [...keys].sort((left, right) => right.samples - left.samples);
  const headings = ["Last seen", "Sampled messages", "Key"].map((heading) => element("th", {}, heading));
  const rows = commonFirst.map(({ key, samples, last_seen_at }) =>
    ruledRow([
      labelledCell("Last seen", formatTime(last_seen_at)),
      labelledCell("Sampled messages", formatWhole(samples)),
      element("td", { class: "reason" }, key),
    ]),
  );
  const advice = "Their values are dropped. To keep them, add columns, or set evolve or unknown_keys.";
  return element(
    "section",
    {},
    element("h2", {}, "Keys that no column takes"),
    element("p", { class: "dim" }, advice),
    element("table", { class: "keys" }, tableHead(headings), rows),
  );
}

/** The style sheet draws a rule above each `tbody`. */
function ruledRow(cells) {
  return element("tbody", {}, element("tr", {}, cells));
}
