// When someone else has saved first: shows a page's form as it is now, with what the reader typed on top.

import { fieldsOf, hasChanged, initialValue } from "./fields.js";
import { showError } from "./forms.js";
import { refresh } from "./live.js";

const LONGEST_TOLD = 120;

function nowHolds(field) {
  const label = `"${field.labels[0].firstChild.textContent}"`;
  const text = initialValue(field).replace(/\s+/g, " ");
  if (!text) return `${label} is now empty`;
  return `${label} is now ${text.length > LONGEST_TOLD ? `${text.slice(0, LONGEST_TOLD)}…` : text}`;
}

// Returns false if the page cannot be read again.
export async function showConflict(form) {
  await refresh();
  const fresh = document.querySelector("[data-save]");
  if (!fresh || fresh === form) return false;
  const changes = [];
  for (const field of fieldsOf(fresh)) {
    const old = form.elements.namedItem(field.name);
    if (!old) continue;
    if (initialValue(old) !== initialValue(field)) changes.push(nowHolds(field));
    if (hasChanged(old)) field.value = old.value;
  }
  const what = changes.length ? `: ${changes.join("; ")}` : ", though in no field of this form";
  const message = `Someone else has changed this meanwhile${what}. What you typed is kept, and is not saved yet.`;
  showError(fresh, { message, isConflict: true });
  return true;
}
