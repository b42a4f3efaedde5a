// Turns a form into a request's body, and shows a refusal at the field that it names.

import { Raw } from "./api.js";
import { asSentence } from "./toasts.js";

const parts = (text, separator) => text.split(separator).map((part) => part.trim()).filter(Boolean);

const readers = {
  text: (text) => text,
  flag: (text) => text === "on",
  number: (text) => (/^-?(0|[1-9]\d*)(\.\d+)?$/.test(text) ? new Raw(text) : text),
  list: (text) => parts(text, ","),
  lines: (text) => parts(text, "\n"),
  time: (text) => new Date(text).toISOString(),
  json(text, name) {
    try {
      JSON.parse(text);
    } catch (error) {
      throw new Error(`${name}: this is not JSON (${error.message})`);
    }
    return new Raw(text);
  },
};

function hasChanged(field) {
  if (field.options) return field.selectedIndex !== Math.max([...field.options].findIndex((each) => each.defaultSelected), 0);
  // A one-line field drops the line breaks of the value that it was given.
  return field.value !== (field.type === "textarea" ? field.defaultValue : field.defaultValue.replace(/[\r\n]/g, ""));
}

// With `changesOnly`, what the reader has not touched is left out, and an emptied field is null.
export function bodyOf(form, changesOnly = false) {
  const fields = [...form.elements].filter((field) => field.name);
  const outer = (field) => field.name.split(".")[0];
  const changed = new Set(changesOnly ? fields.filter(hasChanged).map(outer) : []);
  const body = {};
  for (const field of fields.filter((each) => !changesOnly || changed.has(outer(each)))) {
    const [name, inner] = field.name.split(".");
    const text = field.type === "checkbox" && !field.checked ? "" : field.value.trim();
    if (text === "") {
      if (changesOnly || "clears" in field.dataset) body[name] ??= null;
      continue;
    }
    const value = readers[field.dataset.as ?? "text"](text, name);
    if (inner) body[name] = { ...body[name], [inner]: value };
    else body[name] = Array.isArray(body[name]) ? [...body[name], ...value] : value;
  }
  return body;
}

export function clearErrors(form) {
  form.querySelector(".field-error")?.remove();
  form.querySelector(".form-error").hidden = true;
  for (const field of form.querySelectorAll("[aria-invalid]")) {
    field.removeAttribute("aria-invalid");
    field.removeAttribute("aria-describedby");
  }
}

// The API starts such a message with the field's name.
export function showError(form, message) {
  const [, path, cause] = message.replace(/^the arguments of [\w-]+:/, "args:").match(/^([\w.]+)(?:\[\d+\])?: (.*)$/s) ?? [];
  const named = (name) => [...form.elements].findLast((field) => name && field.name === name);
  const field = named(path) ?? named(path?.split(".")[0]);
  const text = field ? cause : message;
  const note = field ? document.createElement("p") : form.querySelector(".form-error");
  Object.assign(note, { textContent: asSentence(text), hidden: false });
  if (!field) return;
  Object.assign(note, { id: "field-error", className: "field-error", role: "alert" });
  field.after(note);
  field.setAttribute("aria-invalid", "true");
  field.setAttribute("aria-describedby", note.id);
  field.focus({ preventScroll: true });
  note.scrollIntoView({ block: "center" });
}

// Runs the work once, however often the form is sent meanwhile. Returns whether it went well.
export async function submitting(form, work) {
  const button = form.querySelector("footer .primary");
  if (button.ariaBusy) return false;
  button.ariaBusy = "true";
  clearErrors(form);
  try {
    await work();
    return true;
  } catch (error) {
    showError(form, error.message);
    return false;
  } finally {
    button.ariaBusy = null;
  }
}
