// Buttons and forms that call the API. The server describes each in JSON: see `Button` in buttons.py.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { bodyOf, clearErrors, submitting } from "./forms.js";
import { refresh } from "./live.js";
import { toast, toastOnNextPage } from "./toasts.js";

async function carryOut(action, given) {
  const answer = await call({ ...action, body: given ? { ...action.body, ...given } : action.body });
  if (action.then) {
    toastOnNextPage(action.done);
    return location.assign(action.then.replace("{name}", answer.name));
  }
  await refresh();
  if (action.fields !== "token") return toast(action.done);
  const advice = "Copy it now. It is shown this once.";
  ask({ question: `The token ${answer.name}`, advice, fields: "secret", values: { secret: answer.token }, label: "Done" });
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-action]");
  if (!button || button.ariaBusy) return;
  const action = JSON.parse(button.dataset.action);
  if (action.question) return ask(action, (given) => carryOut(action, given));
  button.ariaBusy = "true";
  await carryOut(action).catch((error) => toast(error.message, true));
  button.ariaBusy = null;
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.save) return;
  event.preventDefault();
  const action = JSON.parse(form.dataset.save);
  submitting(form, () => carryOut(action, bodyOf(form, action.method === "PATCH")));
});

document.addEventListener("reset", ({ target }) => clearErrors(target));
