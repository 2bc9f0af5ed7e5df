// The tree as an outline that folds.

const outline = byId("outline");
const roots = factors.filter((node) => !node.above && (node.children.length || !data.ofWords));
const MOST_UNFOLDED = 30; // factors; a tree with more starts with its branches folded
let rows = []; // the nodes that show, from the top down

for (const factor of factors) {
  factor.listed = factor.level > 1 ? Infinity : PAGE;
  const isSmall = data.layers[0].length <= MOST_UNFOLDED && data.layers.length < 3;
  factor.isOpen = factor.level > 1 && (isSmall || (!factor.above && factor.level > 2));
}

function showOutline() {
  const hadFocus = outline.contains(document.activeElement);
  rows = [];
  outline.replaceChildren(...roots.flatMap((root) => outlineRows(root, 0)));
  const current = nearestRow(selected) ?? rows[0];
  if (!current) return;
  current.row.tabIndex = 0;
  if (hadFocus) current.row.focus({ preventScroll: true });
}

function nearestRow(node) {
  return node && (rows.includes(node) ? node : nearestRow(node.above));
}

function outlineRows(node, depth) {
  const elements = [outlineRow(node, depth)];
  if (!node.isOpen) return elements;
  // The selected column shows however far down its list it is.
  const shown = node.children.filter((child, place) => place < node.listed || child === selected);
  shown.forEach((child, place) => {
    if (child.stem && child.stem !== shown[place - 1]?.stem) {
      elements.push(indented(make("div", "stem", child.stem), depth + 1));
    }
    elements.push(...outlineRows(child, depth + (child.stem ? 2 : 1)));
  });
  const hidden = node.children.length - shown.length;
  if (!hidden) return elements;
  const more = button("more", () => listMore(node), `Show more (${hidden.toLocaleString("en")} left)`);
  more.tabIndex = -1; // the down arrow lists more
  return [...elements, indented(make("div", "", more), depth + 1)];
}

function outlineRow(node, depth) {
  const row = make("div", "row", make("span", "", node.name), ...(node.level ? [] : marks(node)));
  if (node.level) {
    const isReversed = node.sign < 0 && node.above;
    row.append(make("small", "", `${isReversed ? "(R) · " : ""}${node.facts}`));
    row.prepend(Object.assign(button("details", () => openInPanel(node), "Details"), { tabIndex: -1 }));
    coloured(row, node.colour).setAttribute("aria-expanded", node.isOpen);
  }
  row.setAttribute("role", "treeitem");
  row.setAttribute("aria-level", depth + 1);
  row.setAttribute("aria-selected", node === selected);
  row.classList.toggle("selected", node === selected);
  row.classList.toggle("found", matches.has(node));
  row.tabIndex = -1;
  row.addEventListener("click", (event) => event.target.closest("button") || toggle(node));
  node.row = row;
  rows.push(node);
  return indented(row, depth);
}

function indented(element, depth) {
  element.style.setProperty("--depth", depth);
  return element;
}

function toggle(node, isOpen = !node.isOpen) {
  if (node.level) node.isOpen = isOpen;
  select(node);
}

function listMore(factor) {
  const next = factor.children[factor.listed];
  factor.listed += MORE;
  moveTo(next);
}

function unfoldTo(node) {
  for (let above = node.above; above; above = above.above) above.isOpen = true;
}

function focusRow(node) {
  const row = nearestRow(node)?.row;
  if (!row) return focusPanel();
  row.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

function stepInOutline(step) {
  return (row) => {
    const place = rows.findIndex((node) => node.row.contains(row));
    if (place >= 0) step(rows[place], place);
  };
}

onKeys(outline, {
  ArrowUp: stepInOutline((_, place) => moveTo(rows[place - 1])),
  ArrowDown: stepInOutline((node, place) => {
    const { children, listed } = node.above ?? {};
    if (children?.[listed] && children[listed - 1] === node) listMore(node.above);
    else moveTo(rows[place + 1]);
  }),
  Home: () => moveTo(rows[0]),
  End: () => moveTo(rows.at(-1)),
  ArrowLeft: stepInOutline((node) => (node.isOpen ? toggle(node, false) : moveTo(parentOf(node)))),
  ArrowRight: stepInOutline((node) => (node.isOpen ? moveTo(node.visited ?? node.children[0]) : toggle(node, true))),
  Enter: stepInOutline((node) => toggle(node)),
  " ": stepInOutline((node) => toggle(node)),
});

for (const [id, isOpen] of [["fold-all", false], ["unfold-all", true]]) {
  byId(id).addEventListener("click", () => {
    for (const factor of factors) factor.isOpen = isOpen;
    showOutline();
  });
}
