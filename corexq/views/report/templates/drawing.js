// The tree as Graphviz drew it: clicks, keys, zoom and drag.

const view = byId("tree");
const wholeSvg = view.querySelector("svg");
const foldedSvg = byId("folded")?.content.querySelector("svg"); // a deep tree has one with no columns
// Pixels to a point. The smallest text is 9 points.
const [LEAST_SCALE, SNUG_SCALE, PHONE_SCALE, FULL_SCALE] = [0.85, 1.1, 1.25, 1.5];
let svg, drawnWidth, drawnHeight, drawn;

function useDrawing(chosen) {
  svg = chosen;
  view.replaceChildren(svg);
  ({ width: drawnWidth, height: drawnHeight } = svg.viewBox.baseVal);
  const prefix = svg === foldedSvg ? "folded-" : "";
  for (const node of nodes) node.shape = byId(prefix + node.id);
  drawn = nodes.filter((node) => node.shape);
  drawn.forEach(makeClickable);
  byId("show-columns")?.setAttribute("aria-pressed", svg === wholeSvg);
}

// Words, and the weaker columns of a large tree, have no shape of their own.
function nearestDrawn(node) {
  return node && (node.shape ? node : nearestDrawn(node.above));
}

function markDrawing() {
  const marked = nearestDrawn(selected);
  for (const node of drawn) {
    node.shape.classList.toggle("selected", node === marked || (!marked?.level && node === marked?.above));
    node.shape.setAttribute("tabindex", node === (marked ?? drawn[0]) ? 0 : -1);
  }
}

function focusShape(node) {
  const shape = nearestDrawn(node)?.shape;
  if (!shape) return focusPanel();
  shape.focus({ preventScroll: true });
  shape.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// Keys

function stepInDrawing(choose) {
  return (shape) => {
    const node = drawn.find((x) => x.shape === shape);
    if (!node) return;
    const rank = drawn.filter((x) => x.level === node.level);
    rank.sort((a, b) => a.shape.getBBox().y - b.shape.getBBox().y);
    moveTo(choose(node, rank, rank.indexOf(node)));
  };
}

onKeys(view, {
  ArrowUp: stepInDrawing((_, rank, place) => rank[place - 1]),
  ArrowDown: stepInDrawing((_, rank, place) => rank[place + 1]),
  Home: stepInDrawing((_, rank) => rank[0]),
  End: stepInDrawing((_, rank) => rank.at(-1)),
  ArrowLeft: stepInDrawing(parentOf),
  ArrowRight: stepInDrawing((node) => [node.visited, ...node.children].find((x) => x?.shape)),
  Enter: stepInDrawing((node) => (nearestDrawn(selected) === node ? focusPanel() : node)),
  " ": stepInDrawing((node) => node),
});

// Zoom and drag

let isZoomed = false;

function fit(least = narrow.matches ? PHONE_SCALE : LEAST_SCALE) {
  const room = innerHeight - (isFramed ? 70 : view.getBoundingClientRect().top + scrollY + 20);
  const most = Math.min(Math.max(room / drawnHeight, SNUG_SCALE), FULL_SCALE);
  const scale = Math.max(Math.min((view.clientWidth - 2) / drawnWidth, most), least);
  view.style.height = "";
  svg.style.width = `${scale * drawnWidth}px`;
  // A drawing that is larger than its frame opens at its root.
  const root = drawn[0]?.shape.getBoundingClientRect();
  const frame = view.getBoundingClientRect();
  if (root) view.scrollBy(root.left - frame.left - 16, root.top - frame.top + (root.height - frame.height) / 2);
}

function zoom(ratio, x, y) {
  const frame = view.getBoundingClientRect();
  const before = svg.getBoundingClientRect();
  x ??= frame.left + frame.width / 2;
  y ??= (Math.max(frame.top, 0) + Math.min(frame.bottom, innerHeight)) / 2;
  isZoomed = true;
  view.style.height = `${frame.height}px`;
  svg.style.width = `${Math.min(Math.max(before.width * ratio, 120), 6 * drawnWidth)}px`;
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
byId("zoom-fit").addEventListener("click", () => { isZoomed = true; fit(0); });

// Clicks

function makeClickable(node) {
  node.shape.setAttribute("role", "button");
  node.shape.setAttribute("aria-label", node.stem ? `${node.stem} ${node.name}` : node.name);
  for (const shape of [node.shape, byId(`${node.id}_more`)].filter(Boolean)) {
    shape.classList.add("clickable");
    shape.onclick = () => {
      if (dragged > 5) return;
      select(node);
      if (narrow.matches) focusPanel();
      else node.shape.focus({ preventScroll: true });
    };
  }
}

useDrawing(foldedSvg ?? wholeSvg);
// Paper has no button to unfold with.
let onScreen = svg;
addEventListener("beforeprint", () => { onScreen = svg; useDrawing(wholeSvg); });
addEventListener("afterprint", () => useDrawing(onScreen));
byId("show-columns")?.addEventListener("click", () => {
  useDrawing(svg === wholeSvg ? foldedSvg : wholeSvg);
  fit();
  markDrawing();
});
