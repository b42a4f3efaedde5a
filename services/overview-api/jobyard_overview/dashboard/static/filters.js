// Filters go into the address, so that a view can be bookmarked and shared. Times are typed in the reader's zone.

const form = document.querySelector("[data-filters]");

for (const field of document.querySelectorAll('[data-time]:not([data-time=""])')) {
  const time = new Date(field.dataset.time);
  field.value = new Date(time - time.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
}

form?.addEventListener("submit", (event) => {
  event.preventDefault();
  const query = new URLSearchParams();
  for (const [name, value] of new FormData(form)) {
    const isTime = form.elements.namedItem(name).type === "datetime-local";
    if (value) query.append(name, isTime ? new Date(value).toISOString() : value);
  }
  sessionStorage.setItem("focus", document.activeElement.name ?? "");
  location.assign(location.pathname + (query.size ? `?${query}` : ""));
});

form?.addEventListener("change", ({ target }) => {
  if (target.matches("select, [type=checkbox]") && !target.closest("details")) form.requestSubmit();
});

// Someone at the keyboard goes on where they were.
form?.elements.namedItem(sessionStorage.getItem("focus"))?.focus?.();
sessionStorage.removeItem("focus");
