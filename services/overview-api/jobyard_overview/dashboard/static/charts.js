// Shows the figures of the period under the pointer.

import { clock, dayAndClock } from "./times.js";

const tip = document.getElementById("tip");

function showTip({ target, clientX }) {
  const plot = target.closest?.(".plot[data-tips]");
  tip.hidden = !plot;
  if (!plot) return;
  const { first, seconds, tips, releases } = JSON.parse(plot.dataset.tips);
  const box = plot.getBoundingClientRect();
  const number = Math.min(Math.max(Math.floor(((clientX - box.left) / box.width) * tips.length), 0), tips.length - 1);
  const start = Date.parse(first) + number * seconds * 1000;
  const end = start + seconds * 1000;
  const began = releases.filter(({ at }) => start <= Date.parse(at) && Date.parse(at) < end);
  tip.textContent = [
    `${(seconds > 3600 ? dayAndClock : clock)(start)} to ${clock(end)}`,
    tips[number] || "No jobs",
    ...began.slice(-5).map(({ app, version, at }) => `${app} ${version} began at ${clock(Date.parse(at))}`),
  ].join("\n");
  const fitsRight = clientX + tip.offsetWidth + 30 < innerWidth;
  tip.style.left = `${fitsRight ? clientX + 14 : clientX - tip.offsetWidth - 14}px`;
  tip.style.top = `${box.top}px`;
}

for (const name of ["pointermove", "pointerdown", "scroll"]) document.addEventListener(name, showTip);
