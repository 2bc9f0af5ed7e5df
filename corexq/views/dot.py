"""Pieces of DOT source in which users' text stays text."""

import html
from collections.abc import Iterable, Sequence

import graphviz

from corexq.views.palette import INK, MUTED
from corexq.views.text import clean, clip

# The first three have the same metrics, so most readers see the letters at their own width.
FONT = "Arial,Liberation Sans,Helvetica,DejaVu Sans,sans-serif"
# The colour of a space that closes every line, whose place in an SVG tells how wide the line is.
LINE_END = "#fffffe"
NO_SAMPLE = '<table border="0"><tr><td></td></tr></table>'


def new_graph(name: str, **attributes: str) -> graphviz.Digraph:
    """An empty graph in the house style. Give its nodes ids such as "n0", never users' text."""
    font = {"fontname": FONT, "fontsize": "11", "fontcolor": INK}
    page = {"bgcolor": "white", "pad": "0.2", "labelloc": "b", "labeljust": "l"}
    return graphviz.Digraph(
        name, graph_attr=font | page | attributes, node_attr=font, edge_attr=font
    )


def tooltip(text: object) -> str:
    """`text` as the value of a `tooltip` attribute, whose backslashes Graphviz reads twice."""
    return graphviz.escape(graphviz.escape(clip(clean(text), 1000).replace("&", "&amp;")))


def span(text: str, colour: str = INK, size: float = 11, bold: bool = False) -> str:
    """`text` as markup for a `line`."""
    escaped = html.escape(clean(text) or " ").replace("\\", "\\\\").replace("]", "&#93;")
    if bold:
        escaped = f"<b>{escaped}</b>"
    return f'<font color="{colour}" point-size="{size}">{escaped}</font>'


def line(*spans: str) -> str:
    """Markup for a line of text that keeps its width in any font."""
    return "  ".join(spans) + span(" ", LINE_END, 2)


def table(
    rows: Iterable[Sequence[str]], width: float = 0, padding: int = 0, align: str = "left"
) -> str:
    """A label made of rows of cells of markup, at least `width` points wide."""
    body = "".join(
        "<tr>" + "".join(f'<td align="{align}">{cell}</td>' for cell in row) + "</tr>"
        for row in rows
    )
    # Some fonts are taller than others, so lines need a gap.
    spacing = int(body.count("<tr>") > 1)
    sizes = f'cellspacing="{spacing}" cellpadding="{padding}" width="{round(width)}"'
    return f'<<table border="0" {sizes}>{body}</table>>'


def stroke(thickness: float, colour: str = MUTED, dashed: bool = False) -> str:
    """Markup for a short sample of an edge, for `legend`."""
    height = max(1, round(thickness))
    fills = [colour, "white", colour, "white", colour] if dashed else [colour]
    widths = [6, 3, 6, 3, 6] if dashed else [24]
    cells = "".join(
        f'<td bgcolor="{fill}" width="{width}" height="{height}" fixedsize="true"></td>'
        for fill, width in zip(fills, widths, strict=True)
    )
    size = f'width="{sum(widths)}" height="{height}" fixedsize="true"'
    return f'<table border="0" cellspacing="0" cellpadding="0" {size}><tr>{cells}</tr></table>'


def sign(text: str, colour: str = MUTED) -> str:
    """Markup for a mark such as ★, for `legend`."""
    return line(span(text, colour, 9, bold=True))


def legend(entries: Iterable[tuple[str, str]]) -> str:
    """A graph's `label`, from pairs of a sample (markup) and its meaning (text)."""
    rows = [(sample, line(span(meaning, MUTED, 9))) for sample, meaning in entries]
    return table([(NO_SAMPLE, NO_SAMPLE), *rows], padding=1)
