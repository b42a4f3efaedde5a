// Pages that wait: for an outage to end, or for someone to sign in from another tab.

import { onStatus } from "./status.js";

onStatus(({ name }) => {
  if (name !== undefined && document.querySelector("[data-unavailable]")) location.reload();
  const signIn = document.querySelector("[data-follow]");
  if (name && signIn && !signIn.elements.token.value) location.replace(signIn.dataset.follow);
});
