// Which node is selected and in which view. The address holds it, so Back and a reload work.

const TALLEST_IN_FRAME = 1500; // points; a taller drawing starts as an outline in a notebook
let selected = factors.find((node) => node.level === 1);
let chosenView = null; // until the reader picks one, it depends on the room

function isOutline() {
  return chosenView ? chosenView === "outline" : narrow.matches || (isFramed && drawnHeight > TALLEST_IN_FRAME);
}

function show(node) {
  selected = node;
  if (node) showPanel(node);
  markDrawing();
  showOutline();
}

function showView() {
  explorer.classList.toggle("as-outline", isOutline());
  byId("show-outline").setAttribute("aria-pressed", isOutline());
  byId("show-drawing").setAttribute("aria-pressed", !isOutline());
  if (!isZoomed) fit();
}

function select(node, isStep = false) {
  const address = `#show=${encodeURIComponent(keyOf(node))}`;
  unfoldTo(node);
  show(node);
  remember(address !== location.hash && !isStep ? "pushState" : "replaceState", address);
}

// A step by an arrow key, which is too small for the browser's history.
function moveTo(node) {
  if (!node) return;
  select(node, true);
  focusNode(node);
}

function focusNode(node) {
  if (isOutline()) focusRow(node);
  else focusShape(node);
}

function keyOf(node) {
  return node.level ? node.code : node.id;
}

function remember(method, address) {
  if (isFramed) return; // the history is the notebook's
  try {
    history[method]({ key: selected && keyOf(selected), view: chosenView }, "", address);
  } catch {
    // Some viewers of attachments allow no history, and the page works without it.
  }
}

// Returns the node that the history or the address names, if any.
function restore() {
  const key = history.state?.key ?? new URLSearchParams(location.hash.slice(1)).get("show");
  const node = nodes.find((x) => keyOf(x) === key);
  chosenView = history.state?.view ?? chosenView;
  if (node) unfoldTo(node);
  showView();
  show(node ?? selected);
  remember("replaceState"); // a link to a section makes an entry that knows no selection
  return node;
}

for (const name of ["drawing", "outline"]) {
  byId(`show-${name}`).addEventListener("click", () => {
    chosenView = name;
    showView();
    remember("replaceState");
  });
}
for (const element of document.querySelectorAll("[data-factor]")) {
  element.addEventListener("click", () => {
    const factor = nodes.find((node) => node.id === element.dataset.factor);
    select(factor);
    if (narrow.matches) focusPanel();
    else focusNode(factor);
  });
}
addEventListener("beforeprint", () => {
  for (const table of document.querySelectorAll("details")) table.open = true;
});
let lastWidth = innerWidth; // a phone's bars change the height at every scroll
addEventListener("resize", () => {
  if (lastWidth !== innerWidth || isFramed) showView();
  lastWidth = innerWidth;
});
addEventListener("popstate", () => {
  const hadFocus = explorer.contains(document.activeElement);
  const node = restore();
  if (node && hadFocus && location.hash.startsWith("#show=")) focusNode(node);
});

explorer.classList.add("live");
if (restore() && location.hash.startsWith("#show=")) focusNode(selected);
