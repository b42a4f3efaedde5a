// The one dialog. It lies outside the live part of the page, so no update disturbs it.

import { bodyOf, clearErrors, submitting } from "./forms.js";

const dialog = document.getElementById("dialog");
const form = dialog.querySelector("form");
const [back, submit] = form.querySelectorAll("footer button");
const fields = form.querySelector(".fields");

back.addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => dialog.open || fields.replaceChildren());

// `carryOut` gets the fields' values. If it throws, the dialog stays and says why. Without it, the dialog only tells.
export function ask(how, carryOut) {
  form.querySelector("h2").textContent = how.question;
  form.querySelector(".advice").textContent = how.advice ?? "";
  fields.replaceChildren(...(how.fields ? [document.getElementById(`fields-${how.fields}`).content.cloneNode(true)] : []));
  for (const [name, value] of Object.entries(how.values ?? {})) form.elements.namedItem(name).value = value ?? "";
  submit.textContent = how.confirm ?? how.label;
  submit.classList.toggle("danger", Boolean(how.danger));
  back.hidden = !carryOut;
  clearErrors(form);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const asked = form.onsubmit;
    const isDone = await submitting(form, () => carryOut?.(bodyOf(form)));
    if (isDone && form.onsubmit === asked) dialog.close();
  };
  dialog.close();
  dialog.showModal();
}
