// Draws the posts that pass the filters, a batch at a time. Their text only ever becomes text nodes.

const BATCH = 100;
const [key, list, more] = ["key", "posts", "more"].map((id) => document.getElementById(id));
const titles = Object.fromEntries([...form.verdict].map((box) => [box.value, box.parentElement.textContent]));
let passing = [];

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  for (const child of children) made.append(child);
  return made;
}

// Cuts the positions from `start` to `end` wherever `values` changes.
function* stretches(values, start, end) {
  for (let at = start + 1; at <= end; at++) {
    if (at < end && values[at] === values[start]) continue;
    yield [values[start], start, at];
    start = at;
  }
}

// `characters` are code points, which is what offsets count.
function highlighted(characters, findings) {
  const marked = characters.map(() => null);
  const predictions = characters.map(() => null);
  for (const finding of findings) {
    marked.fill(finding, finding.mention.start, finding.mention.end);
    for (const { start, end } of finding.predicted) predictions.fill(start, start, end);
  }
  const paragraph = Object.assign(element("p", "text"), { dir: "auto" });
  for (const [finding, ...stretch] of stretches(marked, 0, characters.length)) {
    const parent = finding ? paragraph.appendChild(element("mark", finding.verdict)) : paragraph;
    if (finding) parent.dataset.verdict = titles[finding.verdict];
    for (const [prediction, start, end] of stretches(predictions, ...stretch)) {
      const part = characters.slice(start, end).join("");
      parent.append(prediction === null ? part : element("u", "", part));
    }
  }
  return paragraph;
}

function explained(characters, { verdict, mention, predicted, seen }) {
  const quoted = ({ start, end, label }) => [
    element("q", "", element("bdi", "", characters.slice(start, end).join(""))),
    form.label.hidden ? "" : ` ${label}`,
  ];
  const instead = ["boundary", "type"].includes(verdict) ? predicted : [];
  return element(
    "li",
    "",
    element("b", "", titles[verdict]),
    " ",
    ...quoted(mention),
    ...instead.flatMap((found, number) => [number ? " and " : ", predicted as ", ...quoted(found)]),
    seen ? " · seen in training" : " · unseen in training",
  );
}

function showMore() {
  for (const [post, findings] of passing.slice(list.children.length, list.children.length + BATCH)) {
    const characters = [...post.text];
    const notes = element("ul", "");
    for (const finding of findings) notes.append(explained(characters, finding));
    list.append(element("article", "", element("code", "", post.id), highlighted(characters, findings), notes));
  }
  more.hidden = list.children.length === passing.length;
  more.textContent = `Show more (${passing.length - list.children.length} left)`;
}

onFilters(() => {
  const verdicts = new FormData(form).getAll("verdict");
  const [seen, label, words] = [form.seen.value, form.label.value, form.words.value.toLowerCase()];
  const passes = (finding) =>
    verdicts.includes(finding.verdict) &&
    (!seen || seen === String(finding.seen)) &&
    (!label || label === finding.mention.label);
  passing = data
    .filter((post) => !words || `${post.id} ${post.text}`.toLowerCase().includes(words))
    .map((post) => [post, post.findings.filter(passes)])
    .filter(([, findings]) => findings.length);
  count.value = ["No post matches.", "1 post matches."][passing.length] ?? `${passing.length} posts match.`;
  list.replaceChildren();
  showMore();
  // A new list is read from its start.
  scrollBy(0, Math.min(0, key.getBoundingClientRect().top - form.getBoundingClientRect().bottom));
});

more.addEventListener("click", showMore);
addEventListener("beforeprint", () => {
  while (!more.hidden) showMore();
});
