// Works out from /status how well a view or a stream is doing. Nothing here touches the page.

/**
 * Worst first. `tone` is the CSS class that gives a state its colour. "not_ready" and "retention_risk"
 * are the page's own: the host reports them beside a view's state.
 */
const STATES = [
  { name: "held", tone: "bad" },
  { name: "waiting", tone: "warn" },
  { name: "not_ready", tone: "warn" },
  { name: "retention_risk", tone: "warn" },
  { name: "unknown", tone: "warn" },
  { name: "paused", tone: "warn" },
  { name: "catching_up", tone: "warn" },
  { name: "removed", tone: "dim" },
  { name: "running", tone: "good" },
];

/** A rate is taken over this many intervals, which smooths it. A closed stream has samples for no more. */
export const INTERVALS_IN_RATE = 2;

/** The lower, the worse. */
export function stateRank(stateName) {
  return STATES.findIndex((state) => state.name === stateName);
}

export function stateTone(stateName) {
  return STATES[stateRank(stateName)]?.tone ?? "warn";
}

export function stateLabel(stateName) {
  return stateName.replace("_", " ");
}

/** Why retention may remove messages that the view has not stored, if it may. */
export function retentionRisk(view) {
  return view.cursors.find((cursor) => cursor.retention)?.retention;
}

/** The age in seconds of the oldest message that the view has not stored, or null if it is not known. */
export function secondsBehind(view) {
  if (view.lag_unknown) {
    return null;
  }
  if (view.lag === 0) {
    return 0;
  }
  return view.lag_seconds ?? null;
}

export function rejectedCount(view) {
  return view.counts.rows_rejected + view.counts.messages_rejected;
}

/** One view's part of each sample in a stream's history, with the sample's time. */
export function viewSamples(history, viewName) {
  const samples = [];
  for (const streamSample of history) {
    const viewSample = streamSample.views.find((view) => view.name === viewName);
    if (viewSample) {
      samples.push({ time: streamSample.at, ...viewSample });
    }
  }
  return samples;
}

/** Between two of `viewSamples`. It is never negative, even if the view's counts have started anew. */
export function rowsPerSecond(sample, earlier) {
  const seconds = sample.time - earlier.time || 1;
  const rows = sample.counts.rows_out - earlier.counts.rows_out;
  return Math.max(rows, 0) / seconds;
}

/** How the host begins each of its `not_ready` reasons that concerns this stream. */
export function notReadyPrefix(stream) {
  return `stream ${JSON.stringify(stream.name)}: `;
}

/** The host's reasons for not being ready that concern this stream, without their prefix. */
export function notReadyReasons(stream, host) {
  const prefix = notReadyPrefix(stream);
  const reasons = host.not_ready.filter((reason) => reason.startsWith(prefix));
  return reasons.map((reason) => reason.slice(prefix.length));
}

/** The worst state that holds for a stream or for any of its views, and the reason, which may be empty. */
function worstCondition(stream, host) {
  const conditions = [{ state: "running", reason: "" }];
  if (stream.trouble) {
    conditions.push({ state: "waiting", reason: stream.trouble.reason });
  }
  for (const reason of notReadyReasons(stream, host)) {
    conditions.push({ state: "not_ready", reason });
  }
  for (const view of stream.views) {
    // The view's name comes last, since a long one would leave no room on the line for the reason.
    const withName = (reason) => (reason ? `${reason} (view ${view.name})` : "");
    conditions.push({ state: view.state, reason: withName(view.trouble?.reason) });
    const risk = retentionRisk(view);
    if (risk) {
      conditions.push({ state: "retention_risk", reason: withName(risk) });
    }
  }
  conditions.sort((left, right) => stateRank(left.state) - stateRank(right.state));
  return conditions[0];
}

/** Such as "1 held, 2 running". */
function describeViews(views) {
  const states = [...new Set(views.map((view) => view.state))];
  states.sort((left, right) => stateRank(left) - stateRank(right));
  const parts = states.map((state) => {
    const count = views.filter((view) => view.state === state).length;
    return `${count} ${stateLabel(state)}`;
  });
  return parts.join(", ");
}

function streamRowsPerSecond({ views, history }) {
  const recentHistory = history.slice(-(INTERVALS_IN_RATE + 1));
  let total = 0;
  for (const view of views) {
    const samples = viewSamples(recentHistory, view.name);
    if (samples.length > 0) {
      total += rowsPerSecond(samples.at(-1), samples[0]);
    }
  }
  return total;
}

/** What a stream's line says. */
export function summarizeStream(stream, host) {
  const { views } = stream;
  const { state, reason } = worstCondition(stream, host);
  const ages = views.map(secondsBehind);
  return {
    state,
    reason,
    views: describeViews(views),
    // The views read the same messages, so a sum of their lags or rejects would count one several times.
    lag: Math.max(0, ...views.map((view) => view.lag)),
    rejected: Math.max(0, ...views.map(rejectedCount)),
    isLagUnknown: views.some((view) => view.lag_unknown),
    secondsBehind: ages.includes(null) ? null : Math.max(0, ...ages),
    rowsPerSecond: streamRowsPerSecond(stream),
  };
}
