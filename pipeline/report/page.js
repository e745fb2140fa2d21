const table = document.getElementById("scans");
const body = table.tBodies[0];
const viewer = document.getElementById("viewer");
const filter = document.getElementById("filter");
const inReviewOrder = [...body.rows];
let selected = null;

const detailsOf = (row) => row.querySelector("template").content;

function drawThumbnail(row) {
  const place = row.querySelector(".thumbnail");
  const picture = detailsOf(row).querySelector("svg");
  if (picture && !place.firstChild) place.append(picture.cloneNode(true));
}

// Only the rows near the screen hold a picture, so that thousands of scans scroll and sort quickly.
const nearScreen = new IntersectionObserver(
  (changes) => {
    for (const { target, isIntersecting } of changes) {
      if (isIntersecting) drawThumbnail(target);
      else target.querySelector(".thumbnail").replaceChildren();
    }
  },
  { rootMargin: "600px" },
);
inReviewOrder.forEach((row) => nearScreen.observe(row));
addEventListener("beforeprint", () => inReviewOrder.forEach(drawThumbnail));

function select(row) {
  selected?.removeAttribute("aria-current");
  selected = row;
  if (!row) return viewer.replaceChildren("No scan matches.");
  row.setAttribute("aria-current", "true");
  viewer.replaceChildren(row.querySelector(".title").cloneNode(true), detailsOf(row).cloneNode(true));
  viewer.scrollTop = 0;
}

const shownRows = () => [...body.rows].filter((row) => !row.hidden);

function step(by) {
  const rows = shownRows();
  const next = rows[rows.indexOf(selected) + by];
  if (!next) return;
  select(next);
  next.scrollIntoView({ block: "nearest" });
}

function sortBy(heading) {
  const was = heading.getAttribute("aria-sort");
  const descending = was ? was === "ascending" : "largestFirst" in heading.firstChild.dataset;
  table.querySelector("[aria-sort]").removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");

  const naturally = new Intl.Collator(undefined, { numeric: true }).compare;
  const keyed = inReviewOrder.map((row) => {
    const cell = row.cells[heading.cellIndex];
    const { value, unit } = cell.dataset;
    // Pixels do not compare with millimetres, so they follow them. Empty cells come last.
    const group = value === "" ? 2 : unit === "px" ? 1 : 0;
    return { row, group, value: value === undefined ? cell.querySelector("bdi").textContent : Number(value) };
  });
  const compare = (a, b) => (typeof a === "string" ? naturally(a, b) : a - b);
  keyed.sort((a, b) => a.group - b.group || compare(a.value, b.value) * (descending ? -1 : 1));
  body.replaceChildren();
  for (const { row } of keyed) body.append(row);
  select(shownRows()[0]);
}

filter.addEventListener("input", () => {
  const fold = (text) => text.normalize().toLowerCase();
  const wanted = fold(filter.value.trim());
  for (const row of inReviewOrder) row.hidden = !fold(row.querySelector(".title").textContent).includes(wanted);
  const rows = shownRows();
  document.getElementById("shown").textContent = wanted && `${rows.length} of ${inReviewOrder.length}`;
  if (!selected || selected.hidden) select(rows[0]);
});

table.addEventListener("click", ({ target }) => {
  if (target.closest("th")) sortBy(target.closest("th"));
  else if (target.closest("tbody tr")) select(target.closest("tr"));
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const layer = { o: "outlines", c: "calipers", r: "reference" }[event.key.toLowerCase()];
  if (by) {
    event.preventDefault();
    step(by);
  } else if (layer && event.target !== filter) {
    document.getElementById(`show-${layer}`)?.click();
  }
});

for (const box of document.querySelectorAll(".tools [type=checkbox]")) {
  const apply = () => document.body.classList.toggle(box.id.replace("show", "hide"), !box.checked);
  box.addEventListener("change", apply);
  apply();
}

select(inReviewOrder[0]);
