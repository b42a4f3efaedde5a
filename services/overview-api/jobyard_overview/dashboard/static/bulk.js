// Acts on the selected jobs, or with none selected, on all that match the filters.

import { call } from "./api.js";
import { ask } from "./dialog.js";
import { hasUnappliedFilters } from "./filters.js";
import { refresh } from "./live.js";
import { short } from "./times.js";
import { toast } from "./toasts.js";

const STATES = { timed_out: "timed out", unknown: "held after a lost server" };
const TIMES = { since: "created from", until: "created before", after: "ended or created from", before: "ended or created before" };

const boxes = (state = "") => [...document.querySelectorAll(`[data-pick]${state}`)];
const number = (count) => count.toLocaleString("en");
const jobs = (count) => `${number(count)} ${count === 1 ? "job" : "jobs"}`;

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

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-bulk]");
  if (!button || button.hasAttribute("aria-busy")) return;
  button.setAttribute("aria-busy", "true");
  const act = boxes(":checked").length ? onSelected : onMatching;
  await act(JSON.parse(button.dataset.bulk)).catch((error) => toast(error.message, true));
  button.removeAttribute("aria-busy");
});

// What the dialog says of so many jobs in each state.
function asking(action, which, states, scope) {
  const count = Object.values(states).reduce((sum, each) => sum + each, 0);
  if (!count) throw new Error(`No ${which} job is in a state that allows this.`);
  const byState = Object.entries(states).map(([state, each]) => `${number(each)} ${STATES[state] ?? state}`);
  return {
    ...action,
    count,
    question: `${action.label} ${jobs(count).replace(" ", ` ${which} `)}?`,
    advice: [scope, `States: ${byState.join(", ")}.`, action.advice].filter(Boolean).join("\n"),
    confirm: `${action.label} ${jobs(count)}`,
  };
}

async function finish(how, done, why) {
  toast(`${how.done} ${jobs(done)}`);
  if (done < how.count) toast(`${jobs(how.count - done)} could not be changed: ${why}`, true);
  for (const box of boxes()) box.checked = false;
  showSelection();
  await refresh();
}

function condition([name, given]) {
  if (name in TIMES) return `${TIMES[name]} ${short(new Date(given))}`;
  if (name === "q") return `text "${given}"`;
  if (name === "state") return `state ${[given].flat().map((each) => STATES[each] ?? each).join(" or ")}`;
  if (name === "system") return "system jobs too";
  return `${name.replace("_", " ")} ${[given].flat().join(name === "label" ? " and " : " or ")}`;
}

function inWords(filter) {
  const parts = Object.entries(filter).map(condition);
  return parts.length ? `Filter: ${parts.join(", ")}.` : "No filter is set, so these are of all apps and types.";
}

// The action takes the jobs that the dry run counted, as long as they are in a state that the dialog names.
async function onMatching(action) {
  if (hasUnappliedFilters()) throw new Error("The filter that you typed is not applied yet. Apply it or take it out first.");
  async function count() {
    const { as_of, states } = await call({ ...action, body: { ...action.body, dry_run: true } });
    const state = [...new Set(Object.keys(states).map((each) => (each === "unknown" ? "waiting" : each)))];
    const body = { ...action.body, as_of, filter: { ...action.body.filter, state } };
    return { ...asking(action, "matching", states, inWords(action.body.filter)), body };
  }
  const how = await count();
  ask(how, async (given) => {
    const answer = await call({ ...how, body: { ...how.body, ...given } }, how).catch(async (error) => {
      if (error.field !== "as_of") throw error;
      Object.assign(how, await count());
      throw Object.assign(new Error("Nothing was done, because that count was too old. This is the new one."), { isConflict: true });
    });
    await finish(how, answer.count, "their state has changed, or does not allow it.");
  });
}

async function onSelected(action) {
  const verb = action.body.action;
  // Jobs join the line oldest first, and so keep their order. They leave from the back, so that none starts meanwhile.
  const left = boxes(`:checked[data-allows~="${verb}"]`).map(({ dataset }) => ({ id: dataset.pick, state: dataset.state }));
  if (["retry", "start"].includes(verb)) left.reverse();
  const states = Object.fromEntries([...Map.groupBy(left, (job) => job.state)].map(([state, all]) => [state, all.length]));
  const others = boxes(":checked").length - left.length;
  const how = asking(action, "selected", states, others ? `This leaves out ${jobs(others)} whose state does not allow it.` : "");
  const refusals = [];
  ask(how, async (body) => {
    // An outage stops this, and the next press goes on where it stopped.
    for (; left.length; left.shift()) {
      const url = action.url.replace(/bulk$/, left[0].id);
      const request = verb === "delete" ? { method: "DELETE", url } : { method: "POST", url: `${url}/${verb}`, body };
      await call({ ...request, guard: { if_state: left[0].state } }, left[0]).catch((error) => {
        if (![403, 404, 409].includes(error.status)) throw error;
        refusals.push(error.message);
      });
    }
    await finish(how, how.count - refusals.length, refusals[0]);
  });
}
