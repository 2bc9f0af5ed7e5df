// Users' text enters the page only as text nodes and attribute values, never as HTML.
"use strict";

const PAGE = 12; // rows of a list before "Show more"
const MOST_RESULTS = 50;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [view, panel, search] = ["tree", "panel", "search"].map(byId);
const svg = view.querySelector("svg");
const leafNoun = data.ofWords ? "Words" : "Columns";

// The tree

const leaves = data.leaves.map(([code, parent, mi, sign, label, anchor, support]) => (
  { code, parent, mi, sign, anchor, support, name: label ?? code }
));
const levels = [leaves, ...data.layers];
levels.forEach((nodes, level) => nodes.forEach((node, position) => {
  // Words have no nodes of their own in the drawing.
  node.id = `n${level}_${position}`;
  node.shape = level || !data.ofWords ? byId(node.id) : null;
  node.level = level;
  node.children = [];
  node.above = levels[level + 1]?.[node.parent];
  node.text = fold(`${node.name} ${node.code ?? ""}`);
}));
const nodes = levels.flat();
for (const node of nodes) node.above?.children.push(node);
for (const node of nodes) node.children.sort((a, b) => !!b.anchor - !!a.anchor || b.mi - a.mi);

function fold(text) {
  return text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
}

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter((child) => child || child === ""));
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

function link(factor) {
  return coloured(button("factor", () => select(factor), factor.name), factor.colour);
}

// The panel

let selected = data.layers[0][0];

function select(node) {
  const factor = node.level ? node : node.above;
  if (!factor) return;
  selected?.shape?.classList.remove("selected");
  selected = factor;
  factor.shape?.classList.add("selected");
  coloured(panel, factor.colour).replaceChildren(
    make("h3", "", factor.name),
    make("p", "note", factor.facts),
    factor.above ? make("p", "note", "Part of ", link(factor.above)) : "",
    make("h4", "", `${factor.level > 1 ? "Made of" : leafNoun}, by mutual information`),
    itemList(factor.children, node),
    ...profiles(factor),
    ...documents(factor),
  );
  panel.scrollTop = 0;
}

function itemList(items, sought) {
  const largest = items.reduce((most, item) => Math.max(most, item.mi), 0) || 1;
  const list = make("ol", "");
  let listed = 0;
  const more = button("more", () => extend(200));
  function extend(number) {
    list.append(...items.slice(listed, listed + number).map((x) => itemRow(x, largest, sought)));
    listed += number;
    more.hidden = listed >= items.length;
    more.textContent = `Show more (${(items.length - listed).toLocaleString("en")} left)`;
  }
  extend(PAGE);
  const beyond = items.indexOf(sought) >= PAGE && make("ol", "", itemRow(sought, largest, sought));
  return make("div", "", beyond, list, more);
}

function itemRow(item, largest, sought) {
  const bar = make("div", "bar");
  bar.style.width = `${(100 * Math.max(item.mi, 0)) / largest}%`;
  const shaky = item.support < data.shaky ? "shaky" : "";
  const name = make("span", "",
    item.level ? link(item) : (item.anchor ? "★" : "") + item.name,
    item.sign < 0 && make("small", "reversed", "(R)"),
    item.code !== item.name && item.code?.length <= 16 && make("small", "", item.code),
    item.support != null && make("small", shaky, `support ${Math.round(100 * item.support)}%`));
  const value = make("span", "value", item.mi.toFixed(3));
  return make("li", item === sought ? "item found" : "item", name, bar, value);
}

function profiles(factor) {
  if (!factor.profiles?.length) return [];
  return [
    make("h4", "", "Answers in each state of the factor"),
    make("div", "states", ...factor.states.map((state) => make("small", "", state))),
    ...factor.profiles.flatMap((scale) => [
      make("div", "keys", ...scale.answers.map((x, i) => coloured(make("span", "key", x), scale.colours[i]))),
      ...scale.columns.map(([label, states]) => make("div", "profile",
        label, make("div", "states", ...states.map((shares) => stack(scale, shares))))),
    ]),
  ];
}

function stack(scale, shares) {
  return make("div", "", ...shares.map((share, i) => {
    const part = coloured(make("div", "share"), scale.colours[i]);
    part.style.width = `${100 * share}%`;
    part.title = `${scale.answers[i]}: ${Math.round(100 * share)}%`;
    return part;
  }));
}

