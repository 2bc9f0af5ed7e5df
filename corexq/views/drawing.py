"""A latent tree as a Graphviz drawing, from its roots on the left to its columns on the right."""

from corexq.common.options import whole_number
from corexq.tree import ExtraEdge, Node, Tree
from corexq.views import dot
from corexq.views.naming import Labels, Names
from corexq.views.outline import ANCHOR, LOW_SUPPORT, POLE, Outline
from corexq.views.palette import ALERT, FAINT, INK, MUTED, tint
from corexq.views.picture import Drawing
from corexq.views.ranks import Ranks, TextRun
from corexq.views.text import clean, clip, count, length, wrap

_ROWS = 80  # a tree with more columns than this shows only each factor's strongest
_EXTRA_EDGES = 15  # more would hide the tree
_WORDS = 7  # about one line of a topic's box
_LINE = 80  # letters
_THINNEST, _THICKEST = 0.6, 5.0  # points
_LOOSE = {"style": "rounded,dashed", "color": FAINT, "margin": "0.1,0.08"}
_BARE = {"color": "transparent", "margin": "0.06,0"}


def draw_tree(
    tree: Tree, labels: Labels | None = None, names: Names | None = None, top: int | None = None
) -> Drawing:
    """Draw `tree`, with a colour per branch and edges as wide as their mutual information.

    Parameters
    ----------
    labels : mapping, Series, or DataFrame with `column` and `label`
        The wording to show for columns.
    names : list or mapping
        Names for the first layer's factors in order, or for any factors by id.
    top : int
        The most columns or words to show for each factor. By default, all of them in a
        small tree and the strongest few in a large one.
    """
    return draw_outline(Outline(tree, labels, names), top)


def draw_outline(outline: Outline, top: int | None = None) -> Drawing:
    """`draw_tree`, for a tree that already has its names."""
    return Drawing(_TreeGraph(outline, top).source(), outline.tree.edges())


def node_id(level: int, position: int) -> str:
    """The id of a node in the DOT source and in the SVG."""
    return f"n{level}_{position}"


