// The red bar above the page. Of several troubles, it shows the one that comes first here.

const bar = document.getElementById("connection");
const troubles = { session: null, outage: bar.textContent || null, updates: null };

export const hasOutage = () => Boolean(troubles.outage);

// `text` is null once the trouble is over. A `link` follows the text.
export function showTrouble(kind, text, link) {
  troubles[kind] = text;
  const shown = Object.values(troubles).find(Boolean) ?? "";
  if (shown === (bar.firstChild?.data ?? "")) return;
  bar.replaceChildren(shown, ...(link && shown === text ? [" ", link] : []));
  bar.hidden = !shown;
}
