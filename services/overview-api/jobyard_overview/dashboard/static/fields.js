// A form's fields: what the reader has changed in them, and the request's body that they make.

// JSON that is sent as it was typed. As a JavaScript number, a large integer would lose digits.
export class Raw {
  constructor(text) {
    this.text = text;
  }
}

// An error that is shown beside the field of that name.
export const errorAt = (field, cause) => Object.assign(new Error(`${field}: ${cause}`), { field });

const parts = (text, separator) => text.split(separator).map((part) => part.trim()).filter(Boolean);

const readers = {
  text: (text) => text,
  flag: (text) => text === "on",
  number: (text) => (/^-?(0|[1-9]\d*)(\.\d+)?$/.test(text) ? new Raw(text) : text),
  list: (text) => parts(text, ","),
  lines: (text) => parts(text, "\n"),
  time: (text) => new Date(text).toJSON() ?? text,
  json(text, name) {
    try {
      JSON.parse(text);
    } catch (error) {
      throw errorAt(name, `this is not JSON (${error.message})`);
    }
    return new Raw(text);
  },
};

export const fieldsOf = (form) => [...form.elements].filter((field) => field.name);

// What the field held when it was shown.
export function initialValue(field) {
  if (field.options) return ([...field.options].find((each) => each.defaultSelected) ?? field.options[0])?.value ?? "";
  // A one-line field drops the line breaks of the value that it was given.
  return field.type === "textarea" ? field.defaultValue.replace(/\r\n?/g, "\n") : field.defaultValue.replace(/[\r\n]/g, "");
}

export const hasChanged = (field) => (field.type === "checkbox" ? field.checked !== field.defaultChecked : field.value !== initialValue(field));

export const hasChanges = (form) => fieldsOf(form).some(hasChanged);

// Fields are sent together if they are parts of one object, or if one takes the place of the other.
const groupOf = (field) => field.dataset.group ?? field.name.split(".")[0];

// With `changesOnly`, what the reader has not touched is left out, and an emptied field is null.
export function bodyOf(form, changesOnly) {
  const changed = new Set(fieldsOf(form).filter(hasChanged).map(groupOf));
  const body = {};
  for (const field of fieldsOf(form).filter((each) => !changesOnly || changed.has(groupOf(each)))) {
    const [name, inner] = field.name.split(".");
    const text = field.type === "checkbox" && !field.checked ? "" : field.value.trim();
    if (text === "") {
      if (field.required) throw errorAt(field.name, "this is required");
      if (changesOnly) body[name] ??= null;
      continue;
    }
    const value = readers[field.dataset.as ?? "text"](text, name);
    if (inner) body[name] = { ...body[name], [inner]: value };
    else body[name] = Array.isArray(body[name]) ? [...body[name], ...value] : value;
  }
  return body;
}
