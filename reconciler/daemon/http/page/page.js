// Fetches the page again and changes only what differs, so that selection, focus, scroll and open folds stay.
const EVERY = 2000;
let timer;
let asked = 0;

function fits(old, wanted) {
  return old.nodeName === wanted.nodeName && old.id === wanted.id;
}

function update(old, wanted) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || name === "value" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  updateChildren(old, wanted);
}

function updateChildren(parent, wanted) {
  const unused = new Set(parent.childNodes);
  const children = [...wanted.childNodes].map((child) => {
    for (const old of unused) {
      if (!fits(old, child)) continue;
      unused.delete(old);
      if (!old.isEqualNode(child)) update(old, child);
      return old;
    }
    return child;
  });
  for (const old of unused) old.remove();
  // Moving a node drops the focus or selection in it, so the others are moved around that one.
  const held = [document.activeElement, getSelection().anchorNode];
  const fixed = children.find((child) => held.some((node) => child.contains(node)));
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next || child === fixed) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++asked;
  const stale = document.getElementById("stale");
  let page = null;
  try {
    const address = location.origin + location.pathname + location.search;
    const reply = await fetch(address, { signal: AbortSignal.timeout(5000) });
    page = new DOMParser().parseFromString(await reply.text(), "text/html");
  } catch {
    // It is shown as stale below.
  }
  if (mine !== asked) return;
  stale.hidden = Boolean(page?.getElementById("troubles"));
  if (stale.hidden) update(document.querySelector("main"), page.querySelector("main"));
  document.title = stale.hidden ? page.title : "Out of date · reconciler";
  timer = setTimeout(refresh, EVERY);
}

document.addEventListener("input", ({ target }) => {
  history.replaceState(null, "", target.value ? `?${new URLSearchParams({ q: target.value })}` : location.pathname);
  clearTimeout(timer);
  timer = setTimeout(refresh, 150);
});
document.addEventListener("visibilitychange", refresh);
timer = setTimeout(refresh, EVERY);
