// Shows the figures of the period under the pointer.

import { clock, span } from "./times.js";

const tip = document.getElementById("tip");

function showTip({ target, clientX }) {
  const plot = target.closest?.(".plot");
  tip.hidden = !plot;
  if (!plot) return;
  const { periods, period_seconds: seconds } = JSON.parse(plot.closest("[data-activity]").dataset.activity);
  const box = plot.getBoundingClientRect();
  const period = periods[Math.floor(((clientX - box.left) / box.width) * periods.length)] ?? periods.at(-1);
  const start = Date.parse(period.start);
  tip.textContent = [
    `${clock(start)} to ${clock(start + seconds * 1000)}`,
    ...["completed", "failed", "canceled"].map((state) => `${period[state].toLocaleString("en")} ${state}`),
    ...(period.average_queue_seconds === null ? [] : [`Average wait ${span(period.average_queue_seconds)}`]),
  ].join("\n");
  const fitsRight = clientX + tip.offsetWidth + 30 < innerWidth;
  tip.style.left = `${fitsRight ? clientX + 14 : clientX - tip.offsetWidth - 14}px`;
  tip.style.top = `${box.top}px`;
}

for (const name of ["pointermove", "pointerdown", "scroll"]) document.addEventListener(name, showTip);
