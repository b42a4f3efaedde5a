// Keeps the page up to date from its own address, read as server-sent events, and shows when it cannot.

import { keepLoadedRows, watchForMore } from "./more.js";
import { morph } from "./morph.js";
import { fetchContent, parse, signInAgain } from "./pages.js";
import { asSentence } from "./toasts.js";

const SILENCE_MS = 15000;
const RETRY_MS = 2000;
const LABELS = { connecting: "Connecting", live: "Live", paused: "Paused", held: "Held while you select", down: "Offline" };
const LOST = "The live connection is down, so this page may be out of date. Trying again…";

const content = document.getElementById("content");
const sign = document.getElementById("live");
const banner = document.getElementById("connection");
let source, timer, waiting, trouble;
let paused = false;
let pressing = false;
let heard = false;
let turn = 0;
let gap = 1;

export function startUpdates() {
  if (!sign) return;
  sign.addEventListener("click", () => {
    paused = !paused;
    paused ? disconnect() : refresh();
    showState();
  });
  // A browser allows six connections to a host, and nobody reads a hidden tab.
  document.addEventListener("visibilitychange", () => {
    disconnect();
    if (!document.hidden && !paused) isSelecting() ? connect() : refresh();
  });
  for (const name of ["pointerdown", "pointerup", "pointercancel", "contextmenu", "selectionchange", "change"]) {
    document.addEventListener(name, () => {
      if (name.startsWith("pointer") || name === "contextmenu") pressing = name === "pointerdown";
      // After the click that may follow, which must meet what the reader saw.
      setTimeout(showWaiting);
    });
  }
  connect();
}

// Shows the page as it is now. The stream starts again, so nothing older can follow.
export async function refresh() {
  disconnect();
  const mine = turn;
  try {
    const fresh = await fetchContent(location.href);
    if (mine !== turn) return;
    if (sign) show(fresh);
    else content.replaceChildren(...fresh.childNodes);
    trouble = null;
    connect();
  } catch (error) {
    if (mine === turn) lose(error instanceof TypeError || !error.message ? LOST : outOfDate(error.message));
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
      showWaiting();
    });
  on("heartbeat", () => {});
  on("pace", (seconds) => (gap = Number(seconds)));
  on("content", (html) => ([waiting, trouble] = [html, null]));
  on("stale", (cause) => (trouble = outOfDate(cause)));
  on("signed-out", signInAgain);
  source.addEventListener("error", () => lose(LOST));
  expectMore();
}

function disconnect() {
  source?.close();
  clearTimeout(timer);
  [waiting, heard] = [null, false];
  turn += 1;
}

function lose(message) {
  disconnect();
  trouble = message;
  timer = setTimeout(refresh, RETRY_MS * (1 + Math.random()));
  showState();
}

const outOfDate = (cause) => `This page is out of date. ${asSentence(cause)}`;

function isSelecting() {
  const selection = getSelection();
  return (!selection.isCollapsed && content.contains(selection.anchorNode)) || content.querySelector("[data-pick]:checked");
}

function showWaiting() {
  if (waiting && !pressing && !isSelecting()) {
    show(parse(waiting));
    waiting = null;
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

function showState() {
  banner.hidden = !trouble;
  if (banner.textContent !== (trouble ?? "")) banner.textContent = trouble;
  if (!sign) return;
  const state = paused ? "paused" : trouble ? "down" : isSelecting() ? "held" : heard ? "live" : "connecting";
  const label = state === "live" && gap >= 10 ? `Live, every ${gap} s` : LABELS[state];
  if (sign.textContent !== label) [sign.dataset.state, sign.textContent] = [state, label];
}
