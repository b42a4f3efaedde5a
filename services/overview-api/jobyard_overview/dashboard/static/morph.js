// Makes a part of the page equal to a newer copy, touching only what differs. So focus, scrolling and
// open sections stay. Elements with an id are matched by it, and others by their order.

const SET_IN_THE_BROWSER = ["open", "aria-busy"];

export function morph(old, fresh) {
  const byId = new Map([...old.children].filter((child) => child.id).map((child) => [child.id, child]));
  const unnamed = Map.groupBy([...old.childNodes].filter((child) => !child.id), (child) => child.nodeName);
  const wanted = [...fresh.childNodes].map((child) => {
    const match = child.id ? byId.get(child.id) : unnamed.get(child.nodeName)?.shift();
    return match?.nodeName === child.nodeName ? update(match, child) : child;
  });
  const staying = new Set(wanted);
  for (const child of [...old.childNodes]) if (!staying.has(child)) child.remove();
  let place = old.firstChild;
  for (const child of wanted) {
    if (child === place) place = place.nextSibling;
    else old.insertBefore(child, place);
  }
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (!old.hasAttribute("data-keep") && !old.isEqualNode(fresh)) {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (SET_IN_THE_BROWSER.includes(name) || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
    morph(old, fresh);
  }
  return old;
}
