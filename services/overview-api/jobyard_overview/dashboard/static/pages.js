// Fetches a page, and reads HTML that the server has rendered.

import { checkStatus } from "./status.js";
import { localise } from "./times.js";

export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  localise(template.content);
  return template.content;
}

export async function fetchContent(address) {
  const response = await fetch(address, { headers: { Accept: "text/html" } });
  if (new URL(response.url).pathname === "/sign-in") await checkStatus();
  const content = parse(await response.text()).getElementById("content");
  if (!response.ok || !content) throw new Error(content?.querySelector("h1 + p")?.textContent ?? "");
  return content;
}
