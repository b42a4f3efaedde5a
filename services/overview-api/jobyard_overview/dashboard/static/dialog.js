// The one dialog. It lies outside the live part of the page, so no update disturbs it.

import { bodyOf } from "./fields.js";
import { clearErrors, submitting } from "./forms.js";
import { toast } from "./toasts.js";

const dialog = document.getElementById("dialog");
const form = dialog.querySelector("form");
const [back, submit] = form.querySelectorAll("footer button");
const fields = form.querySelector(".fields");

back.addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => dialog.open || fields.replaceChildren());

function describe(how) {
  form.querySelector("h2").textContent = how.question;
  form.querySelector(".advice").textContent = how.advice ?? "";
  submit.textContent = how.confirm ?? how.label;
  submit.classList.toggle("danger", Boolean(how.danger));
  for (const [name, value] of Object.entries(how.values ?? {})) form.elements.namedItem(name).defaultValue = value ?? "";
}

// `carryOut` gets the fields' values. If it throws, the dialog stays and says why, and shows `how` again,
// which it may have brought up to date. Without it, the dialog only tells.
export function ask(how, carryOut) {
  fields.replaceChildren(...(how.fields ? [document.getElementById(`fields-${how.fields}`).content.cloneNode(true)] : []));
  describe(how);
  back.hidden = !carryOut;
  submit.removeAttribute("aria-busy");
  clearErrors(form);
  // The reader can leave the dialog, or open the next, while the request is under way.
  const isStillShown = () => dialog.open && form.onsubmit === onSubmit;
  async function work() {
    try {
      await carryOut?.(bodyOf(form, how.method === "PATCH"));
    } catch (error) {
      if (!isStillShown()) return toast(error.message, true);
      describe(how);
      throw error;
    }
  }
  async function onSubmit(event) {
    event.preventDefault();
    if ((await submitting(form, work)) && isStillShown()) dialog.close();
  }
  form.onsubmit = onSubmit;
  dialog.close();
  dialog.showModal();
}