class _TreeGraph:
    """One drawing in the making."""

    def __init__(self, outline: Outline, top: int | None) -> None:
        self.outline = outline
        self.tree = tree = outline.tree
        self.words = outline.of_words
        self.shown = self._strongest(outline.children[1], top)
        self.leaves = [tree.levels[0][position] for group in self.shown for position in group]
        drawn_leaves = {position for group in self.shown for position in group}
        extra = sorted(tree.extra_edges, key=lambda edge: -edge.mi)
        self.extra_edges = [edge for edge in extra if edge.column in drawn_leaves][:_EXTRA_EDGES]
        self.factors = [node for level in tree.levels[1:] for node in level]
        drawn = self.factors if self.words else self.leaves + self.factors
        self.linked = [node for node in drawn if node.parent >= 0]
        # A factor shares everything with a parent that is only its copy, which says nothing.
        copied = {
            id(tree.levels[level - 1][children[0]])
            for level in range(2, len(tree.levels))
            for children in outline.children[level]
            if len(children) == 1
        }
        self.mis = {id(node): node.mi for node in self.linked if id(node) not in copied}
        self.largest_mi = max(self.mis.values(), default=0.0)
        self.graph = dot.new_graph("tree", rankdir="LR", nodesep="0.04", ranksep="0.8")
        self.graph.node_attr.update(shape="box", height="0", width="0")
        self.graph.edge_attr.update(arrowhead="none")
        self.ranks = Ranks()

    def _strongest(self, groups: list[list[int]], top: int | None) -> list[list[int]]:
        if top is not None:
            whole_number("top", top, 1)
            return [group[:top] for group in groups]
        if self.words:
            return [group[:_WORDS] for group in groups]
        if sum(map(len, groups)) <= _ROWS:
            return groups
        top = min(10, max(3, _ROWS // len(groups) - 1))
        # "+1 more" would take the room of the column that it hides.
        return [group if len(group) == top + 1 else group[:top] for group in groups]

    def source(self) -> str:
        if all(node.dead for node in self.factors):
            self._add_nothing_found()
        empty = 0
        for level in reversed(range(1, len(self.tree.levels))):
            for position, node in enumerate(self.tree.levels[level]):
                if node.parent >= 0:
                    continue
                if node.dead and not node.title and not self.outline.children[level][position]:
                    empty += 1
                else:
                    self._add_factor(level, position)
        if empty:
            lines = [[TextRun(f"{count(empty, 'dead topic')} with no words", MUTED)]]
            self.ranks.add(1, "unattached", lines, "unattached", _LOOSE)
        self._add_unattached()
        for edge in self.extra_edges:
            self._add_extra_edge(edge)
        self.ranks.write(self.graph)
        if entries := self._legend():
            self.graph.attr(label=dot.legend(entries))
        return self.graph.source

    def _add_factor(self, level: int, position: int) -> None:
        node, colour = self.tree.levels[level][position], self.outline.colours[level][position]
        name, here = self.outline.names[level][position], node_id(level, position)
        children = self.outline.children[level][position]
        facts = f"TC {node.tc:.2f} · {self.outline.size(level, position)}"
        if level > 1 and len(children) == 1 and not self.words:
            facts = "has no close sibling"
        style = {
            "style": "rounded,filled,dashed" if node.dead else "rounded,filled",
            "color": colour,
            "fillcolor": tint(colour, 0.12),
            "tooltip": dot.tooltip(f"{node.name}: {name} · {facts}"),
        }
        if level == 1 and self.words:
            lines = self._topic_lines(position)
            self.ranks.add(1, here, lines, node.parent, style | {"margin": "0.1,0.05"})
            return
        lines = [[TextRun(line, size=12, bold=True)] for line in wrap(name, 26, lines=4)]
        lines.append([TextRun(facts, MUTED, 9.5)])
        self.ranks.add(level, here, lines, here, style | {"margin": "0.12,0.08"})
        for child in self.shown[position] if level == 1 else children:
            if level == 1:
                self._add_column(child)
            else:
                self._add_factor(level - 1, child)
            self._add_edge(here, level - 1, child)
        if level == 1 and (hidden := len(children) - len(self.shown[position])):
            more = f"{here}_more"
            self.ranks.add(0, more, [[TextRun(f"+{hidden:,} more", MUTED, 10)]], position, _BARE)
            self.graph.edge(f"{here}:e", f"{more}:w", color=colour, style="dotted")

    def _add_edge(self, parent: str, level: int, position: int) -> None:
        node = self.tree.levels[level][position]
        share = max(self.mis.get(id(node), 0), 0) / self.largest_mi if self.largest_mi > 0 else 0
        self.graph.edge(
            f"{parent}:e",
            f"{node_id(level, position)}:w",
            color=tint(
                self.outline.colours[level][position], 0.35 if _has_low_support(node) else 0.85
            ),
            penwidth=f"{_THINNEST + share * (_THICKEST - _THINNEST):.2f}",
            style="dashed" if node.sign < 0 else None,
            tooltip=f"{node.mi:.3f} nats",
        )

    def _add_extra_edge(self, edge: ExtraEdge) -> None:
        self.graph.edge(
            f"{node_id(1, edge.factor)}:e",
            f"{node_id(0, edge.column)}:w",
            color=tint(self.outline.colours[1][edge.factor], 0.4),
            penwidth=f"{_THINNEST + 0.2:.2f}",
            style="dashed" if edge.sign < 0 else None,
            tooltip=f"{edge.mi:.3f} nats beyond its own factor",
            weight="0",
        )

    def _add_column(self, position: int) -> None:
        node = self.tree.levels[0][position]
        full = self.outline.wording.full(node.name)
        lines = [[TextRun(line)] for line in wrap(self.outline.caption(node), _LINE)]
        if node.sign < 0:
            lines[-1].append(TextRun("(R)", self.outline.colours[0][position], 9))
        if full != clean(node.name) and length(node.name) <= 16:
            lines[-1].append(TextRun(node.name, MUTED, 9))
        if node.support is not None:
            lines[-1].append(
                TextRun(f"{node.support:.0%}", ALERT if _has_low_support(node) else MUTED, 9)
            )
        style = _BARE | {"tooltip": dot.tooltip(full)}
        self.ranks.add(0, node_id(0, position), lines, node.parent, style)

    def _topic_lines(self, position: int) -> list[list[TextRun]]:
        topic = self.tree.levels[1][position]
        words = [self.tree.levels[0][child] for child in self.shown[position]]
        listed = [clip(self.outline.caption(word), 40) for word in words]
        colour = MUTED if topic.dead else INK
        lines = [[TextRun(line, colour)] for line in _packed(listed or ["no words"], ", ")]
        if topic.title:
            lines[0].insert(0, TextRun(clip(clean(topic.title), 60), colour, bold=True))
        lines[-1].append(TextRun(f"TC {topic.tc:.2f}", MUTED, 9))
        return lines

    def _add_nothing_found(self) -> None:
        heading = f"No {self.outline.noun} was found"
        reason = f"No group of {self.tree.leaves} shares more than chance would give."
        lines = [[TextRun(heading, size=14, bold=True)], [TextRun(reason, MUTED)]]
        rank = 1 if self.words else 0
        self.ranks.add(rank, "nothing", lines, "nothing", _BARE | {"margin": "0.1,0.05"})

    def _add_unattached(self) -> None:
        loose = [node for node in self.tree.levels[0] if node.parent < 0]
        if not loose or self.words:
            return
        listed: list[str] = []
        room = 3 * _LINE
        for node in loose:
            support = "" if node.support is None else f" ({node.support:.0%})"
            listed.append(clip(self.outline.caption(node, 48), _LINE - 10) + support)
            room -= length(listed[-1]) + 3
            if room < 0:
                break
        if len(loose) > len(listed):
            listed.append(f"+{len(loose) - len(listed):,} more")
        heading = f"Unattached: {count(len(loose), 'column')} that no factor explains"
        lines = [[TextRun(heading, MUTED, 10, bold=True)]]
        lines += [[TextRun(line, MUTED, 10)] for line in _packed(listed, " · ")]
        self.ranks.add(0, "unattached", lines, "unattached", _LOOSE)

    def _legend(self) -> list[tuple[str, str]]:
        entries = []
        if self.largest_mi > 0:
            meaning = f"Width shows mutual information; the widest is {self.largest_mi:.2f} nats"
            entries.append((dot.stroke(_THICKEST), meaning))
        if any(node.sign < 0 for node in self.linked):
            mark = " (R)" if any(node.sign < 0 for node in self.leaves) and not self.words else ""
            meaning = f"Reversed{mark}: falls as its factor rises"
            entries.append((dot.stroke(2, dashed=True), meaning))
        if self.extra_edges:
            entries.append((dot.stroke(1, FAINT), "Light line: a column also reflects that factor"))
        if any(node.pole for node in self.leaves):
            entries.append((dot.span(POLE), "No known direction: the answer that scores highest"))
        if any(node.anchor for node in self.leaves):
            entries.append((dot.span(ANCHOR), "Anchor: placed here in advance"))
        if any(node.support is not None for node in self.tree.levels[0]):
            meaning = "Support: share of resamples that agree with this placement"
            if any(map(_has_low_support, self.leaves)):
                meaning += f"; red below {LOW_SUPPORT:.0%}"
            entries.append((dot.span("%", MUTED, 9.5, bold=True), meaning))
        if any(node.dead for node in self.factors):
            meaning = "Dead topic (grey, dashed): explains next to nothing"
            entries.append((dot.stroke(1, FAINT, dashed=True), meaning))
        if self.factors:
            meaning = "Total correlation explained, in nats"
            entries.append((dot.span("TC", MUTED, 9.5, bold=True), meaning))
        return entries


def _has_low_support(node: Node) -> bool:
    return node.support is not None and node.support < LOW_SUPPORT


def _packed(items: list[str], separator: str) -> list[str]:
    """`items` in lines, none of them split."""
    lines = items[:1]
    for item in items[1:]:
        if length(lines[-1] + separator + item) <= _LINE - 8:
            lines[-1] += separator + item
        else:
            lines[-1] += separator.rstrip()
            lines.append(item)
    return lines
