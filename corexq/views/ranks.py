"""Boxes of text in ranks from left to right, each rank flush and in the order given."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import graphviz

from corexq.views import dot
from corexq.views.palette import INK
from corexq.views.text import length

_GAP = 5  # between groups, in units of the graph's nodesep
_INDENT = "\u2003"  # an em space


class TextRun(NamedTuple):
    """A stretch of text in one style."""

    text: str
    colour: str = INK
    size: float = 11
    bold: bool = False
    indented: bool = False

    def markup(self) -> str:
        return _INDENT * self.indented + dot.span(self.text, self.colour, self.size, self.bold)

    def width(self) -> float:
        """Roughly, in points, in the widest of the fonts that Graphviz may find."""
        ems = sum(map(_em_width, self.text + "  ")) + self.indented
        return ems * self.size * (1.27 if self.bold else 1.14)


def _em_width(letter: str) -> float:
    if letter in " fijlrtI.,:;'!()/-":
        return 0.28
    if letter in "mwMW%@…★" or length(letter) == 2:
        return 0.95
    return 0.7 if letter.isupper() else 0.56


@dataclass(frozen=True)
class _Box:
    name: str
    lines: list[list[TextRun]]
    group: object
    style: dict[str, str]


class Ranks:
    """Collects the nodes of a left-to-right graph."""

    def __init__(self) -> None:
        self._ranks: dict[int, list[_Box]] = defaultdict(list)

    def add(
        self, rank: int, name: str, lines: list[list[TextRun]], group: object, style: dict[str, str]
    ) -> None:
        """Put a box at the foot of `rank`, after a gap if the one above is of another `group`."""
        self._ranks[rank].append(_Box(name, lines, group, style))

    def write(self, graph: graphviz.Digraph) -> None:
        """Add the boxes to `graph`."""
        for boxes in self._ranks.values():
            # Graphviz centres the nodes of a rank, so only equal widths line up their ends.
            width = max(sum(run.width() for run in line) for box in boxes for line in box.lines)
            with graph.subgraph(graph_attr={"rank": "same"}) as rank:
                for box in boxes:
                    rows = [[dot.line(*map(TextRun.markup, line))] for line in box.lines]
                    rank.node(box.name, dot.table(rows, width), id=box.name, **box.style)
                for above, below in pairwise(boxes):
                    gap = 1 if above.group == below.group else _GAP
                    rank.edge(above.name, below.name, style="invis", minlen=str(gap))
