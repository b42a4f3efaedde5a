// Sends a form once, and shows a refusal at the field that it names.

import { fieldsOf } from "./fields.js";
import { asSentence } from "./toasts.js";

// Longer than the gap between two presses that are meant as one.
const READING_MS = 800;

const submitOf = (form) => form.querySelector("footer .primary");

export function clearErrors(form) {
  form.querySelector(".field-error")?.remove();
  form.querySelector(".form-error").hidden = true;
  for (const field of form.querySelectorAll("[aria-invalid]")) {
    field.removeAttribute("aria-invalid");
    field.removeAttribute("aria-describedby");
  }
}

export function showError(form, error) {
  const named = (name) => fieldsOf(form).findLast((field) => field.name === name);
  const path = error.field?.replace(/\[.*/, "");
  const field = named(path) ?? named(path?.split(".")[0]);
  if (field) return showAtField(field, error.message.slice(error.message.indexOf(": ") + 2));
  const note = form.querySelector(".form-error");
  note.replaceChildren(asSentence(error.message), ...(error.link ? [" ", error.link] : []));
  note.hidden = false;
  if (!error.isConflict) return;
  // The next press means something that the reader has not read yet.
  submitOf(form).disabled = true;
  setTimeout(() => (submitOf(form).disabled = false), READING_MS);
}

function showAtField(field, cause) {
  const note = Object.assign(document.createElement("p"), { id: "field-error", className: "field-error", role: "alert" });
  note.textContent = asSentence(cause);
  field.after(note);
  field.setAttribute("aria-invalid", "true");
  field.setAttribute("aria-describedby", note.id);
  field.focus({ preventScroll: true });
  note.scrollIntoView({ block: "center" });
}

// Runs the work once, however often the form is sent meanwhile. Returns whether it went well.
export async function submitting(form, work) {
  const button = submitOf(form);
  if (button.hasAttribute("aria-busy")) return false;
  button.setAttribute("aria-busy", "true");
  clearErrors(form);
  try {
    await work();
    return true;
  } catch (error) {
    showError(form, error);
    return false;
  } finally {
    button.removeAttribute("aria-busy");
  }
}

// The second click of a double click would meet whatever the first has put under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button, .button")) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}, true);
document.addEventListener("keydown", (event) => event.key === "Enter" && event.repeat && event.target.type !== "textarea" && event.preventDefault());
