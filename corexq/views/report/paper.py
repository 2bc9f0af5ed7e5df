"""The tree for paper, and for a narrow screen that runs no scripts."""

import re
from typing import NamedTuple

from markupsafe import Markup

from corexq.tree import Node
from corexq.views.drawing import draw_outline
from corexq.views.outline import Outline, marked
from corexq.views.report.tables import code_of

_PAGE = 525, 660  # points for a drawing that both A4 and Letter have, with the report's margins
_SMALLEST_SCALE = 0.79  # of a drawing, whose smallest text is 9 points and must stay over 7
_MOST_NAMES = 10_000
_WORDS = 12  # per topic


class Branch(NamedTuple):
    """A factor, with the factors under it or else its columns as running text."""

    name: str
    facts: str
    colour: str
    branches: list["Branch"]
    texts: list[tuple[str, str]]  # a stem, and the columns that share it


def drawing_size(svg: str) -> tuple[float, float]:
    """The width and height of an SVG from Graphviz, in points."""
    width, height = re.findall(r'"([\d.]+)pt"', svg[: svg.index(">")])
    return float(width), float(height)


def printed_width(svg: str) -> int | None:
    """The points for a drawing on paper, or None if it would be too small to read."""
    width, height = drawing_size(svg)
    scale = min(1, _PAGE[0] / width, _PAGE[1] / height)
    return int(width * scale) if scale >= _SMALLEST_SCALE else None


def overview_of(outline: Outline) -> tuple[Markup, int] | None:
    """The folded drawing and its width, if the tree has branches and that can be read."""
    if outline.of_words or all(level == 1 for level, _ in outline.roots):
        return None
    svg = draw_outline(outline, folded=True).svg("paper-")
    return (Markup(svg), width) if (width := printed_width(svg)) else None  # its text is escaped


def branches_of(outline: Outline) -> list[Branch]:
    """The tree from its roots down, and then the columns that have no factor."""
    groups = len(outline.factors) + 1
    top = max(1, len(outline.leaves))
    top = _WORDS if outline.of_words else top if top <= _MOST_NAMES else _MOST_NAMES // groups + 1

    def branch(level: int, position: int) -> Branch:
        level, position = outline.shown_as(level, position)
        children = outline.children[level][position]
        return Branch(
            outline.names[level][position],
            outline.facts(level, position),
            outline.colours[level][position],
            [branch(level - 1, child) for child in children if level > 1],
            _texts(outline, [outline.leaves[child] for child in children if level == 1], top)
            + [
                (f"“{own.name}”", ", and ".join(outline.topic_facts(own)))
                for _, own in outline.topics_of(position)
                if level == 1
            ],
        )

    roots = [branch(level, j) for level, j in outline.roots if outline.children[level][j]]
    loose = [leaf for leaf in outline.leaves if leaf.parent < 0 and not outline.of_words]
    unattached = Branch(
        "Unattached", "no factor explains these", "", [], _texts(outline, loose, top)
    )
    return roots + [unattached] * bool(loose)


def _texts(outline: Outline, leaves: list[Node], top: int) -> list[tuple[str, str]]:
    def entry(leaf: Node) -> str:
        code = code_of(outline, leaf.name)
        label = marked(leaf, outline.wording.gist(leaf.name, 200))
        return label + f" [{code}]" * bool(code) + " (R)" * (leaf.sign < 0)

    batteries = outline.batteries(leaves[:top])
    texts = [(stem, " · ".join(map(entry, own))) for stem, own in batteries]
    if len(leaves) > top and not outline.of_words:
        texts.append(("", f"+{len(leaves) - top:,} more"))
    return texts
