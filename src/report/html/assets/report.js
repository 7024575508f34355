// The filter picks runs, ensembles and baselines, and then hides the rows and fades the marks of the others.
// Pointing at one anywhere lights it up everywhere.

// A system has the `words` that the page calls it, and the `settings` of each run behind it.
const byName = new Map();
function register(names, settings) {
  const system = { words: new Set(names), settings };
  for (const name of names) byName.set(name, [...(byName.get(name) ?? []), system]);
  return [system];
}
const named = (name) => byName.get(name) ?? register([name], []);
for (const { names, settings } of data.runs) register(names, [settings]);
for (const { name, members } of data.ensembles) {
  register([name], members.flatMap(named).flatMap((run) => run.settings));
}

const systemsOf = new Map(all("[data-of]").map((shown) => [shown, shown.dataset.of.split("/").flatMap(named)]));
const systems = [...new Set([...byName.values()].flat())];
// A row's first label has its flags or, in a declared table, a name of the user's own.
for (const shown of all(".sortable :is(tr, th)[data-of]")) {
  for (const system of systemsOf.get(shown)) system.words.add((shown.cells?.[0] ?? shown).textContent);
}

const NUMBERS = /\d*\.?\d+(e-?\d+)?/gi;
const isNumber = (word) => word.match(NUMBERS)?.[0] === word;

// Tests for text that holds `word`. A number at its end must end there, so `seed1` is not in `seed10`.
function holding(word) {
  const pattern = new RegExp(word.replace(/[^\w]/g, "\\$&") + (/\d$/.test(word) ? "(?!\\.?\\d)" : ""), "i");
  return (text) => pattern.test(text);
}

// The systems that `word` picks: `key=value`, a value, or part of a name. An ensemble has what all its members have.
function picked(word) {
  const [, key, value = word] = word.match(/^(\w+)=(.*)$/) ?? [];
  const isValue = isNumber(value) ? (text) => Number(text) === Number(value) : holding(value);
  const inName = isNumber(word) ? (text) => text.match(NUMBERS)?.some(isValue) : holding(word);
  const has = (settings) => Object.entries(settings).some(([own, text]) => (!key || key === own) && isValue(text));
  const trained = systems.filter((system) => system.settings.length);
  const found = new Set([
    ...systems.filter((system) => [...system.words].some(inName)),
    ...trained.filter((system) => system.settings.every(has)),
  ]);
  // What all runs share counts only if nothing else does, or `0.1` would pick them all for their warm-up.
  return found.size || !has(data.shared) ? found : new Set(trained);
}

const rows = all(".sortable tr[data-of]");
const labels = new Map(rows.map((row) => [row, all(".label", row).map((cell) => cell.textContent.toLowerCase())]));

onFilters(() => {
  const words = form.filter.value.toLowerCase().replace(/\s*=\s*/g, "=").split(/\s+/).filter(Boolean);
  let kept = systems;
  const ruledOut = new Set();
  for (const word of words) {
    const found = picked(word);
    // A word that picks no system may be a label such as a type, which narrows only the tables that have it.
    const tables = new Set(rows.filter((row) => !found.size && labels.get(row).includes(word)).map((row) => row.parentElement));
    if (!tables.size) kept = kept.filter((system) => found.has(system));
    for (const row of rows) if (tables.has(row.parentElement) && !labels.get(row).includes(word)) ruledOut.add(row);
  }
  const isKept = Set.prototype.has.bind(new Set(kept));
  for (const [shown, own] of systemsOf) {
    // A member's weight is kept with its ensemble too.
    const passes = !ruledOut.has(shown) && [...own, ...(byName.get(shown.dataset.in) ?? [])].some(isKept);
    if (labels.has(shown)) shown.hidden = !passes;
    else shown.classList.toggle("faded", !passes);
  }
  count.value = !words.length ? "" : kept.length ? `${kept.length} of ${systems.length} match` : "Nothing matches";
});

document.addEventListener("pointerover", ({ target }) => {
  const pointed = new Set(systemsOf.get(target.closest("[data-of]")));
  for (const [shown, own] of systemsOf) shown.classList.toggle("lit", own.some((system) => pointed.has(system)));
});
