"use strict";
const form = document.querySelector("form");
const list = document.getElementById("bugs");
const bugs = [...list.children];
const words = new Map(bugs.map((bug) => [bug, `${bug.firstElementChild.textContent} ${bug.dataset.words}`.toLowerCase()]));
const fields = [...form.elements].filter((field) => field.name);
const number = (bug, name) => Number(bug.dataset[name]);
const orders = {
  "": (a, b) => number(b, "new") - number(a, "new") || (b.dataset.outcome === "wrong") - (a.dataset.outcome === "wrong"),
  number: () => 0,
  hits: (a, b) => number(b, "hits") - number(a, "hits"),
  size: (a, b) => number(a, "size") - number(b, "size"),
  component: (a, b) => a.dataset.component.localeCompare(b.dataset.component),
};
let sortedBy = null;

function show() {
  const { q, component, outcome, age, sort } = Object.fromEntries(fields.map((field) => [field.name, field.value]));
  const wanted = q.toLowerCase().split(/\s+/);
  for (const bug of bugs) {
    bug.hidden = !(
      (!component || bug.dataset.component === component) &&
      (!outcome || bug.dataset.outcome === outcome) &&
      (!age || bug.dataset.new === (age === "new" ? "1" : "0")) &&
      wanted.every((word) => words.get(bug).includes(word))
    );
  }
  if (sort !== sortedBy) list.append(...bugs.toSorted(orders[(sortedBy = sort)]));
  document.getElementById("shown").textContent = `${bugs.filter((bug) => !bug.hidden).length} of ${bugs.length} shown`;
}

// The address holds either the form's fields, or the id of a part of the page.
function readAddress() {
  const address = location.hash.slice(1);
  const given = new URLSearchParams(address.includes("=") ? address : "");
  for (const field of fields) {
    field.value = given.get(field.name) ?? "";
    if (field.selectedIndex < 0) field.value = "";
  }
  show();
  const part = document.getElementById(address)?.closest("details");
  if (part) {
    part.open = true;
    part.scrollIntoView();
    part.firstElementChild.focus();
  }
}

form.addEventListener("input", () => {
  const chosen = fields.filter((field) => field.value).map((field) => [field.name, field.value]);
  history.replaceState(null, "", `#${new URLSearchParams(chosen)}`);
  show();
});
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", readAddress);

list.addEventListener("toggle", ({ target }) => {
  for (const listing of target.matches(".bug[open]") ? target.querySelectorAll(".listing") : []) {
    listing.scrollTop = (listing.querySelector("mark")?.offsetTop ?? listing.scrollHeight) - listing.clientHeight / 2;
  }
}, true);

list.addEventListener("click", async ({ target }) => {
  if (!target.matches("button")) return;
  const text = target.nextElementSibling;
  try {
    await navigator.clipboard.writeText(text.value);
    target.textContent = "Copied";
  } catch {
    // A page that is served without TLS has no clipboard.
    text.hidden = false;
    text.select();
  }
});

form.hidden = !bugs.length;
readAddress();
