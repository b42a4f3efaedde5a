// While someone types a cron expression or a zone, shows when it would run.

import { call } from "./api.js";
import { short } from "./times.js";

let timer;

async function preview(form) {
  const typed = (name) => form.elements[name].value.trim() || form.elements[name].dataset.default || "";
  const query = () => String(new URLSearchParams({ cron: typed("cron"), timezone: typed("timezone"), count: 3 }));
  const asked = query();
  const text = !typed("cron")
    ? ""
    : await call({ method: "GET", url: `/api/v1/schedules/preview?${asked}` }).then(
        ({ schedule, times }) => [`${schedule}. Next, in your zone:`, ...times.map((time) => short(new Date(time)))].join("\n"),
        (error) => error.message,
      );
  if (asked === query()) form.querySelector("#preview").textContent = text;
}

document.addEventListener("input", ({ target }) => {
  if (!["cron", "timezone"].includes(target.name)) return;
  clearTimeout(timer);
  timer = setTimeout(preview, 500, target.form);
});
