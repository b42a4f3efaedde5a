// Pages that wait: for an outage to end, or for someone to sign in from another tab.

import { onStatus } from "./status.js";

// The provider of single sign-on is down. A screen on a wall comes back by itself.
const retried = document.querySelector("[data-retry]");
if (retried) setInterval(() => retried.elements.token.value || location.reload(), 15000);

onStatus(({ name }) => {
  if (name !== undefined && document.querySelector("[data-unavailable]")) location.reload();
  const signIn = document.querySelector("[data-follow]");
  if (name && signIn && !signIn.elements.token.value) location.replace(signIn.dataset.follow);
});
