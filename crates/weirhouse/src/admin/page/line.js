// One stream's line in the overview, which opens to the stream's details.

import { streamDetails } from "./details.js";
import { element, updateChildren } from "./dom.js";
import { formatAge, formatCompact } from "./format.js";
import { stateLabel, stateRank, stateTone, summarizeStream } from "./health.js";

// Lag rises and falls with every block, so lines that were ordered by the latest lag would never keep still.
const REORDER_SECONDS = 30;

export class StreamLine {
  #summaryNode = element("summary", { class: "line" });
  #detailsNode = element("div", { class: "details" });
  node = element("details", {}, this.#summaryNode, this.#detailsNode);

  #stream = null;
  #host = null;
  /** The state and the lag by which it is ordered, and the period of `REORDER_SECONDS` that they are from. */
  #order = null;

  constructor(onOpen) {
    this.node.addEventListener("toggle", () => {
      this.#drawDetails();
      if (this.isOpen) {
        onOpen();
      }
    });
  }

  static compareWorstFirst(left, right) {
    const byState = stateRank(left.#order.state) - stateRank(right.#order.state);
    return byState || right.#order.lag - left.#order.lag;
  }

  get isOpen() {
    return this.node.open;
  }

  open() {
    this.node.open = true;
    // The toggle event comes later, and the caller may need the line's full height now.
    this.#drawDetails();
  }

  focus() {
    this.#summaryNode.focus({ preventScroll: true });
  }

  update(stream, host) {
    this.#stream = stream;
    this.#host = host;
    const summary = summarizeStream(stream, host);

    const period = Math.floor(host.now / REORDER_SECONDS);
    if (this.#order?.period !== period || this.#order.state !== summary.state) {
      this.#order = { state: summary.state, lag: summary.lag, period };
    }
    updateChildren(this.#summaryNode, lineCells(stream.name, summary));
    this.#drawDetails();
  }

  /** Whether `text` is in the name of the stream, or of one of its views, tables or topics, in any case. */
  matches(text) {
    const names = [this.#stream.name];
    for (const view of this.#stream.views) {
      const topics = new Set(view.cursors.map((cursor) => cursor.topic));
      names.push(view.name, ...view.tables, ...topics);
    }
    return names.some((name) => name.toLowerCase().includes(text.toLowerCase()));
  }

  #drawDetails() {
    const sections = this.isOpen ? streamDetails(this.#stream, this.#host) : [];
    updateChildren(this.#detailsNode, sections);
  }
}

/** In the order of the headings in page.html. A cell that may be cut short has its whole text as a tooltip. */
function lineCells(name, summary) {
  const tone = stateTone(summary.state);
  const lag = summary.isLagUnknown ? "unknown" : formatCompact(summary.lag);
  return [
    element("b", { class: "name cut", title: name }, name),
    element("b", { class: tone }, stateLabel(summary.state)),
    element("span", { class: "cut wide", title: summary.views }, summary.views),
    element("span", { class: "number" }, lag),
    element("span", { class: "number wide" }, formatAge(summary.secondsBehind)),
    element("span", { class: "number wide" }, formatCompact(summary.rowsPerSecond)),
    element("span", { class: "number wide" }, formatCompact(summary.rejected)),
    element("span", { class: `why cut ${tone}`, title: summary.reason }, summary.reason),
  ];
}
