// Buttons and forms that call the API. The server describes each in JSON: see `Button` in buttons.py.

import { call } from "./api.js";
import { showConflict } from "./conflicts.js";
import { ask } from "./dialog.js";
import { bodyOf } from "./fields.js";
import { clearErrors, submitting } from "./forms.js";
import { refresh } from "./live.js";
import { asSentence, toast, toastOnNextPage } from "./toasts.js";

// A signal's name is part of the address.
function requestOf(action, given) {
  if (!given) return action;
  if (action.fields !== "signal") return { ...action, body: { ...action.body, ...given } };
  const { name, ...body } = given;
  return { ...action, url: action.url.replace(encodeURIComponent("{name}"), encodeURIComponent(name)), body };
}

async function carryOut(action, given, sender = action) {
  if (action.method === "PATCH" && !Object.keys({ ...action.body, ...given }).length) return finish(action, "Nothing was changed");
  const answer = await call(requestOf(action, given), sender);
  if (action.fields !== "token") return finish(action, action.done, answer.name);
  const advice = ["Copy it now. It is shown this once.", ...answer.warnings.map((each) => `${asSentence(each)}.`)].join("\n");
  ask({ question: `The token ${answer.name}`, advice, fields: "secret", values: { secret: answer.token }, label: "Done" });
  refresh();
}

async function finish(action, told, name) {
  if (!action.then) return refresh().then(() => toast(told));
  toastOnNextPage(told);
  location.assign(action.then.replace("{name}", name));
  // The form stays busy until the next page comes, or a second press would send it again.
  await new Promise(() => {});
}

// After a conflict, the page shows how things are now, and an open dialog asks about that.
async function press(id, action, given) {
  try {
    await carryOut(action, given);
  } catch (error) {
    if (error.isConflict && !error.link) {
      await refresh();
      Object.assign(action, JSON.parse(document.getElementById(id)?.dataset.action ?? "{}"));
    }
    throw error;
  }
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-action]");
  if (!button || button.hasAttribute("aria-busy")) return;
  const action = JSON.parse(button.dataset.action);
  if (action.question) return ask(action, (given) => press(button.id, action, given));
  button.setAttribute("aria-busy", "true");
  await press(button.id, action).catch((error) => toast(error.message, true));
  button.removeAttribute("aria-busy");
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.save) return;
  event.preventDefault();
  const action = JSON.parse(form.dataset.save);
  submitting(form, async () => {
    try {
      await carryOut(action, bodyOf(form, action.method === "PATCH"), form);
    } catch (error) {
      if (!(error.status === 412 && (await showConflict(form)))) throw error;
    }
  });
});

document.addEventListener("reset", ({ target }) => target.dataset.save && clearErrors(target));
