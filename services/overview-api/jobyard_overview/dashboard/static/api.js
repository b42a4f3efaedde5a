// Calls the API with the session's cookie.

import { signInAgain } from "./pages.js";

// JSON that is sent as it was typed. As a JavaScript number, a large integer would lose digits.
export class Raw {
  constructor(text) {
    this.text = text;
  }
}

function encode(value) {
  if (value instanceof Raw) return value.text;
  if (value?.constructor !== Object) return JSON.stringify(value);
  return `{${Object.entries(value).map(([name, each]) => `${JSON.stringify(name)}:${encode(each)}`)}}`;
}

// Throws an error whose message is for the reader.
export async function call({ method, url, body, revision }) {
  const headers = { "X-Jobyard-Dashboard": "1", "Content-Type": "application/json" };
  if (revision !== undefined) headers["If-Match"] = `"${revision}"`;
  const response = await fetch(url, { method, headers, body: body && encode(body) }).catch(() => {
    throw new Error("Jobyard cannot be reached. Check whether this was done before you try again.");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  if (response.status === 401) signInAgain();
  if (response.status === 412) throw new Error("Someone else has changed this meanwhile. Reload the page, and make your change again.");
  throw new Error(answer.detail ?? `The server answered ${response.status}.`);
}
