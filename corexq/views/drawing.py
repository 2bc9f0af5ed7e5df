"""A latent tree as a Graphviz drawing, from its roots on the left to its columns on the right."""

from corexq.common.options import whole_number
from corexq.tree import ExtraEdge, Node
from corexq.views import dot
from corexq.views.outline import (
    ANCHOR,
    LOW_SUPPORT,
    POLE,
    Outline,
    has_low_support,
    marked,
)
from corexq.views.palette import ALERT, FAINT, INK, MUTED, SLATE, tint
from corexq.views.picture import Drawing
from corexq.views.ranks import Ranks, TextRun
from corexq.views.stems import kept_apart
from corexq.views.text import clean, clip, count, length, wrap

_ROWS = 80  # a tree with more columns than this shows only each factor's strongest
_EXTRA_EDGES = 15  # more would hide the tree
_WORDS = 7  # about one line of a topic's box
_LINE = 72  # letters
_NOTE_LINE = 64
_NOTE = "#fffbe6"  # the fill of a topic of comments
_NAME = 96  # letters of a factor's name
_BOX_LINE = 26  # bold letters in a line of a factor's box
_UPPER_BOX_LINE = 18  # narrower, since each layer adds to the width
_SMALL_BOX_LINE = 32
_FOLDED_BOX_LINE = 48
_THINNEST, _THICKEST = 0.6, 5.0  # points
_LOOSE = {"style": "rounded,dashed", "color": FAINT, "margin": "0.1,0.08"}
_BARE = {"color": "transparent", "margin": "0.06,0.015"}


def draw_outline(outline: Outline, top: int | None = None, folded: bool = False) -> Drawing:
    """Draw a tree, with a colour per branch and edges as wide as their mutual information.

    `top` is the most columns or words to show for each factor. By default, that is all of them
    in a small tree and the strongest few in a large one. A `folded` tree shows no columns.
    """
    return Drawing(
        _TreeGraph(outline, top, folded and not outline.of_words).source(), outline.tree.edges()
    )


def node_id(level: int, position: int) -> str:
    """The id of a node in the DOT source and in the SVG."""
    return f"n{level}_{position}"


