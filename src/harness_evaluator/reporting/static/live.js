// While more may come, the page fetches itself and patches its live regions in place. What has not changed stays the
// same node, and so keeps its selection, focus, scroll position and folding.
const LIVE_MS = 2000;
const WATCHING_MS = 3000;
const liveButton = document.getElementById("live");
const regions = (page) => [...page.querySelectorAll("[data-live]")];
const applied = new Map(regions(document).map((region) => [region.id, region.innerHTML]));
let latestPage = null;

function firstWords(element) {
  const texts = element && document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (texts?.nextNode()) if (texts.currentNode.data.trim()) return texts.currentNode.data.trim();
  return "";
}

// What tells an element from its siblings, wherever it has moved among them.
function identity(element) {
  if (element.id) return `#${element.id}`;
  const kind = `${element.nodeName}.${element.classList[0] ?? ""}`;
  if (element.matches("tr")) {
    return `${kind} ${firstWords(element)} ${element.querySelector("a")?.getAttribute("href")}`;
  }
  if (element.matches("details")) return `${kind} ${firstWords(element).replace(/[\d,.]+/g, "")}`; // a count may grow
  return element.matches("article") ? `${kind} ${firstWords(element.querySelector("h3"))}` : kind;
}

// The children by key. Text is known by the element before it, and siblings that look alike by their order.
function keyedChildren(parent) {
  const [children, seen] = [new Map(), new Map()];
  let before = "";
  for (const node of parent.childNodes) {
    const isElement = node.nodeType === Node.ELEMENT_NODE;
    const name = isElement ? identity(node) : `${node.nodeName} after ${before}`;
    seen.set(name, (seen.get(name) ?? 0) + 1);
    const key = `${seen.get(name)} ${name}`;
    children.set(key, node);
    if (isElement) before = key;
  }
  return children;
}

// The first and the last text that is selected. What lies between stays live, or selecting all would freeze the page.
function selectionEnds() {
  if (getSelection().isCollapsed) return [];
  const range = getSelection().getRangeAt(0);
  const texts = document.createNodeIterator(range.commonAncestorContainer, NodeFilter.SHOW_TEXT);
  const selected = [];
  for (let text; (text = texts.nextNode()); ) if (text.data.trim() && range.intersectsNode(text)) selected.push(text);
  return selected.length ? [selected[0], selected.at(-1)] : [];
}

// Patches one region. The text in which a selection starts or ends is left as it is, and `complete` then says so.
class RegionPatch {
  constructor() {
    this.selected = selectionEnds();
    this.complete = true;
  }

  holdsSelection(node) {
    return this.selected.some((end) => node.contains(end));
  }

  update(node, fresh) {
    if (node.isEqualNode(fresh)) return;
    if (node.nodeType === Node.ELEMENT_NODE) {
      this.updateAttributes(node, fresh);
      this.updateChildren(node, fresh);
    } else if (this.holdsSelection(node)) this.complete = false;
    else node.data = fresh.data;
  }

  updateAttributes(element, fresh) {
    for (const name of new Set([...element.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (name === "open" || element.getAttribute(name) === fresh.getAttribute(name)) continue;
      if (fresh.hasAttribute(name)) element.setAttributeNode(fresh.getAttributeNode(name).cloneNode());
      else element.removeAttribute(name);
    }
  }

  updateChildren(parent, freshParent) {
    const [old, wanted] = [keyedChildren(parent), keyedChildren(freshParent)];
    const leftBehind = new Set();
    for (const [key, node] of old) {
      if (wanted.has(key)) continue;
      if (this.holdsSelection(node)) leftBehind.add(node);
      else node.remove();
    }
    if (leftBehind.size) this.complete = false;
    let next = parent.firstChild;
    for (const [key, fresh] of wanted) {
      const node = old.get(key) ?? document.importNode(fresh, true);
      // Moving a node would take its selection and its focus, so those before it make way and come back later.
      const stays = node.parentNode && (this.holdsSelection(node) || node.contains(document.activeElement));
      while (next && next !== node && (stays || leftBehind.has(next))) {
        const passed = next;
        next = next.nextSibling;
        if (!leftBehind.has(passed)) passed.remove();
      }
      if (next === node) next = node.nextSibling;
      else parent.insertBefore(node, next);
      this.update(node, fresh);
    }
  }
}

function showLatest() {
  for (const fresh of regions(latestPage)) {
    if (!applied.has(fresh.id) || applied.get(fresh.id) === fresh.innerHTML) continue;
    const patch = new RegionPatch();
    patch.update(document.getElementById(fresh.id), fresh);
    applied.set(fresh.id, patch.complete ? fresh.innerHTML : null);
  }
  document.dispatchEvent(new Event("refreshed"));
}

// A page with no button has nothing more to come. One that is `watching` is not live, but a resume would change it.
const modeOf = (button) => (!button ? "done" : button.hasAttribute("data-watching") ? "watching" : "live");
let mode = modeOf(liveButton);

// Gives what the button is to say.
async function refresh() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } }).catch(() => null);
  if (response?.status === 401) return "Signed out";
  if (response?.status === 404) location.reload(); // The run was deleted or renamed, and the server's page says so.
  const text = response?.ok && (await response.text().catch(() => null));
  if (!text) return "No connection";
  latestPage = new DOMParser().parseFromString(text, "text/html");
  mode = modeOf(latestPage.getElementById("live"));
  showLatest();
  return "Live";
}

async function poll() {
  if (liveButton.getAttribute("aria-pressed") === "true" && !document.hidden) {
    const said = await refresh();
    liveButton.textContent = said;
    liveButton.classList.toggle("lost", said !== "Live");
    liveButton.hidden = mode !== "live" && said === "Live";
  }
  if (mode !== "done") setTimeout(poll, mode === "live" ? LIVE_MS : WATCHING_MS);
}

if (liveButton) {
  liveButton.hidden = mode !== "live";
  liveButton.addEventListener("click", () => {
    liveButton.setAttribute("aria-pressed", liveButton.getAttribute("aria-pressed") !== "true");
  });
  document.addEventListener("selectionchange", () => {
    if (getSelection().isCollapsed && [...applied.values()].includes(null)) showLatest();
  });
  setTimeout(poll, LIVE_MS / 2);
}
