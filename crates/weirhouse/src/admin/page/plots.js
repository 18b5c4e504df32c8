// Draws a stream's plots, as SVG.

import { element, placeElement } from "./dom.js";
import { formatCompact, formatTime, formatWhole } from "./format.js";
import { INTERVALS_IN_RATE, rowsPerSecond, viewSamples } from "./health.js";

const VIEW_COLOURS = ["#2f74d0", "#d9822b", "#1a9c7c", "#a05bd0", "#d14d72", "#7a8b1f", "#2aa7c9", "#8a6d57"];
// A plot's size, and the edges of the area inside its scale, in SVG units.
const PLOT = { width: 360, height: 138, left: 50, top: 8, base: 132 };
// A plot's scale goes at least this high, so that one with only zeros still has an axis.
const MIN_PLOT_MAXIMUM = 2;

export function viewColour(viewIndex) {
  return VIEW_COLOURS[viewIndex % VIEW_COLOURS.length];
}

export function streamPlots(stream) {
  return [
    historyPlot("Rows stored a second", stream, rowsPerSecond),
    historyPlot("Lag", stream, (sample) => sample.lag),
    partitionPlot(stream.views),
  ];
}

/** `share` runs from 0 at a plot's left edge to 1 at its right. */
function plotX(share) {
  return PLOT.left + share * (PLOT.width - PLOT.left);
}

/** `share` runs from 0 at a plot's base to 1 at its top. */
function plotY(share) {
  return PLOT.base - share * (PLOT.base - PLOT.top);
}

/** Puts `marks` in a frame whose scale goes up to `maximum`, with a label under each end. */
function plot({ title, maximum, leftLabel, rightLabel, marks }) {
  const frame = [];
  for (const share of [0, 0.5, 1]) {
    const y = plotY(share);
    frame.push(element("line", { x1: PLOT.left, x2: PLOT.width, y1: y, y2: y, stroke: "#8884" }));
    frame.push(element("text", { x: PLOT.left - 6, y: y + 4, "text-anchor": "end" }, formatCompact(maximum * share)));
  }
  const attributes = { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": title };
  const picture = element("svg", attributes, frame, marks);

  // The labels are HTML, since SVG cannot cut a text short to fit.
  const axis = element(
    "div",
    { class: "axis dim", style: `margin-left: ${(100 * PLOT.left) / PLOT.width}%` },
    element("span", {}, leftLabel),
    element("span", {}, rightLabel),
  );
  return element("section", {}, element("h2", {}, title), picture, axis);
}

/** A view's points in a stream's history. `measure` is given one of its samples, and a slightly earlier one. */
function viewSeries(history, viewName, measure) {
  const samples = viewSamples(history, viewName);
  const points = samples.map((sample, index) => {
    const earlier = samples[Math.max(index - INTERVALS_IN_RATE, 0)];
    return { time: sample.time, value: measure(sample, earlier) };
  });
  // The first sample has no earlier one, and would show as a rate of zero.
  return points.slice(1);
}

/** A line for each of a stream's views. */
function historyPlot(title, { views, history }, measure) {
  const series = views.map((view) => viewSeries(history, view.name, measure));
  const maximum = Math.max(MIN_PLOT_MAXIMUM, ...series.flat().map((point) => point.value));
  const start = history[0]?.at ?? 0;
  const end = history.at(-1)?.at ?? 0;
  const seconds = end - start || 1;

  const coordinates = ({ time, value }) => `${plotX((time - start) / seconds)},${plotY(value / maximum)}`;
  const marks = series.map((points, viewIndex) =>
    element("polyline", {
      points: points.map(coordinates).join(" "),
      fill: "none",
      stroke: viewColour(viewIndex),
      "stroke-width": 1.8,
    }),
  );
  const leftLabel = history.length > 0 ? formatTime(start) : "";
  const rightLabel = history.length > 0 ? formatTime(end) : "";
  return plot({ title, maximum, leftLabel, rightLabel, marks });
}

/** For each partition, the lag of the view that is furthest behind on it. */
function worstLags(views) {
  const byPartition = new Map();
  for (const [viewIndex, view] of views.entries()) {
    for (const { topic, partition, lag } of view.cursors) {
      const label = `${topic} ${partition}`;
      const worstSoFar = byPartition.get(label)?.lag ?? -1;
      if (lag > worstSoFar) {
        byPartition.set(label, { label, topic, partition, lag, viewIndex, viewName: view.name });
      }
    }
  }
  return [...byPartition.values()];
}

function partitionPlot(views) {
  const bars = worstLags(views);
  const maximum = Math.max(MIN_PLOT_MAXIMUM, ...bars.map((bar) => bar.lag));
  const width = (0.8 * (PLOT.width - PLOT.left)) / bars.length;

  const marks = bars.map(({ label, lag, viewIndex, viewName }, index) => {
    const x = plotX(index / bars.length);
    const y = plotY(lag / maximum);
    const tooltip = element("title", {}, `${label}: ${viewName} is ${formatWhole(lag)} behind`);
    return element("rect", { x, y, width, height: PLOT.base - y, fill: viewColour(viewIndex) }, tooltip);
  });
  const partitionLabel = (bar) => placeElement(bar.topic, bar.partition);
  const leftLabel = bars.length > 0 ? partitionLabel(bars[0]) : "";
  const rightLabel = bars.length > 1 ? partitionLabel(bars.at(-1)) : "";
  return plot({ title: "Lag by partition", maximum, leftLabel, rightLabel, marks });
}
