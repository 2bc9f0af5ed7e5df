// Search: every word of the query must occur, in any order, whatever its case, accents,
// apostrophes, quotes, hyphens or plural.

const [search, found, results] = ["search", "found", "results"].map(byId);
const MOST_RESULTS = 50;
let matches = new Set();
let offered = []; // the matches that are listed
let active = 0; // the one that Enter opens

const QUOTES = /['"`´ʹʼ′″‘’‚‛“”„‟«»‹›\u00ad]/g;
const HYPHENS = /[-\u2010-\u2015\u2212]/g;

function fold(text) {
  return text.replace(QUOTES, "").normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
}

function wordsOf(text) {
  return fold(text).replace(HYPHENS, " ").split(/[\s,;:.?!()]+/).filter(Boolean);
}

// What a word has in common with its English plural.
function stemOf(word) {
  return word.length < 4 ? word : word.replace(/(ies|ie|y)$/, "i").replace(/(?<!s)s$|es?$/, "");
}

// The words, also as stems, and also with "e-mail" as "email".
function textOf(node) {
  if (!node.text) {
    const text = `${node.code} ${node.stem ?? ""} ${node.name} ${node.words ?? ""}`;
    const words = [...wordsOf(text), ...wordsOf(text.replace(HYPHENS, ""))];
    node.text = ` ${[...new Set([...words, ...words.map(stemOf)])].join(" ")} `;
  }
  return node.text;
}

function has(node, word, edge = "") {
  return textOf(node).includes(edge + word + edge) || textOf(node).includes(` ${stemOf(word)} `);
}

// 0 is the best match, and Infinity is none.
function distance(node, words) {
  const query = words.join(" ");
  if (!words.every((word) => has(node, word))) {
    // A factor also matches words that are spread over its columns.
    const family = node.level && words.length > 1 ? [node, ...node.children] : [];
    if (family.some((x) => words.every((word) => has(x, word)))) return Infinity;
    const hasAll = (edge) => words.every((word) => family.some((x) => has(x, word, edge)));
    return hasAll(" ") ? 2 : hasAll("") ? 4 : Infinity;
  }
  if ([node.code, node.name].some((text) => wordsOf(text).join(" ") === query)) return 0;
  return words.every((word) => has(node, word, " ")) ? 1 : 3;
}

function find() {
  const words = wordsOf(search.value);
  const ranked = (words.length ? nodes : [])
    .map((node) => [distance(node, words), node])
    .filter(([far]) => far < Infinity)
    .sort(([a, x], [b, y]) => a - b || y.level - x.level || (x.level ? 0 : y.mi - x.mi))
    .map(([, node]) => node);
  matches = new Set(ranked);
  offered = ranked.slice(0, MOST_RESULTS);
  const lit = new Set(ranked.map(nearestDrawn));
  for (const node of drawn) node.shape.classList.toggle("found", lit.has(node));
  showOutline();
  const rest = ranked.length > MOST_RESULTS ? `. The first ${MOST_RESULTS} are listed.` : "";
  byId("matches").textContent = counted(ranked.length, "match", "matches") + rest;
  results.replaceChildren(...offered.map(result));
  showResults(words.length > 0);
  activate(0);
}

function result(node, place) {
  const home = node.why ? `set aside: ${node.why}` : node.above?.isSpare ? "has no factor" : `in ${node.above?.name}`;
  const option = make("div", "result", node.stem && make("small", "", node.stem), node.name,
    make("small", "", node.level ? `${node.code} · ${node.facts}` : node.worded ? `${node.code} · ${home}` : home));
  option.id = `result-${place}`;
  option.setAttribute("role", "option");
  option.addEventListener("click", () => openResult(node));
  return option;
}

function showResults(isShown) {
  found.hidden = !isShown;
  search.setAttribute("aria-expanded", isShown);
  view.classList.toggle("searching", isShown);
}

function activate(place) {
  active = (place + offered.length) % offered.length;
  [...results.children].forEach((option, n) => option.setAttribute("aria-selected", n === active));
  search.setAttribute("aria-activedescendant", offered.length ? `result-${active}` : "");
  if (active) results.children[active].scrollIntoView({ block: "nearest" });
  else found.scrollTop = 0;
}

function openResult(node) {
  if (!node) return;
  select(node);
  focusNode(node);
  showResults(false);
}

function stepInResults(step) {
  return () => (found.hidden ? showResults(search.value.trim() !== "") : activate(active + step));
}

onKeys(search, {
  ArrowDown: stepInResults(1),
  ArrowUp: stepInResults(-1),
  Enter: () => openResult(offered[active]),
  Escape: () => { search.value = ""; find(); },
});
search.addEventListener("input", find);
search.addEventListener("focus", () => showResults(search.value.trim() !== ""));
search.addEventListener("blur", () => showResults(false));
found.addEventListener("mousedown", (event) => event.preventDefault()); // the box keeps the focus
