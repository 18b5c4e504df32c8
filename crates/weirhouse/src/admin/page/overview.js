// The list of streams: their order, the filter, and links such as #orders.

import { reorderChildren } from "./dom.js";
import { StreamLine } from "./line.js";

export class Overview {
  #list = document.getElementById("streams");
  #filter = document.getElementById("filter");
  /** Each stream's `StreamLine`, by its name. A line lasts as long as its stream, and so stays open. */
  #lines = new Map();
  #onOpen;

  /** `onOpen` is called whenever a stream has been opened. */
  constructor({ onOpen }) {
    this.#onOpen = onOpen;
    this.#filter.addEventListener("input", () => this.#applyFilter());
    window.addEventListener("hashchange", () => this.#openLinkedStream());
  }

  openNames() {
    const names = [...this.#lines.keys()];
    return names.filter((name) => this.#lines.get(name).isOpen);
  }

  draw(host) {
    // A host that is starting has no streams, so this need not be its first answer.
    const wasEmpty = this.#lines.size === 0;
    this.#removeLinesNotIn(host.streams);

    const lines = [];
    for (const stream of host.streams) {
      if (!this.#lines.has(stream.name)) {
        this.#lines.set(stream.name, new StreamLine(this.#onOpen));
      }
      const line = this.#lines.get(stream.name);
      line.update(stream, host);
      lines.push(line);
    }
    // The sort is stable, so equal streams are in the config's order.
    lines.sort(StreamLine.compareWorstFirst);
    const nodes = lines.map((line) => line.node);
    reorderChildren(this.#list, nodes);

    this.#filter.hidden = lines.length <= 1 && this.#filter.value === "";
    this.#applyFilter();
    if (wasEmpty && lines.length === 1) {
      lines[0].open();
    } else if (wasEmpty) {
      this.#openLinkedStream();
    }
  }

  #removeLinesNotIn(streams) {
    const names = new Set(streams.map((stream) => stream.name));
    for (const [name, line] of this.#lines) {
      if (!names.has(name)) {
        line.node.remove();
        this.#lines.delete(name);
      }
    }
  }

  #applyFilter() {
    const text = this.#filter.value.trim();
    const lines = [...this.#lines.values()];
    for (const line of lines) {
      line.node.hidden = !line.matches(text);
    }
    const hasMatch = lines.some((line) => !line.node.hidden);
    document.getElementById("no-match").hidden = hasMatch || text === "";
  }

  #openLinkedStream() {
    const line = this.#lines.get(linkedName());
    if (!line) {
      return;
    }
    if (line.node.hidden) {
      this.#filter.value = "";
      this.#applyFilter();
    }
    line.open();
    line.node.scrollIntoView({ block: "nearest" });
    line.focus();
  }
}

/** What follows the # in the page's address. */
function linkedName() {
  const fragment = window.location.hash.slice(1);
  try {
    return decodeURIComponent(fragment);
  } catch {
    // It was typed with a bare %, which a name may hold.
    return fragment;
  }
}
