// Lists that load more as the reader scrolls to their end.

import { fetchContent } from "./pages.js";

const grown = new Set();

const watcher = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && load(entry.target)),
  { rootMargin: "300px" },
);

export function watchForMore() {
  for (const link of document.querySelectorAll("[data-more]")) watcher.observe(link);
}

async function load(link) {
  const { href, dataset: { more: id } } = link;
  watcher.unobserve(link);
  // If this fails, the link is still there to be followed.
  const page = await fetchContent(href).catch(() => null);
  if (!page || !link.isConnected || link.href !== href) return;
  const rows = page.querySelectorAll(`#${id} > *`);
  document.getElementById(id).append(...[...rows].filter((row) => !document.getElementById(row.id)));
  link.parentNode.replaceWith(page.querySelector(`#${id}-more`) ?? "");
  grown.add(id);
  watchForMore();
}

// A live update holds only a list's first rows. This adds those that the reader has loaded below them.
export function keepLoadedRows(fresh) {
  for (const id of grown) {
    const list = fresh.querySelector(`#${id}`);
    let row = document.getElementById(list?.lastElementChild?.id);
    if (!row) {
      // So much is new that there would be a gap.
      grown.delete(id);
      continue;
    }
    while ((row = row.nextElementSibling)) list.append(row.cloneNode(true));
    fresh.querySelector(`#${id}-more`).replaceWith(document.getElementById(`${id}-more`)?.cloneNode(true) ?? "");
  }
}
