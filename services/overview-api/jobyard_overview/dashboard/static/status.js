// Asks Jobyard again and again who is signed in, and whether a service is down.

const EVERY_MS = 2000;
const listeners = [];
let leaving = false;

// The listener gets `{ name, role, grant, outage }`. While PostgreSQL is down, `name` is undefined.
export function onStatus(listener) {
  listeners.push(listener);
}

export async function checkStatus() {
  const response = await fetch("/status").catch(() => null);
  const answer = await response?.json().catch(() => null);
  // A listener that loads another page would cancel the reader's own navigation.
  if (!answer || leaving) return;
  for (const listener of listeners) listener(response.ok ? answer : { outage: answer.detail });
}

async function keepChecking() {
  if (!document.hidden) await checkStatus();
  // By now a navigation has either ended this page, or been given up.
  leaving = false;
  setTimeout(keepChecking, EVERY_MS);
}

setTimeout(keepChecking, EVERY_MS);
document.addEventListener("visibilitychange", () => document.hidden || checkStatus());
addEventListener("beforeunload", () => void (leaving = true));
// A page that the browser brings back from its memory is as old as the reader's last visit.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
