// Makes this tab follow the browser's session, without losing what the reader has typed.

import { showTrouble } from "./bar.js";
import { hasChanges } from "./fields.js";
import { onStatus } from "./status.js";

const who = document.querySelector(".who");
const choice = document.getElementById("grant");
let hasEnded = false;

export const signedInAs = () => who.dataset.name;

const signInAddress = () => `/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`;

// Null while there is a session.
export function signInLink() {
  if (!hasEnded) return null;
  return Object.assign(document.createElement("a"), { href: signInAddress(), target: "_blank", textContent: "Sign in again in a new tab" });
}

const hasUnsavedWork = () => document.querySelector("dialog[open]") || [...document.querySelectorAll("[data-save]")].some(hasChanges);

choice?.addEventListener("change", () => {
  document.cookie = `jobyard_grant=${choice.value}; path=/; max-age=31536000; samesite=lax`;
  location.reload();
});

onStatus(({ name, role, grant }) => {
  if (name === undefined) return;
  hasEnded = name === null;
  const hasChanged = hasEnded || name !== decodeURIComponent(signedInAs()) || grant !== who.dataset.grant;
  if (hasChanged && !hasUnsavedWork()) return hasEnded ? location.assign(signInAddress()) : location.reload();
  showTrouble("session", hasEnded ? "Your session has ended. What you have typed here is kept." : null, signInLink());
  if (hasEnded || !hasChanged) return;
  Object.assign(who.dataset, { name: encodeURIComponent(name), grant });
  if (choice) choice.value = grant;
  [who.children[0].textContent, who.children[1].textContent] = [name, role];
});
