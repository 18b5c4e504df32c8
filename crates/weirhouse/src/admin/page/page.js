// Asks the host for /status again and again, and has the page drawn from each answer.

import { drawHeader, drawNoAnswer } from "./header.js";
import { Overview } from "./overview.js";

const REFRESH_MILLISECONDS = 2000;
// A frozen host keeps its connections open, so only a timeout shows that it is gone.
const TIMEOUT_MILLISECONDS = 10000;

// A stream that has just been opened needs its history, so that is fetched at once.
const overview = new Overview({ onOpen: refresh });
let refreshTimer = null;
let requestsSent = 0;
let lastAnswerAt = null;

/** Only the named streams come with their whole history, which is most of a stream's size. */
async function fetchStatus(streamNames) {
  const history = streamNames.map(encodeURIComponent).join(",");
  const response = await fetch(`status?history=${history}`, { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
  if (!response.ok) {
    throw new Error(`HTTP ${response.status}`);
  }
  return response.json();
}

/** A call overtakes any earlier one that still waits for its answer, so there is only ever one timer. */
async function refresh() {
  clearTimeout(refreshTimer);
  requestsSent += 1;
  const requestNumber = requestsSent;
  const isOvertaken = () => requestNumber !== requestsSent;

  try {
    const host = await fetchStatus(overview.openNames());
    if (isOvertaken()) {
      return;
    }
    lastAnswerAt = host.now;
    drawHeader(host);
    overview.draw(host);
  } catch (error) {
    if (isOvertaken()) {
      return;
    }
    drawNoAnswer(error, lastAnswerAt);
  }
  refreshTimer = setTimeout(refresh, REFRESH_MILLISECONDS);
}

refresh();
