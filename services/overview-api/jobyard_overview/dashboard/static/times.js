// Writes times in the reader's zone. "Now" is the server's, since the reader's clock may be off.

const skew = Date.parse(document.body.dataset.now) - Date.now();
const format = (options) => new Intl.DateTimeFormat(undefined, options).format;
const minutes = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const seconds = { ...minutes, second: "2-digit" };
const day = { month: "short", day: "numeric" };
const today = format(seconds);
const thisYear = format({ ...day, ...seconds });
const anyYear = format({ year: "numeric", ...day, ...seconds });
const full = format({ dateStyle: "full", timeStyle: "long" });

export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone.replaceAll("_", " ");
export const clock = format(minutes);
export const dayAndClock = format({ ...day, ...minutes });

export function short(time) {
  const now = new Date(Date.now() + skew);
  if (time.toDateString() === now.toDateString()) return today(time);
  return (time.getFullYear() === now.getFullYear() ? thisYear : anyYear)(time);
}

export function span(length) {
  if (length < 1) return `${Math.round(length * 1000)} ms`;
  const units = [[172800, 86400, "days"], [7200, 3600, "h"], [100, 60, "min"], [0, 1, "s"]];
  const [, size, unit] = units.find(([from]) => length >= from);
  return `${Math.round(length / size)} ${unit}`;
}

const until = (time) => (time - Date.now() - skew) / 1000;
const styles = {
  short,
  clock,
  day: format(day),
  relative: (time) => (until(time) > -5 ? "just now" : `${span(-until(time))} ago`),
  expected: (time) => (until(time) < 2 ? "any moment" : `in ${span(until(time))}`),
};

export function localise(root) {
  for (const element of root.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    // A user's text may hold something that only looks like a time.
    if (Number.isNaN(time.getTime())) continue;
    const text = styles[element.dataset.style](time);
    if (element.textContent !== text) element.textContent = text;
    element.title ||= full(time);
  }
}

setInterval(() => document.hidden || localise(document), 1000);
