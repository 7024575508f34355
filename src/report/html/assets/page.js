// What both pages do: keep the filters and what they show in step, and fit tables to the screen and to paper.

const [form, count] = ["filters", "count"].map((id) => document.getElementById(id));
const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Calls `apply` now, and whenever the filters come to hold something else.
function onFilters(apply) {
  let applied;
  const update = () => {
    const state = JSON.stringify(all("input, select", form).map((field) => [field.value, field.checked]));
    if (state !== applied) apply();
    applied = state;
  };
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  // On Back and Forward the browser fills in the fields around these events, and sends no `input`.
  for (const kind of ["pageshow", "popstate"]) addEventListener(kind, () => setTimeout(update));
  update();
}

// Only what is too wide scrolls in its own box, since headings there cannot stay at the top of the window.
const bar = document.querySelector(".bar");
const boxes = all(".scroll");
const sizes = new ResizeObserver(() => {
  document.documentElement.style.setProperty("--bar", `${bar.offsetHeight}px`);
  const tooWide = boxes.map((box) => box.scrollWidth > box.clientWidth + 1);
  // A change of size from within the observer would be reported as an error.
  requestAnimationFrame(() => boxes.forEach((box, at) => (box.dataset.width = tooWide[at] ? "wide" : "fits")));
});
for (const sized of [bar, ...boxes, ...boxes.map((box) => box.firstElementChild)]) sizes.observe(sized);

const narrow = matchMedia("(max-width: 44rem)");
const layout = document.body.classList;
// Printing changes `narrow` too.
function layOut(isPrinted = layout.contains("printed")) {
  layout.toggle("printed", isPrinted);
  layout.toggle("compact", isPrinted || narrow.matches);
}
narrow.addEventListener("change", () => layOut());
addEventListener("afterprint", () => layOut(false));
layOut();

// Paper has every table unfolded, and shrinks those that are too wide for it.
addEventListener("beforeprint", () => {
  layOut(true);
  const folded = all("details:not([open])");
  folded.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
  for (const table of all(".scroll table")) {
    table.style.width = "min-content";
    table.style.setProperty("--least-width", table.offsetWidth);
    table.style.width = "";
  }
});

