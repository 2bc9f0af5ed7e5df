"""Pieces of DOT source in which users' text stays text."""

import html
from collections.abc import Iterable, Sequence

import graphviz

from corexq.views.palette import INK, MUTED
from corexq.views.text import clean, clip

# The first three have the same metrics, so an SVG laid out here fits its boxes elsewhere.
FONT = "Arial,Liberation Sans,Helvetica,DejaVu Sans,sans-serif"


def new_graph(name: str, **attributes: str) -> graphviz.Digraph:
    """An empty graph in the house style. Give its nodes ids such as "n0", never users' text."""
    font = {"fontname": FONT, "fontsize": "11", "fontcolor": INK}
    page = {"bgcolor": "white", "pad": "0.2", "labelloc": "b", "labeljust": "l"}
    return graphviz.Digraph(
        name, graph_attr=font | page | attributes, node_attr=font, edge_attr=font
    )


def plain(text: object) -> str:
    """`text` as the value of a `label` attribute."""
    return graphviz.escape(clip(clean(text), 1000).replace("&", "&amp;"))


def tooltip(text: object) -> str:
    """`text` as the value of a `tooltip` attribute, whose backslashes Graphviz reads twice."""
    return graphviz.escape(plain(text))


def span(text: str, colour: str = INK, size: float = 11, bold: bool = False) -> str:
    """`text` as markup for a cell of `table`."""
    escaped = html.escape(clean(text) or " ").replace("\\", "\\\\").replace("]", "&#93;")
    if bold:
        escaped = f"<b>{escaped}</b>"
    return f'<font color="{colour}" point-size="{size}">{escaped}</font>'


def table(rows: Iterable[Sequence[str]], width: float = 0, padding: int = 0) -> str:
    """A label made of rows of left-aligned cells of markup, at least `width` points wide."""
    body = "".join(
        "<tr>" + "".join(f'<td align="left">{cell}</td>' for cell in row) + "</tr>" for row in rows
    )
    sizes = f'cellspacing="0" cellpadding="{padding}" width="{round(width)}"'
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


def legend(entries: Iterable[tuple[str, str]]) -> str:
    """A graph's `label`, from pairs of a sample (markup) and its meaning (text)."""
    rows = [(sample, span(meaning, MUTED, 9.5)) for sample, meaning in entries]
    return table([(" ", " "), *rows], padding=2)
