// The top of the page, which says whether anything on this host needs attention.

import { element, updateChildren } from "./dom.js";
import { formatCount, formatTime, formatWhole } from "./format.js";
import { notReadyPrefix, retentionRisk } from "./health.js";

// More would push the streams off the screen.
const NOT_READY_REASONS_SHOWN = 3;

/** Everything that keeps the header from being green. Those with the worst tone come first. */
function findProblems(host) {
  const views = host.streams.flatMap((stream) => stream.views);
  const heldCount = views.filter((view) => view.state === "held").length;
  const waitingCount = views.filter((view) => view.state === "waiting").length;
  const atRiskCount = views.filter(retentionRisk).length;

  const problems = [];
  if (heldCount > 0) {
    problems.push({ tone: "bad", text: `${formatCount(heldCount, "view")} held` });
  }
  if (host.reload_refused) {
    problems.push({ tone: "bad", text: "reload refused" });
  }
  if (host.not_ready.length > 0) {
    problems.push({ tone: "bad", text: "not ready" });
  }
  if (waitingCount > 0) {
    problems.push({ tone: "warn", text: `${formatCount(waitingCount, "view")} waiting` });
  }
  if (atRiskCount > 0) {
    problems.push({ tone: "warn", text: `${formatCount(atRiskCount, "view")} at retention risk` });
  }
  if (host.reload_waiting) {
    problems.push({ tone: "warn", text: "reload waiting" });
  }
  return problems;
}

/** The reasons that concern the whole host. One that concerns a stream is shown with that stream. */
function hostReasons(host) {
  const paragraph = (tone, text) => element("p", { class: `reason ${tone}` }, text);
  const paragraphs = [];
  if (host.reload_refused) {
    const { at, reason } = host.reload_refused;
    paragraphs.push(paragraph("bad", `The reload at ${formatTime(at)} was refused: ${reason}`));
  }
  if (host.reload_waiting) {
    paragraphs.push(paragraph("warn", `A reload is waiting: ${host.reload_waiting.reason}`));
  }

  const prefixes = host.streams.map(notReadyPrefix);
  const concernsStream = (reason) => prefixes.some((prefix) => reason.startsWith(prefix));
  const otherReasons = host.not_ready.filter((reason) => !concernsStream(reason));
  for (const reason of otherReasons.slice(0, NOT_READY_REASONS_SHOWN)) {
    paragraphs.push(paragraph("bad", reason));
  }
  return paragraphs;
}

function drawSummary(tone, verdict, facts) {
  updateChildren(document.getElementById("summary"), [
    element("b", { id: "verdict", class: tone }, verdict),
    element("span", { class: "dim" }, ` · ${facts.join(" · ")}`),
  ]);
}

export function drawHeader(host) {
  const facts = [
    formatCount(host.streams.length, "stream"),
    host.version,
    formatCount(host.workers, "worker"),
    `${formatWhole(host.resident_bytes / 2 ** 20)} MiB`,
  ];
  const problems = findProblems(host);
  if (problems.length === 0) {
    drawSummary("good", "ready", facts);
  } else {
    const verdict = problems.map((problem) => problem.text).join(", ");
    drawSummary(problems[0].tone, verdict, facts);
  }
  updateChildren(document.getElementById("host-reasons"), hostReasons(host));
  document.querySelector("main").classList.remove("stale");
}

/** Also greys out the rest of the page. `lastAnswerAt` is null if the host has never answered. */
export function drawNoAnswer(error, lastAnswerAt) {
  const facts = [error.message];
  if (lastAnswerAt !== null) {
    facts.push(`what is shown is from ${formatTime(lastAnswerAt)}`);
  }
  drawSummary("bad", "no answer from the host", facts);
  document.querySelector("main").classList.add("stale");
}
