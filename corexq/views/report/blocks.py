"""The pieces that a page is laid out from: tables and charts, as plain text and numbers.

Charts are HTML, so that their text keeps its size on a phone and on paper.
"""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from corexq.views.drawing import node_id
from corexq.views.outline import Outline
from corexq.views.palette import COLOURS, SLATE, tint
from corexq.views.text import clean, clip

MOST_ROWS = 500  # keeps the page small for a table of any width
_SHORT_ROWS, _SHORT_LETTERS = 12, 1200
_HEADINGS = {"tc": "Strength (TC)", "mi": "MI", "sd": "SD", "id": "ID", "item_rest": "Item-rest"}
_FORMATS = {"tc": ".3f", "mi": ".3f", "share": ".1%", "support": ".0%", "certainty": ".0%"}


class Link(NamedTuple):
    """A factor, as something to click."""

    name: str
    node: str  # its id in the drawing
    colour: str
    number: str  # the one in its id, which heads its column of a `Matrix`

    @classmethod
    def to(cls, outline: Outline, position: int, level: int = 1) -> "Link":
        level, position = outline.shown_as(level, position)
        number = outline.tree.levels[level][position].name.rpartition("_")[2]
        name, colour = outline.names[level][position], outline.colours[level][position]
        return cls(name, node_id(level, position), colour, number)

    @classmethod
    def to_topic(cls, outline: Outline, position: int) -> "Link":
        """To a topic of a table's comments."""
        topic = outline.topics[position]
        colour = SLATE if topic.factor < 0 else outline.colours[1][topic.factor]
        return cls(topic.name, node_id(0, len(outline.leaves) + position), colour, "")


Cell = str | Link


class TextRow(NamedTuple):
    cells: Sequence[Cell]
    style: str = ""  # "heading" and "stem" span the table, and "item" is under a stem


class TextTable(NamedTuple):
    headings: list[str]
    numeric: list[bool]
    rows: list[TextRow]
    left_out: int = 0

    @property
    def is_long(self) -> bool:
        """Whether it starts folded."""
        cells = (cell for row in self.rows for cell in row.cells)
        n_letters = sum(len(cell if isinstance(cell, str) else cell.name) for cell in cells)
        return len(self.rows) > _SHORT_ROWS or n_letters > _SHORT_LETTERS


class Card(NamedTuple):
    """One factor or topic at a glance."""

    factor: Link
    facts: str
    texts: Sequence[str] = ()
    ends: TextTable | None = None
    passages: Sequence[tuple[str, list[str]]] = ()  # a source, and pieces as in `excerpt`


class Matrix(NamedTuple):
    """A shaded number for each row and factor."""

    caption: str
    factors: list[Link]
    rows: list[tuple[Cell, list[tuple[str, str]]]]  # a label, then each number's text and colour


class Span(NamedTuple):
    """A row of `Spans`. Places are percentages of its width."""

    label: Cell
    text: str
    colour: str
    bar: tuple[float, float] | None = None
    line: tuple[float, float] | None = None
    point: float | None = None
    aside: str = ""


class Spans(NamedTuple):
    """Bars, intervals or boxes, a row each on one scale."""

    caption: Cell
    rows: list[Span]
    note: str = ""
    zero: float | None = None


class Curve(NamedTuple):
    """Points joined by lines. Places are percentages from the top left."""

    caption: str
    note: str
    points: list[tuple[float, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    errors: Sequence[tuple[float, float, float]] = ()  # x, and the two ends
    ringed: Sequence[tuple[float, float]] = ()


# A text is a note, and a list is a gallery of cards or charts.
Block = str | TextTable | Matrix | list[Card] | list[Spans] | list[Curve]


class Section(NamedTuple):
    id: str
    title: str
    blocks: list[Block]


class Scale:
    """Places values between 0 and 100."""

    def __init__(self, values: Iterable[float]) -> None:
        known = [value for value in values if np.isfinite(value)] or [0.0]
        self.low, self.high = min(known), max(known)

    def __call__(self, value: float) -> float:
        width = self.high - self.low
        return round(float(100 * (value - self.low) / width), 1) if width else 0.0

    def between(self, low: float, high: float) -> tuple[float, float] | None:
        return (self(low), self(high)) if np.isfinite([low, high]).all() else None


def as_table(frame: pd.DataFrame) -> TextTable:
    """The first rows of `frame`, without its empty columns."""
    shown = frame.head(MOST_ROWS)
    shown = shown.loc[:, shown.notna().any()]
    cells = [[_cell(value, str(name)) for value in column] for name, column in shown.items()]
    return TextTable(
        [_HEADINGS.get(name, name.replace("_", " ").capitalize()) for name in map(str, shown)],
        [dtype.kind in "iuf" for dtype in shown.dtypes],
        list(map(TextRow, zip(*cells, strict=True))),
        len(frame) - len(shown),
    )


def _cell(value: object, column: str) -> Cell:
    if isinstance(value, Link):
        return value
    if isinstance(value, list):
        return "\n".join(clip(clean(item), 600) for item in value)
    if pd.isna(value):
        return ""
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return format(value, "z" + _FORMATS.get(column, ".2f"))
    return clip(clean(value), 600)


def shaded(value: float, largest: float = 1, style: str = "z.2f") -> tuple[str, str]:
    """A cell of a `Matrix`: blue above 0 and orange below, and light enough to write on."""
    if not np.isfinite(value):
        return "", "white"
    strength = 0.6 * min(abs(value) / (largest or 1), 1)
    return format(value, style), tint(COLOURS[int(value < 0)], strength)
