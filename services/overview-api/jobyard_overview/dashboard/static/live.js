// Keeps the page up to date from its own address, read as server-sent events, and shows when it cannot.

import { hasOutage, showTrouble } from "./bar.js";
import { keepLoadedRows, watchForMore } from "./more.js";
import { morph } from "./morph.js";
import { fetchContent, parse } from "./pages.js";
import { checkStatus, onStatus } from "./status.js";
import { asSentence } from "./toasts.js";

const SILENCE_MS = 15000;
const RETRY_MS = 2000;
const LABELS = { connecting: "Connecting", live: "Live", paused: "Paused", held: "Held while you select", down: "Offline", outage: "Outage" };

const content = document.getElementById("content");
const sign = document.getElementById("live");
const LOST = sign ? "The live connection is down, so this page may be out of date. Trying again…" : "This page may be out of date. Reload it.";
let source, timer;
let pendingHtml = null; // The latest update, until it can be shown without disturbing the reader.
let trouble = null; // Why the page may be out of date.
let paused = false;
let pressing = false;
let heard = false;
let generation = 0; // Rises with each disconnect, so that a refresh can tell that it was overtaken.
let gapSeconds = 1;

export function startUpdates() {
  onStatus(({ outage }) => {
    showTrouble("outage", outage && `${asSentence(outage)}.`);
    showState();
  });
  if (!sign) return;
  sign.addEventListener("click", () => {
    paused = !paused;
    if (paused) disconnect();
    else refresh();
    showState();
  });
  // A browser allows six connections to a host, and nobody reads a hidden tab.
  document.addEventListener("visibilitychange", () => {
    disconnect();
    if (document.hidden || paused) return;
    if (isSelecting()) connect();
    else refresh();
  });
  for (const name of ["pointerdown", "pointerup", "pointercancel", "contextmenu", "selectionchange", "change"]) {
    document.addEventListener(name, () => {
      if (name.startsWith("pointer") || name === "contextmenu") pressing = name === "pointerdown";
      // After the click that may follow, which must meet what the reader saw.
      setTimeout(showPending);
    });
  }
  connect();
}

// Shows the page as it is now. The stream starts again, so nothing older can follow.
export async function refresh() {
  disconnect();
  const mine = generation;
  try {
    const fresh = await fetchContent(location.href);
    if (mine !== generation) return;
    if (sign) show(fresh);
    else content.replaceChildren(...fresh.childNodes);
    trouble = null;
    connect();
  } catch (error) {
    if (mine === generation) lose(error instanceof TypeError || !error.message ? LOST : outOfDate(error.message));
  }
  showState();
}

function connect() {
  if (!sign || paused || document.hidden) return;
  source = new EventSource(location.pathname + location.search);
  const expectMore = () => {
    clearTimeout(timer);
    timer = setTimeout(() => lose(LOST), SILENCE_MS);
  };
  const on = (name, handle) =>
    source.addEventListener(name, ({ data }) => {
      heard = true;
      expectMore();
      handle(JSON.parse(data));
      showPending();
    });
  on("heartbeat", () => {});
  on("pace", (seconds) => (gapSeconds = Number(seconds)));
  on("content", (html) => {
    pendingHtml = html;
    trouble = null;
  });
  on("stale", (cause) => (trouble = outOfDate(cause)));
  on("signed-out", checkStatus);
  source.addEventListener("error", () => lose(LOST));
  expectMore();
}

function disconnect() {
  source?.close();
  clearTimeout(timer);
  pendingHtml = null;
  heard = false;
  generation += 1;
}

function lose(message) {
  disconnect();
  trouble = message;
  // A form is not read again unasked, since the reader may be typing in it.
  if (sign) timer = setTimeout(refresh, RETRY_MS * (1 + Math.random()));
  showState();
}

const outOfDate = (cause) => `This page is out of date. ${asSentence(cause)}`;

function isSelecting() {
  const selection = getSelection();
  return (!selection.isCollapsed && content.contains(selection.anchorNode)) || content.querySelector("[data-pick]:checked");
}

function showPending() {
  if (pendingHtml && !pressing && !isSelecting()) {
    show(parse(pendingHtml));
    pendingHtml = null;
  }
  showState();
}

function show(fresh) {
  const focused = document.activeElement;
  keepLoadedRows(fresh);
  morph(content, fresh);
  // A row that has moved loses the focus.
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  watchForMore();
}

function currentState() {
  if (paused) return "paused";
  if (trouble) return "down";
  if (hasOutage()) return "outage";
  if (isSelecting()) return "held";
  return heard ? "live" : "connecting";
}

function showState() {
  showTrouble("updates", trouble);
  if (!sign) return;
  const state = currentState();
  const label = state === "live" && gapSeconds >= 10 ? `Live, every ${gapSeconds} s` : LABELS[state];
  sign.dataset.state = state;
  if (sign.textContent !== label) sign.textContent = label;
}
