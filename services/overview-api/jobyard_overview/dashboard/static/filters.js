// Filters go into the address, so that a view can be bookmarked and shared. Times are typed in the reader's zone.

import { hasChanges } from "./fields.js";

const form = document.querySelector("[data-filters]");
const notApplied = Object.assign(document.createElement("p"), { className: "warning", role: "status", hidden: true });
notApplied.textContent = "What you typed is not applied yet. Press Enter.";
form?.append(notApplied);
// Or on Back, the browser would fill the boxes with the filter that the reader went on to.
form?.setAttribute("autocomplete", "off");

// Whether the boxes show another filter than the one in force.
export const hasUnappliedFilters = () => Boolean(form) && hasChanges(form);

for (const field of document.querySelectorAll('[data-time]:not([data-time=""])')) {
  const time = new Date(field.dataset.time);
  field.value = new Date(time - time.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
  field.defaultValue = field.value;
}

form?.addEventListener("submit", (event) => {
  event.preventDefault();
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(form)) {
    const isTime = form.elements.namedItem(name).type === "datetime-local";
    if (value) query.append(name, isTime ? (new Date(value).toJSON() ?? value) : value);
  }
  sessionStorage.setItem("focus", document.activeElement.name ?? "");
  location.assign(location.pathname + (query.size ? `?${query}` : ""));
});

const appliesAtOnce = (field) => field.matches("select, [type=checkbox]") && !field.closest("details");
form?.addEventListener("change", ({ target }) => appliesAtOnce(target) && form.requestSubmit());
form?.addEventListener("input", ({ target }) => (notApplied.hidden = appliesAtOnce(target) || !hasUnappliedFilters()));
// Browsers send a form on Enter only if it has a button, or a single text field.
form?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || !event.target.matches("input, select")) return;
  event.preventDefault();
  form.requestSubmit();
});

// Someone at the keyboard goes on where they were.
form?.elements.namedItem(sessionStorage.getItem("focus"))?.focus?.();
sessionStorage.removeItem("focus");
