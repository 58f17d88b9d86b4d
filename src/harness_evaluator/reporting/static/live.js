// While there is more to come, the page fetches itself and swaps in the regions that changed.
const liveButton = document.getElementById("live");
const regions = (page) => [...page.querySelectorAll("[data-live]")];
const served = new Map(regions(document).map((region) => [region.id, region.innerHTML]));

function swap(region, fresh) {
  const parts = (within) => [...within.querySelectorAll("a, summary, [tabindex]")];
  const focused = parts(region).indexOf(document.activeElement);
  const opened = [...region.querySelectorAll("details")].map((details) => details.open);
  const scrolled = [...region.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  region.replaceWith(fresh);
  fresh.querySelectorAll("details").forEach((details, at) => (details.open = opened[at] ?? details.open));
  fresh.querySelectorAll(".scroll").forEach((box, at) => box.scrollTo(...(scrolled[at] ?? [0, 0])));
  parts(fresh)[focused]?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const fresh of regions(page)) {
    if (served.has(fresh.id) && served.get(fresh.id) !== fresh.innerHTML) {
      served.set(fresh.id, fresh.innerHTML);
      swap(document.getElementById(fresh.id), fresh);
    }
  }
  liveButton.hidden = !page.getElementById("live");
}

async function poll() {
  if (liveButton.getAttribute("aria-pressed") === "true" && !document.hidden && getSelection().isCollapsed) {
    liveButton.textContent = await refresh().then(() => "Live", () => "No connection");
  }
  if (!liveButton.hidden) setTimeout(poll, 2000);
}

if (liveButton) {
  liveButton.hidden = false;
  liveButton.addEventListener("click", () => {
    liveButton.setAttribute("aria-pressed", liveButton.getAttribute("aria-pressed") !== "true");
  });
  setTimeout(poll, 1000);
}
