// The tree as objects, and helpers to show them.
// Users' text enters the page only as text nodes and attribute values, never as HTML.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const explorer = byId("explorer");
const narrow = matchMedia("screen and (max-width: 700px)");
const isFramed = document.body.classList.contains("framed");
const PAGE = 12; // rows of a list before "Show more"
const MORE = 200; // rows that it adds

const leaves = data.leaves.map(([code, parent, mi, sign, more = {}]) => (
  { code, parent, mi, sign, ...more, name: more.label ?? code, stem: data.stems[more.stem] }
));
const levels = [leaves, ...data.layers];
// Columns that have no factor are listed as if they had one.
const spares = [["unlinked", "Other topics"], ["unattached", "Unattached"], ["set-aside", "Set aside"]].map(
  ([code, name]) => ({ id: code, code, name, level: 1, colour: "#8a949e", children: [], isSpare: true }),
);
const [unlinked, unattached, setAside] = spares;
levels.forEach((nodes, level) => nodes.forEach((node, position) => {
  node.id = `n${level}_${position}`;
  node.level = level;
  node.children = [];
  node.above = levels[level + 1]?.[node.parent];
  if (!level && !node.above && !data.ofWords) node.above = node.why ? setAside : node.words ? unlinked : unattached;
}));
// A factor that only passes its child upward gives that child its place.
for (const node of levels.flat().filter((x) => !x.isRelay)) {
  while (node.above?.isRelay) {
    const { above, parent, mi, sign } = node.above;
    Object.assign(node, { above, parent, mi, sign });
  }
  node.above?.children.push(node);
}
unlinked.facts = `${counted(unlinked.children.length, "topic")} of the comments, under no factor`;
unattached.facts = `${counted(unattached.children.length, "column")} that no factor explains`;
setAside.facts = `${counted(setAside.children.length, "column")} outside the fit`;

const byShare = (a, b) => (b.share ?? 0) - (a.share ?? 0);
const factors = data.layers.map((layer) => layer.filter((x) => !x.isRelay).sort(byShare)).reverse().flat()
  .concat(spares.filter((x) => x.children.length));
const nodes = [...factors, ...leaves.filter((leaf) => leaf.above)];
for (const factor of factors) {
  factor.children.sort((a, b) => !!b.anchor - !!a.anchor || byShare(a, b) || b.mi - a.mi);
  // The items of a battery stay together, so that their question is shown once.
  const stems = [...new Set(factor.children.map((child) => child.stem))];
  if (stems.length > 1) factor.children.sort((a, b) => stems.indexOf(a.stem) - stems.indexOf(b.stem));
}

function counted(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function coloured(element, colour) {
  element.style.setProperty("--colour", colour);
  return element;
}

function button(className, action, ...children) {
  const element = make("button", className, ...children);
  element.addEventListener("click", action);
  return element;
}

// What follows a name in a list.
function marks(node) {
  const support = node.support < data.lowSupport ? "doubtful" : "";
  return [
    node.sign < 0 && node.parent >= 0 && make("small", "", "(R)"),
    node.worded && node.code.length <= 16 && make("small", "", node.code),
    (node.support ?? 1) < 1 && make("small", support, `support ${Math.round(100 * node.support)}%`),
    node.words && make("small", "", node.facts),
    node.why && make("small", "", node.why),
  ];
}

// `actions` has a function for each key that the element takes.
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (!actions[event.key] || event.altKey || event.ctrlKey || event.metaKey || event.isComposing) return;
    event.preventDefault();
    actions[event.key](event.target);
  });
}

// The parent of a node, which remembers the way back.
function parentOf(node) {
  if (node.above) node.above.visited = node;
  return node.above;
}