function documents(factor) {
  if (!factor.documents?.length) return [];
  return [
    make("h4", "", "Top documents"),
    ...factor.documents.map(([row, pieces]) => make("blockquote", "",
      ...pieces.map((piece, i) => (i % 2 ? make("mark", "", piece) : piece)),
      make("small", "", `Document ${row}`))),
  ];
}

// Search

function find() {
  const query = fold(search.value.trim());
  for (const shape of view.querySelectorAll(".found")) shape.classList.remove("found");
  view.classList.toggle("searching", query !== "");
  if (!query) return selected ? select(selected) : panel.replaceChildren();
  const found = nodes.filter((node) => node.text.includes(query));
  const exact = (node) => fold(node.code ?? node.name) === query;
  const ranked = [...found.filter(exact), ...found.filter((node) => !exact(node))];
  for (const node of found) shapeOf(node)?.classList.add("found");
  const heading = `${found.length.toLocaleString("en")} ${found.length === 1 ? "match" : "matches"}`;
  coloured(panel, "#f2c94c").replaceChildren(
    make("h3", "", heading),
    make("p", "note", found.length > MOST_RESULTS && `The first ${MOST_RESULTS} are listed.`),
    ...ranked.slice(0, MOST_RESULTS).map(result),
  );
}

function shapeOf(node) {
  return node.shape ?? node.above?.shape ?? byId("unattached");
}

function result(node) {
  const place = node.level ? node.facts : node.above ? `in ${node.above.name}` : "has no factor";
  return button("result", () => {
    select(node);
    shapeOf(node)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, node.name, make("small", "", place));
}

// Zoom and drag

const natural = svg.width.baseVal.value;

function fit() {
  view.style.height = svg.style.maxWidth = "";
  svg.style.width = `${1.15 * natural}px`;
}

function zoom(ratio, x, y) {
  const frame = view.getBoundingClientRect();
  const before = svg.getBoundingClientRect();
  x ??= frame.left + frame.width / 2;
  y ??= (Math.max(frame.top, 0) + Math.min(frame.bottom, innerHeight)) / 2;
  view.style.height = `${frame.height}px`;
  svg.style.maxWidth = "none";
  svg.style.width = `${Math.min(Math.max(before.width * ratio, 120), 5 * natural)}px`;
  // Keep the point (x, y) of the screen over the same part of the tree.
  const after = svg.getBoundingClientRect();
  const grown = after.width / before.width;
  view.scrollBy(after.left + (x - before.left) * grown - x, after.top + (y - before.top) * grown - y);
}

let dragged = 0; // pixels since the button went down
view.addEventListener("mousedown", () => { dragged = 0; });
view.addEventListener("mousemove", (event) => {
  if (event.buttons !== 1) return;
  dragged += Math.hypot(event.movementX, event.movementY);
  view.scrollBy(-event.movementX, -event.movementY);
});
view.addEventListener("wheel", (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoom(Math.exp(-Math.min(Math.max(event.deltaY, -20), 20) / 100), event.clientX, event.clientY);
}, { passive: false });
byId("zoom-in").addEventListener("click", () => zoom(1.3));
byId("zoom-out").addEventListener("click", () => zoom(1 / 1.3));
byId("zoom-fit").addEventListener("click", fit);

// Clicks

function makeClickable(shape, node) {
  shape.classList.add("clickable");
  shape.addEventListener("click", () => {
    if (dragged > 5) return;
    select(node);
    // On a narrow screen the panel lies below the tree.
    if (getComputedStyle(panel).position === "static") panel.scrollIntoView();
  });
}

for (const node of nodes.filter((x) => x.shape && (x.level || x.above))) {
  makeClickable(node.shape, node);
  const more = byId(`${node.id}_more`);
  if (more) makeClickable(more, node);
}
for (const row of document.querySelectorAll("[data-factor]")) {
  row.addEventListener("click", () => {
    const factor = data.layers[0].find((node) => node.id === row.dataset.factor);
    select(factor);
    shapeOf(factor).scrollIntoView({ block: "center", inline: "nearest" });
  });
}
search.addEventListener("input", find);
fit();
find();
