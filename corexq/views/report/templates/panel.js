// The details of the selected factor.

const panel = byId("panel");

function showPanel(node) {
  const factor = node.level ? node : node.above;
  const kind = factor.level > 1 ? "Made of" : data.ofWords ? "Words" : "Columns";
  const heading = make("h3", "", factor.name);
  heading.tabIndex = -1;
  coloured(panel, factor.colour).replaceChildren(
    button("more back", () => focusNode(selected), "↑ Back to the tree"),
    heading,
    make("p", "note", factor.isSpare ? factor.facts : `${factor.code} · ${factor.facts}`),
    factor.above ? make("p", "note", "Part of ", link(factor.above)) : "",
    ends(factor),
    ...documents(factor),
    ...(node.words ? [make("h4", "", node.name), make("p", "", node.words), ...documents(node)] : []),
    factor.isSpare ? "" : make("h4", "", `${kind}, ${factor.children[0]?.share ? "commonest" : "closest"} first`),
    itemList(factor.children, node),
    ...profiles(factor),
  );
  panel.scrollTop = 0;
  const below = panel.querySelector(".found")?.getBoundingClientRect().bottom - panel.getBoundingClientRect().bottom;
  if (below > 0) panel.scrollTop = below + 40;
}

// What had the focus is replaced, so the new heading takes it.
function openInPanel(node) {
  if (!node) return;
  select(node);
  focusPanel();
}

function focusPanel() {
  panel.querySelector("h3").focus({ preventScroll: true });
  if (narrow.matches) panel.scrollIntoView();
}

function link(factor) {
  return coloured(button("factor", () => openInPanel(factor), factor.name), factor.colour);
}

function ends(factor) {
  if (factor.level > 1 && !data.ofWords) {
    return make("p", "note", "It is high when the factors below are high, and those marked (R) are low.");
  }
  if (!factor.ends?.rows.length) return "";
  const { headings } = factor.ends;
  const rows = factor.ends.rows.map(([cells, style]) => make("tr", style, ...cells.map((text) => (
    Object.assign(make("td", "", ...text.split("\n").map((line, n) => (n ? make("small", "", line) : line))), { colSpan: headings.length + 1 - cells.length })
  ))));
  const head = make("tr", "", ...headings.map((text) => make("th", "", text)));
  return make("div", "ends", make("table", "", head, ...rows));
}

function itemList(items, sought) {
  const largest = items.reduce((most, item) => Math.max(most, item.share ?? item.mi), 0) || 1;
  const rowsOf = (item, before) => [
    item.stem && item.stem !== before?.stem ? make("li", "stem", item.stem) : "",
    itemRow(item, largest, sought),
  ];
  const list = make("ol", "");
  let listed = 0;
  const more = button("more", () => {
    const last = list.lastElementChild;
    extend(MORE);
    Object.assign(last.nextElementSibling, { tabIndex: -1 }).focus();
  });
  function extend(number) {
    for (const item of items.slice(listed, listed + number)) list.append(...rowsOf(item, items[listed++ - 1]));
    more.hidden = listed >= items.length;
    more.textContent = `Show more (${(items.length - listed).toLocaleString("en")} left)`;
  }
  extend(PAGE);
  return make("div", "", items.indexOf(sought) >= PAGE && make("ol", "", ...rowsOf(sought)), list, more);
}

function itemRow(item, largest, sought) {
  const bar = make("div", "bar");
  bar.style.width = `${(100 * Math.max(item.share ?? item.mi, 0)) / largest}%`;
  const name = make("span", "", item.level ? link(item) : item.name, ...marks(item));
  const style = `${item.stem ? "under" : ""} ${item === sought ? "found" : ""}`;
  if (item.above.isSpare || item.words) return make("li", style, name);
  bar.title = `Mutual information: ${item.mi.toFixed(3)} nats`;
  return make("li", `item ${style}`, name, bar, item.share > 0 && make("span", "value", `${(100 * item.share).toFixed(1)}%`));
}

function profiles(factor) {
  if (!factor.profiles?.length) return [];
  return [
    make("h4", "", "The model's answers, by state of the factor"),
    make("div", "states", ...factor.states.map((state) => make("small", "", state))),
    ...factor.profiles.flatMap((scale) => [
      make("div", "keys", ...scale.answers.map((x, i) => coloured(make("span", "key", x), scale.colours[i]))),
      ...scale.columns.map(([stem, label, states], i) => make("div", "profile",
        stem && stem !== scale.columns[i - 1]?.[0] && make("div", "stem", stem),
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
    make("h4", "", "Typical passages"),
    ...factor.documents.map(([source, pieces]) => make("blockquote", "",
      ...pieces.map((piece, i) => (i % 2 ? make("mark", "", piece) : piece)),
      make("small", "", source))),
  ];
}

onKeys(panel, {
  ArrowLeft: () => openInPanel(parentOf(selected.level ? selected : selected.above)),
  ArrowRight: () => selected.level > 1 && openInPanel(selected.visited ?? selected.children[0]),
});
