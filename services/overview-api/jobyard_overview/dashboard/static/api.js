// Calls the API with the session's cookie.

import { Raw } from "./fields.js";
import { signInLink, signedInAs } from "./session.js";
import { checkStatus } from "./status.js";

const IN_DOUBT = "Jobyard cannot be reached. This may have happened, or may still happen: look before you try again.";

function encode(value) {
  if (value instanceof Raw) return value.text;
  if (value?.constructor !== Object) return JSON.stringify(value);
  return `{${Object.entries(value).map(([name, each]) => `${JSON.stringify(name)}:${encode(each)}`)}}`;
}

// For each dialog or form, its last request if that got no clear answer. Sent again, it has the same key.
const unanswered = new WeakMap();

function keyFor(sender, request) {
  const last = unanswered.get(sender);
  const key = last?.request === request ? last.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  unanswered.set(sender, { request, key });
  return key;
}

// Throws an error whose message is for the reader. `guard` holds parameters that say what the reader saw.
export async function call({ method, url, body, guard, revision }, sender = {}) {
  const address = new URL(url, location.href);
  for (const [name, value] of Object.entries(guard ?? {})) address.searchParams.set(name, value);
  const text = body && encode(body);
  const headers = { "X-Jobyard-Dashboard": "1", "X-Jobyard-Signed-In-As": signedInAs(), "Content-Type": "application/json" };
  if (revision !== undefined) headers["If-Match"] = `"${revision}"`;
  if (method !== "GET") headers["Idempotency-Key"] = keyFor(sender, `${address} ${revision} ${text}`);
  const response = await fetch(address, { method, headers, body: text }).catch(() => null);
  const answer = (await response?.json().catch(() => null)) ?? {};
  if (!response || response.status >= 500) throw new Error(answer.detail ?? IN_DOUBT);
  unanswered.delete(sender);
  if (response.ok) return answer;
  if (response.status === 401) await checkStatus();
  const link = response.status === 401 && signInLink();
  const message = link ? "Your session has ended, so nothing was done. What you have typed is kept." : answer.detail;
  const isConflict = [401, 409, 412].includes(response.status) && !answer.field;
  throw Object.assign(new Error(message ?? `The server answered ${response.status}.`), { status: response.status, field: answer.field, isConflict, link });
}
