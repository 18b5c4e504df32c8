// Draws /status. Whatever the host sends goes in as text nodes, never as markup.

const COLOURS = ["#2f74d0", "#d9822b", "#1a9c7c", "#a05bd0", "#d14d72", "#7a8b1f", "#2aa7c9", "#8a6d57"];
const [WIDTH, HEIGHT, LEFT, BOTTOM] = [360, 150, 44, 18];
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");
const colour = (at) => COLOURS[at % COLOURS.length];

function element(tag, attributes, ...children) {
  const drawn = ["svg", "polyline", "rect", "line", "text", "title"].includes(tag);
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  node.append(...children.flat());
  return node;
}

/** A frame whose top is `most`, with labels at both ends of its base. */
function plot(title, most, [first, last], marks) {
  const base = HEIGHT - BOTTOM;
  const levels = [0, 0.5, 1].flatMap((share) => {
    const y = base - share * (base - 8);
    const line = element("line", { x1: LEFT, x2: WIDTH, y1: y, y2: y, stroke: "#8884" });
    return [line, element("text", { x: LEFT - 6, y: y + 4, "text-anchor": "end" }, compact(most * share))];
  });
  const ends = [element("text", { x: LEFT, y: HEIGHT - 3 }, first), element("text", { x: WIDTH, y: HEIGHT - 3, "text-anchor": "end" }, last)];
  const drawn = marks((share) => LEFT + share * (WIDTH - LEFT), (value) => base - (value / most) * (base - 8));
  const svg = element("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title }, levels, ends, drawn);
  return element("section", {}, element("h3", {}, title), svg);
}

function overTime(title, { views, history }, value) {
  const lines = views.map(({ name }) => {
    const samples = history.map((sample) => ({ at: sample.at, ...sample.views.find((view) => view.name === name) }));
    return samples.filter((sample) => sample.counts).map((sample, at, all) => [sample.at, value(sample, all[Math.max(at - 2, 0)])]);
  });
  const [start, end] = [history[0]?.at ?? 0, history.at(-1)?.at ?? 0];
  const most = Math.max(2, ...lines.flat().map((point) => point[1]));
  return plot(title, most, history.length ? [clock(start), clock(end)] : ["", ""], (x, y) =>
    lines.map((line, at) => {
      const points = line.map(([time, height]) => `${x((time - start) / (end - start || 1))},${y(height)}`).join(" ");
      return element("polyline", { points, fill: "none", stroke: colour(at), "stroke-width": 1.8 });
    }),
  );
}

/** Each partition's bar is that of the view that is furthest behind on it. */
function byPartition(views) {
  const worst = new Map();
  views.forEach((view, at) =>
    view.cursors.forEach(({ topic, partition, lag }) => {
      const name = `${topic} ${partition}`;
      if (lag > (worst.get(name)?.lag ?? -1)) worst.set(name, { name, lag, at, view: view.name });
    }),
  );
  const bars = [...worst.values()];
  const most = Math.max(2, ...bars.map((bar) => bar.lag));
  return plot("Lag by partition", most, [bars[0]?.name ?? "", bars.at(-1)?.name ?? ""], (x, y) =>
    bars.map(({ name, lag, at, view }, place) => {
      const shape = { x: x(place / bars.length), y: y(lag), width: (0.8 * (WIDTH - LEFT)) / bars.length, height: y(0) - y(lag) };
      return element("rect", { ...shape, fill: colour(at) }, element("title", {}, `${name}: ${view} is ${whole(lag)} behind`));
    }),
  );
}

const row = (cells, tag = "td") => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
const place = ({ topic, partition, offset }) => (topic == null ? "" : `${topic} ${partition} at ${offset ?? "?"}`);

function notices(title, list, unnamed) {
  const rows = list.slice(-10).reverse().map((each) => row([clock(each.at), each.view ?? unnamed, place(each), each.reason]));
  return [element("h3", {}, title), rows.length ? element("table", { class: "notices" }, rows) : element("p", { class: "dim" }, "None.")];
}

function stream(status) {
  const rows = status.views.flatMap(({ name, state, trouble, lag, lag_unknown, lag_seconds, counts, cursors }, at) => {
    const label = [element("span", { style: `color: ${colour(at)}` }, "● "), name];
    const behind = lag_unknown ? ["unknown", "unknown"] : [lag, lag_seconds ?? 0].map(whole);
    const numbers = [counts.rows_in, counts.rows_out, counts.rows_rejected + counts.messages_rejected];
    const own = row([label, element("b", { class: state }, state.replace("_", " ")), ...behind, ...numbers.map(whole)]);
    const reasons = [trouble && `${place(trouble)}: ${trouble.reason}`, cursors.find((cursor) => cursor.retention)?.retention];
    return [own, ...reasons.filter(Boolean).map((text) => element("tr", {}, element("td", { colspan: 7, class: `reason ${state}` }, text)))];
  });
  const rate = (sample, before) => (sample.counts.rows_out - before.counts.rows_out) / (sample.at - before.at || 1);
  const facts = `group ${status.group} · ${status.views[0]?.cursors.length ?? 0} partitions here · ${whole(status.commits)} commits`;
  return [
    element("h2", {}, status.name),
    element("p", { class: "dim" }, facts),
    element("table", {}, row(["View", "State", "Lag", "Lag, seconds", "Rows in", "Rows out", "Rejected"], "th"), rows),
    element("div", { class: "plots" }, overTime("Rows stored a second", status, rate), overTime("Lag", status, (sample) => sample.lag), byPartition(status.views)),
    ...notices("Recent errors", status.errors, "Kafka"),
    ...notices("Recent dead letters", status.dead_letters, "decoder"),
  ];
}

async function refresh() {
  const summary = document.getElementById("summary");
  try {
    const host = await (await fetch("status")).json();
    const ready = element("b", { class: host.not_ready.length ? "problem" : "ready" }, host.not_ready.length ? "not ready" : "ready");
    summary.replaceChildren(ready, ` · ${host.version} · ${host.workers} workers · ${whole(host.resident_bytes / 2 ** 20)} MiB`);
    const reasons = host.not_ready.map((reason) => element("p", { class: "problem" }, reason));
    document.getElementById("main").replaceChildren(...reasons, ...host.streams.flatMap(stream));
  } catch (error) {
    summary.replaceChildren(element("b", { class: "problem" }, `no answer from the host (${error.message})`));
  }
  setTimeout(refresh, 2000);
}

refresh();
