import "./actions.js";
import "./bulk.js";
import "./charts.js";
import "./filters.js";
import "./preview.js";
import "./waiting.js";
import { startUpdates } from "./live.js";
import { watchForMore } from "./more.js";
import { localise, zone } from "./times.js";
import { toast } from "./toasts.js";

document.getElementById("zone").textContent = zone;
localise(document);
watchForMore();
startUpdates();

document.getElementById("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const now = root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = now === "dark" ? "light" : "dark";
  // A cookie, so that the next page comes in these colours from its first paint.
  document.cookie = `jobyard_theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
});

document.addEventListener("click", ({ target }) => {
  const source = document.getElementById(target.closest("[data-copy]")?.dataset.copy);
  if (!source) return;
  if (source.select) source.select();
  else getSelection().selectAllChildren(source);
  // navigator.clipboard does not exist over plain HTTP.
  if (document.execCommand("copy")) toast("Copied");
  getSelection().removeAllRanges();
});
