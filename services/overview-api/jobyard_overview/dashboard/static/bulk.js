// Acts on the selected jobs, or with none selected, on all that match the filters.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { refresh } from "./live.js";
import { toast } from "./toasts.js";

const boxes = (state = "") => [...document.querySelectorAll(`[data-pick]${state}`)];
const jobs = (count) => `${count.toLocaleString("en")} ${count === 1 ? "job" : "jobs"}`;

function showSelection() {
  const count = boxes(":checked").length;
  const all = document.querySelector("[data-pick-all]");
  if (!all) return;
  document.getElementById("bulk-scope").textContent = count ? `${count} selected` : "All that match";
  all.checked = count > 0 && count === boxes().length;
  all.indeterminate = count > 0 && !all.checked;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-pick-all]")) for (const box of boxes()) box.checked = target.checked;
  showSelection();
});
// Going back in the history brings ticks back too.
addEventListener("pageshow", showSelection);

document.addEventListener("click", ({ target }) => {
  const described = target.closest("[data-bulk]")?.dataset.bulk;
  if (!described) return;
  const act = boxes(":checked").length ? onSelected : onMatching;
  act(JSON.parse(described)).catch((error) => toast(error.message, true));
});

function askFirst(action, count, which, carryOut) {
  if (!count) throw new Error(`No ${which} job is in a state that allows this.`);
  const question = `${action.label} ${jobs(count).replace(" ", ` ${which} `)}?`;
  ask({ ...action, question, confirm: `${action.label} ${jobs(count)}` }, async (given) => {
    toast(`${action.done} ${jobs(await carryOut(given))}`);
    for (const box of boxes()) box.checked = false;
    showSelection();
    await refresh();
  });
}

async function onMatching(action) {
  const send = async (more) => (await call({ ...action, body: { ...action.body, ...more } })).count;
  askFirst(action, await send({ dry_run: true }), "matching", send);
}

async function onSelected(action) {
  const verb = action.body.action;
  // Oldest first, so that retried jobs keep their order. Others leave from the back, so that none starts meanwhile.
  const ids = boxes(`:checked[data-allows~="${verb}"]`).map((box) => box.dataset.pick);
  if (verb === "retry") ids.reverse();
  askFirst(action, ids.length, "selected", async (body) => {
    const refusals = [];
    for (const id of ids) {
      const job = action.url.replace(/bulk$/, id);
      const request = verb === "delete" ? { method: "DELETE", url: job } : { method: "POST", url: `${job}/${verb}`, body };
      await call(request).catch((error) => refusals.push(error.message));
    }
    if (refusals.length) toast(`${jobs(refusals.length)} could not be changed: ${refusals[0]}`, true);
    return ids.length - refusals.length;
  });
}
