// A click on a heading sorts its table. Figures start with the highest, and dashes stay last.

const collator = new Intl.Collator("en", { numeric: true });
const SECONDS = { d: 86400, h: 3600, m: 60, s: 1 };

// The figure that a cell starts with, where a time such as "1h 5m" is its seconds; or else its text.
function sortKey(cell) {
  const text = (cell.firstChild?.textContent ?? "").split(" ± ")[0].trim();
  if (/^(\d+(days?|[hms]) ?)+$/.test(text)) {
    return [...text.matchAll(/(\d+)(\w)/g)].reduce((sum, [, count, unit]) => sum + count * SECONDS[unit], 0);
  }
  const figure = text.replace(/%$/, "");
  return figure && isFinite(figure) ? Number(figure) : text;
}

// Figures are never compared with words: they come first, and empty cells last.
const kind = (key) => (typeof key === "number" ? 0 : ["", "-"].includes(key) ? 2 : 1);

function sortBy(heading) {
  const table = heading.closest("table");
  const was = heading.ariaSort;
  const descends = was ? was === "ascending" : !heading.classList.contains("label");
  table.querySelectorAll("[aria-sort]").forEach((other) => (other.ariaSort = null));
  heading.ariaSort = descends ? "descending" : "ascending";

  const order = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
  const rows = [...table.tBodies[0].rows].map((row) => [sortKey(row.cells[heading.cellIndex]), row]);
  rows.sort(([a], [b]) => kind(a) - kind(b) || (descends ? order(b, a) : order(a, b)));
  table.tBodies[0].append(...rows.map(([, row]) => row));
}

for (const button of all(".sortable th button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}


