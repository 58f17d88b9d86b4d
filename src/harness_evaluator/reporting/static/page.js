"use strict";

const root = document.documentElement;
const isDark = () => (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
const themeButton = document.getElementById("theme");
themeButton.hidden = false;
themeButton.setAttribute("aria-pressed", isDark());
themeButton.addEventListener("click", () => {
  root.dataset.theme = isDark() ? "light" : "dark";
  themeButton.setAttribute("aria-pressed", isDark());
  document.cookie = `theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
});

// After Back, a browser may show a page as it was left, with choices in a form that the page does not apply.
addEventListener("pageshow", (event) => {
  if (event.persisted) document.querySelectorAll("form[action]").forEach((form) => form.reset());
});

// A link to a turn opens what the model did in it, and the results, which the next turn brings.
function reveal() {
  const turn = document.querySelector(".turn:target");
  if (!turn) return;
  const results = turn.nextElementSibling?.matches(".turn") ? turn.nextElementSibling.querySelectorAll("[data-source=results]") : [];
  for (const block of [turn.closest("details"), ...turn.querySelectorAll("[data-source=output]"), ...results]) {
    if (block) block.open = true;
  }
  turn.scrollIntoView();
}

// The report filters its own list of cells. The filter is kept in the address, as in #cells?finding=repetition.
const filter = document.getElementById("filter");

function applyFilter() {
  const chosen = [...filter.querySelectorAll("select")].filter((select) => select.value);
  const cells = JSON.parse(filter.dataset.cells);
  const matches = cells.map((cell) => chosen.every((select) => cell[select.name].includes(select.value)));
  document.querySelectorAll(".cells tbody tr").forEach((row, at) => (row.hidden = !matches[at]));
  const [shown, all] = [matches.filter(Boolean), cells].map((list) => list.length.toLocaleString("en"));
  filter.querySelector("output").textContent = chosen.length ? `${shown} of ${all}` : "";
  return new URLSearchParams(chosen.map((select) => [select.name, select.value]));
}

function filterByAddress() {
  if (!filter || !location.hash.startsWith("#cells?")) return;
  const wanted = new URLSearchParams(location.hash.slice("#cells?".length));
  for (const select of filter.querySelectorAll("select")) select.value = wanted.get(select.name) ?? "";
  applyFilter();
  filter.closest("details").open = true;
  document.getElementById("cells").scrollIntoView();
}

if (filter) {
  filter.hidden = false;
  filter.addEventListener("change", () => history.replaceState(null, "", `#cells?${applyFilter()}`));
}
for (const follow of [reveal, filterByAddress]) {
  addEventListener("load", follow);
  addEventListener("hashchange", follow);
  // A second click on the same link changes no address.
  addEventListener("click", (event) => event.target.closest("a")?.href === location.href && follow());
}