class _TreeGraph:
    """One drawing in the making."""

    def __init__(self, outline: Outline, top: int | None, folded: bool) -> None:
        self.outline, self.top, self.folded = outline, top, folded
        self.tree = tree = outline.tree
        self.words = outline.of_words
        self.shown = self._strongest([[] if folded else own for own in outline.children[1]], top)
        self.leaves = [tree.levels[0][position] for group in self.shown for position in group]
        drawn_leaves = {position for group in self.shown for position in group}
        extra = sorted(tree.extra_edges, key=lambda edge: -edge.mi)
        self.extra_edges = [edge for edge in extra if edge.column in drawn_leaves][:_EXTRA_EDGES]
        self.factors = [node for level in tree.levels[1:] for node in level]
        # A factor shares everything with a parent that is only its copy, which says nothing.
        self.linked = [] if self.words else self.leaves[:]
        self.linked += [
            node
            for level in range(1, len(tree.levels))
            for node in tree.levels[level]
            if node.parent >= 0 and not outline.is_relay(level + 1, node.parent)
        ]
        self.short_names = kept_apart((n for own in outline.names[1:] for n in own), _NAME)
        self.largest_mi = max((node.mi for node in self.linked), default=0.0)
        self.graph = dot.new_graph("tree", rankdir="LR", nodesep="0.03", ranksep="0.45")
        self.graph.node_attr.update(shape="box", height="0", width="0")
        self.graph.edge_attr.update(arrowhead="none")
        self.ranks = Ranks()
        self.stems_written: set[str] = set()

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
        for level, position in self.outline.roots:
            node = self.tree.levels[level][position]
            if node.dead and not node.title and not self.outline.children[level][position]:
                empty += 1
            else:
                self._add_factor(level, position)
        if empty:
            lines = [[TextRun(f"{count(empty, 'dead topic')} with no words", MUTED)]]
            self.ranks.add(1, "unattached", lines, "unattached", _LOOSE)
        self._add_unattached()
        self._add_unlinked_topics()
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
        facts = self.outline.facts(level, position)
        style = {
            "style": "rounded,filled,dashed" if node.dead else "rounded,filled",
            "color": colour,
            "fillcolor": tint(colour, 0.12),
            "tooltip": dot.tooltip(f"{node.name}: {name} · TC {node.tc:.2f} nats"),
        }
        if level == 1 and self.words:
            lines = self._topic_lines(position)
            group = node.parent if self.outline.roots.count((1, position)) == 0 else -1
            self.ranks.add(1, here, lines, group, style | {"margin": "0.1,0.04"})
            return
        room = _UPPER_BOX_LINE if level > 1 else _FOLDED_BOX_LINE if self.folded else _BOX_LINE
        name = self.short_names[name]
        lines = [[TextRun(line, bold=True)] for line in wrap(name, room, len(name))]
        if level == 1 and self.folded:
            lines[-1].append(TextRun(self.outline.size(1, position), MUTED, 9))
            lines += [[TextRun(text, INK, 9)] for text in self._high_end(position, room + 16)]
            self.ranks.add(1, here, lines, node.parent, style | {"margin": "0.1,0.04"})
        else:
            ends = self._high_end(position, _SMALL_BOX_LINE) if level == 1 else []
            lines += [[TextRun(text, INK, 9)] for text in ends] + [[TextRun(facts, MUTED, 9)]]
            self.ranks.add(level, here, lines, here, style | {"margin": "0.1,0.06"})
        if level == 1:
            self._add_columns(position)
            self._add_linked_topics(position)
            return
        for child in children:
            self._add_branch(here, level - 1, child)

    def _add_branch(self, parent: str, level: int, position: int) -> None:
        """A relay has no box: the line runs through a gap in its rank, on to what it relays."""
        shown, levels = self.outline.shown_as(level, position), self.tree.levels
        style, tail = self._edge_style(levels[level][position], *shown), f"{parent}:e"
        while (level, position) != shown:
            gap = f"{node_id(level, position)}_gap"
            self.ranks.add(level, gap, [[TextRun("", size=2)]], gap, _BARE)
            self.graph.edge(tail, f"{gap}:w", **style)
            tail, style = f"{gap}:w", style | {"weight": "50"}
            level, position = level - 1, self.outline.children[level][position][0]
        self._add_factor(*shown)
        self.graph.edge(tail, f"{node_id(*shown)}:w", **style)

    def _high_end(self, factor: int, room: int) -> list[str]:
        """Lines with the answer that high scores lean to, and its column if the name omits it."""
        outline = self.outline
        for leaf in outline.telling(factor)[:1]:
            if not outline.towards(leaf):
                break
            lines = wrap(f"High: {outline.direction(leaf)}", room, 2)
            if not outline.is_named_after(leaf):
                lines += wrap(f"on “{outline.wording.brief(leaf.name, 64)}”", room, 3)
            return lines
        return []

    def _add_columns(self, factor: int) -> None:
        here, colour = node_id(1, factor), self.outline.colours[1][factor]
        places = {id(self.tree.levels[0][child]): child for child in self.shown[factor]}
        batteries = self.outline.batteries([self.tree.levels[0][c] for c in self.shown[factor]])
        for number, (stem, leaves) in enumerate(batteries):
            if has_heading := bool(stem) and len(leaves) > 1:
                self._add_stem(f"{here}_stem{number}", leaves[0])
            for leaf in leaves:
                self._add_column(place := places[id(leaf)], has_heading)
                style = self._edge_style(leaf, 0, place)
                self.graph.edge(f"{here}:e", f"{node_id(0, place)}:w", **style)
        if (hidden := len(self.outline.children[1][factor]) - len(places)) and not self.folded:
            more = f"{here}_more"
            self.ranks.add(0, more, [[TextRun(f"+{hidden:,} more", MUTED, 10)]], factor, _BARE)
            self.graph.edge(f"{here}:e", f"{more}:w", color=colour, style="dotted")

    def _add_linked_topics(self, factor: int) -> None:
        """Among the factor's columns, or in a folded tree, right below its box."""
        outline, colour = self.outline, self.outline.colours[1][factor]
        for place, topic in outline.topics_of(factor):
            name = f"{'↳ ' * self.folded}“{topic.name}”"
            runs = [TextRun(line, bold=True) for line in wrap(name, _FOLDED_BOX_LINE, len(name))]
            words = [clip(word, 24) for word in topic.words if word not in topic.name.split(", ")]
            runs += [
                TextRun(line.rstrip(","), MUTED, 9) for line in _packed(words, ", ", _NOTE_LINE)[:1]
            ]
            runs += [
                TextRun(line, INK, 9)
                for line in wrap(" · ".join(outline.topic_facts(topic)), _NOTE_LINE)
            ]
            if len({own.column for own in outline.topics}) > 1:
                question = outline.wording.full(topic.column)
                runs += [TextRun(line, MUTED, 9) for line in wrap(question, _NOTE_LINE)]
            style = {"style": "filled", "color": colour, "fillcolor": _NOTE, "margin": "0.1,0.04"}
            group = outline.factors[factor].parent if self.folded else factor
            self.ranks.add(
                int(self.folded), node_id(0, place), [[run] for run in runs], group, style
            )
            if not self.folded:
                ends = f"{node_id(1, factor)}:e", f"{node_id(0, place)}:w"
                dashes = "dashed" if topic.effect < 0 else None
                self.graph.edge(*ends, color=colour, penwidth="1.5", style=dashes)

    def _add_unlinked_topics(self) -> None:
        loose, room = [topic for _, topic in self.outline.topics_of(-1)], _NOTE_LINE
        short = kept_apart((topic.name for topic in loose), room - 8)
        for number, column in enumerate(dict.fromkeys(topic.column for topic in loose)):
            own = [topic for topic in loose if topic.column == column]
            heading = (
                f"Topics that go with no factor, in {count(round(own[0].n), 'comment')} on "
                f"“{self.outline.wording.full(column)}”"
            )
            lines = [[TextRun(line, MUTED, 10, bold=True)] for line in wrap(heading, room - 8, 4)]
            listed = [f"{short[topic.name]} {topic.share:.1%}" for topic in own]
            lines += [[TextRun(line, MUTED, 10)] for line in _packed(listed, " · ", room)]
            name = f"unlinked{number}"
            self.ranks.add(int(self.folded), name, lines, name, _LOOSE)

    def _add_stem(self, name: str, leaf: Node) -> None:
        """The question above a battery's items: whole the first time, and then as a reminder."""
        stem = self.outline.wording.stem(leaf.name)
        lines = wrap(stem, _LINE + 8, lines=4)
        if stem in self.stems_written:
            lines = [self.outline.wording.stem(leaf.name, _LINE - 12)]
        self.stems_written.add(stem)
        runs = [[TextRun(line, SLATE, 9, bold=True)] for line in lines]
        self.ranks.add(0, name, runs, leaf.parent, _BARE | {"tooltip": dot.tooltip(stem)})

    def _edge_style(self, node: Node, level: int, position: int) -> dict[str, str | None]:
        """Of the edge from `node` to its parent, in the colour of what it leads to."""
        share = max(node.mi, 0) / self.largest_mi if self.largest_mi > 0 else 0
        strength = 0.35 if has_low_support(node) else 0.85
        return {
            "color": tint(self.outline.colours[level][position], strength),
            "penwidth": f"{_THINNEST + share * (_THICKEST - _THINNEST):.2f}",
            "style": "dashed" if node.sign < 0 else None,
            "tooltip": f"{node.mi:.3f} nats",
        }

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

    def _add_column(self, position: int, is_under_stem: bool) -> None:
        node, wording = self.tree.levels[0][position], self.outline.wording
        full = wording.full(node.name)
        label = wording.brief(node.name, _LINE - 8)
        if is_under_stem or label == wording.gist(node.name):
            label = wording.gist(node.name, int(2.3 * _LINE))
        lines = [
            [TextRun(line, indented=is_under_stem)] for line in wrap(marked(node, label), _LINE)
        ]
        if node.sign < 0:
            lines[-1].append(TextRun("(R)", self.outline.colours[0][position], 9))
        if wording.own(node.name) and length(node.name) <= 16:
            lines[-1].append(TextRun(node.name, MUTED, 9))
        if node.support is not None and node.support < 1:
            lines[-1].append(_support(node))
        style = _BARE | {"tooltip": dot.tooltip(full)}
        self.ranks.add(0, node_id(0, position), lines, node.parent, style)

    def _topic_lines(self, position: int) -> list[list[TextRun]]:
        topic = self.tree.levels[1][position]
        words = [self.tree.levels[0][child] for child in self.shown[position]]
        listed = [clip(self.outline.caption(word), 40) for word in words]
        colour = MUTED if topic.dead else INK
        if title := topic.title or topic.label:
            name = self.short_names[clean(title)]
            others = [word for word in listed if word != name]
            beside, *rest = _packed(others, ", ", _LINE - 8 - length(name)) or [""]
            if not self.top:  # only words that were asked for get a second line
                beside, rest = beside.rstrip(","), []
            lines = [[TextRun(name, colour, bold=True), TextRun(beside, SLATE, 10)]]
            lines += [[TextRun(line, SLATE, 10)] for line in rest]
        else:
            lines = [[TextRun(line, colour)] for line in _packed(listed or ["no words"], ", ")]
        if topic.share is not None:
            lines[0].insert(0, TextRun(f"{topic.share:.1%}", colour, bold=True))
        if topic.support is not None:
            lines[-1].append(_support(topic))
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
        room = 3 * _LINE * (not self.folded)
        short = kept_apart((self.outline.caption(node, 48) for node in loose[:room]), _LINE - 10)
        for node in loose[:room]:
            support = "" if node.support in (None, 1) else f" ({node.support:.0%})"
            listed.append(short[self.outline.caption(node, 48)] + support)
            room -= length(listed[-1]) + 3
            if room < 0:
                break
        if len(loose) > len(listed) > 0:
            listed.append(f"+{len(loose) - len(listed):,} more")
        heading = f"Unattached: {count(len(loose), 'column')} that no factor explains"
        lines = [[TextRun(heading, MUTED, 10, bold=True)]]
        lines += [[TextRun(line, MUTED, 10)] for line in _packed(listed, " · ")]
        self.ranks.add(int(self.folded), "unattached", lines, "unattached", _LOOSE)

    def _legend(self) -> list[tuple[str, str]]:
        entries = []
        if self.largest_mi > 0:
            meaning = "Width shows how close the link is (mutual information)"
            entries.append((dot.stroke(_THICKEST), meaning))
        if any(node.sign < 0 for node in self.linked):
            mark = " (R)" if any(node.sign < 0 for node in self.leaves) and not self.words else ""
            meaning = f"Reversed{mark}: falls as its factor rises"
            entries.append((dot.stroke(2, dashed=True), meaning))
        if linked := {topic.column for topic in self.outline.topics if topic.factor >= 0}:
            on = f" on “{clip(self.outline.wording.full(min(linked)), 60)}”" * (len(linked) == 1)
            meaning = f"A topic of the comments{on}. Its writers are compared with other writers."
            entries.append((dot.sign("“ ”"), meaning))
        if self.extra_edges:
            entries.append((dot.stroke(1, FAINT), "Light line: a column also reflects that factor"))
        if any(node.pole for node in self.leaves):
            entries.append((dot.sign(POLE), "No known direction: the answer that scores highest"))
        if any(node.support is not None for node in self.factors):
            entries.append(
                (dot.sign("%"), "Last figure: support, or overlap with its match in refits")
            )
        if any(node.anchor for node in self.leaves):
            entries.append((dot.sign(ANCHOR), "Anchor: placed here in advance"))
        if not self.folded and any(node.support not in (None, 1) for node in self.tree.levels[0]):
            meaning = "Support: share of resamples that agree with a placement, unless all do"
            if any(map(has_low_support, self.leaves)):
                meaning += f"; red below {LOW_SUPPORT:.0%}"
            entries.append((dot.sign("%"), meaning))
        if any(node.dead for node in self.factors):
            meaning = "Dead topic (grey, dashed): explains next to nothing"
            entries.append((dot.stroke(1, FAINT, dashed=True), meaning))
        if any(node.share is not None for node in self.factors):
            meaning = f"Share of {self.outline.base}. A document can have several topics."
            entries.append((dot.sign("%", INK), meaning))
        elif self.factors and not self.words:
            meaning = "Strength: how much of what its parts share a factor explains (TC)"
            entries.append((dot.NO_SAMPLE, meaning))
        return entries


def _support(node: Node) -> TextRun:
    return TextRun(f"{node.support:.0%}", ALERT if has_low_support(node) else MUTED, 9)


def _packed(items: list[str], separator: str, room: int = _LINE) -> list[str]:
    """`items` in lines, none of them split."""
    lines = items[:1]
    for item in items[1:]:
        if length(lines[-1] + separator + item) <= room:
            lines[-1] += separator + item
        else:
            lines[-1] += separator.rstrip()
            lines.append(item)
    return lines
