// Makes this tab follow the browser's session, without losing what the reader has typed.

import { showTrouble } from "./bar.js";
import { hasChanges } from "./fields.js";
import { onStatus } from "./status.js";

const who = document.querySelector(".who");
let hasEnded = false;

export const signedInAs = () => who.dataset.name;

const signInAddress = () => `/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`;

// Null while there is a session.
export function signInLink() {
  if (!hasEnded) return null;
  return Object.assign(document.createElement("a"), { href: signInAddress(), target: "_blank", textContent: "Sign in again in a new tab" });
}

const hasUnsavedWork = () => document.querySelector("dialog[open]") || [...document.querySelectorAll("[data-save]")].some(hasChanges);

onStatus(({ name, role }) => {
  if (name === undefined) return;
  hasEnded = name === null;
  const hasChanged = hasEnded || name !== decodeURIComponent(signedInAs());
  if (hasChanged && !hasUnsavedWork()) return hasEnded ? location.assign(signInAddress()) : location.reload();
  showTrouble("session", hasEnded ? "Your session has ended. What you have typed here is kept." : null, signInLink());
  if (hasEnded || !hasChanged) return;
  who.dataset.name = encodeURIComponent(name);
  [who.children[0].textContent, who.children[1].textContent] = [name, role];
});
