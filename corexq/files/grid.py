"""A table of text cells with its header read: what CSV files and workbooks have in common."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corexq.common.cells import trimmed
from corexq.common.numbers import as_number
from corexq.files.header import Header, Row, is_closing_line
from corexq.files.notes import Notes, counted

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
_PROBED = 2000  # rows, which tell whether a column's texts repeat
_SAMPLED = 8  # times the root of the rows: enough to meet 32 pairs if every text occurs twice


@dataclass(frozen=True)
class TextColumn:
    """A column as its texts and, for each row, a position among them.

    The texts are distinct, unless so few repeat that finding those would cost more than it saves.
    """

    texts: pa.Array
    codes: np.ndarray
    is_distinct: bool = True

    @classmethod
    def of(cls, column: pa.ChunkedArray | pa.Array) -> "TextColumn":
        """Encode a column of strings that has no nulls."""
        if len(column) > _PROBED and len(column[:_PROBED].unique()) > 0.8 * _PROBED:
            return cls(_whole(column), np.arange(len(column), dtype=np.int32), False)
        return cls._encoded(column)

    @classmethod
    def _encoded(cls, column: pa.ChunkedArray | pa.Array) -> "TextColumn":
        encoded = _whole(column.dictionary_encode())
        return cls(encoded.dictionary, encoded.indices.to_numpy())

    def distinct(self) -> "TextColumn":
        """The same column with each text once."""
        return self if self.is_distinct else self._encoded(self.texts)

    def count_at_least(self) -> int:
        """A lower bound on how many texts differ in more than case and outer spaces.

        It is Chao and Lin's (2012), from the texts that a sample holds once and twice.
        """
        n_rows = len(self.codes)
        size = min(int(_SAMPLED * n_rows**0.5), n_rows // 2)
        rows = np.random.default_rng(0).choice(n_rows, size, replace=False)
        sample = pc.utf8_lower(self.trimmed.take(self.codes[rows]))
        counts = sample.value_counts().field("counts").to_numpy()
        once, twice = (np.count_nonzero(counts == times) for times in (1, 2))
        twice_at_most = (twice**0.5 + 2.5) ** 2  # five standard errors more
        return len(counts) + int(once**2 / (2 * twice_at_most + once * size / (n_rows - size)))

    @cached_property
    def trimmed(self) -> pa.Array:
        """The texts without their outer spaces."""
        return trimmed(self.texts)

    def by_row(self, values: pa.Array) -> pa.Array:
        """From a value for each text to one for each row."""
        return pc.take(values, self.codes, boundscheck=False) if self.is_distinct else values

    def holds(self, text: str) -> np.ndarray:
        """Which rows hold `text`, outer spaces aside."""
        found = pc.equal(self.trimmed, text)
        if not found.true_count:
            return np.zeros(len(self.codes), dtype=bool)
        return self.by_row(found).to_numpy(zero_copy_only=False)

    def at(self, row: int) -> str:
        """One cell, without its outer spaces."""
        return self.texts[self.codes[row]].as_py().strip()

    def column(self) -> pa.Array:
        """Every row's text, as typed."""
        return self.by_row(self.texts)


@dataclass(frozen=True)
class Grid:
    """The data rows of a table, by unique column name."""

    columns: dict[str, TextColumn]
    labels: dict[str, str]
    questions: list[dict[str, str]]  # for each question of several columns, each column's option
    qualtrics: bool
    skipped: list[int]  # the positions of rows between the data that are not among them
    separator: str | None = None  # None for a workbook
    usual_mark: str | None = None  # the decimal mark of a workbook's numeric cells


def letters_of(texts: pa.Array) -> bytes:
    """The texts end to end, perhaps with others: quick to search for what none of them holds."""
    return bytes(texts.buffers()[2] or b"")


def _whole(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def transpose(rows: Sequence[Row], width: int) -> list[pa.Array]:
    """Rows of `width` cells as columns."""
    columns = zip(*rows, strict=True) if rows else [()] * width
    return [pa.array(column, pa.large_string()) for column in columns]


def make_grid(header: Header, body: Iterable[pa.Array], notes: Notes) -> Grid:
    """Name the columns of `body`, and drop the rows and columns that hold no data."""
    raw = dict(enumerate(body))
    given = dict(enumerate(header.names))
    columns = {position: TextColumn.of(column) for position, column in raw.items()}
    keep = np.ones(len(columns[0].codes), dtype=bool)
    # In a table of one column, a blank line is a blank cell.
    if len(columns) > 1:
        keep = _data_rows(list(columns.values()), header.names, notes)
        if not keep.all():
            columns = {
                position: TextColumn.of(column.filter(keep)) for position, column in raw.items()
            }
    kept = [p for p, cells in columns.items() if given.get(p) or not cells.holds("").all()]
    wanted = [given.get(position) or f"column {position + 1}" for position in kept]
    names = dict(zip(kept, unique_names(wanted, notes), strict=True))
    return Grid(
        {name: columns[position] for position, name in names.items()},
        {names[p]: text for p, text in enumerate(header.labels) if text and p in names},
        [{names[p]: text for p, text in each.items() if p in names} for each in header.questions],
        header.qualtrics,
        np.flatnonzero(~keep[: _last(keep)]).tolist(),
    )


def unique_names(names: Sequence[str], notes: Notes) -> list[str]:
    """Number the repeats of a name: "age", "age (2)"."""
    taken = set(names)
    copies: dict[str, int] = {}
    unique = []
    for name in names:
        chosen = name
        while name in copies and chosen in taken:
            copies[name] += 1
            chosen = f"{name} ({copies[name]})"
        if chosen != name:
            notes.add("Repeated column names were numbered", chosen)
        copies.setdefault(name, 1)
        taken.add(chosen)
        unique.append(chosen)
    return unique


def _data_rows(columns: list[TextColumn], names: Row, notes: Notes) -> np.ndarray:
    """Which rows are data, rather than a repeat of the header, a total, a footnote or padding.

    A blank row among the data stays: it is someone who answered nothing, and later rows would
    otherwise move up to their place.
    """
    first, *others = columns
    bare = _where_all(others, [""] * len(others))
    blank = bare & first.holds("")
    keep = ~blank
    if not keep.any():
        return keep
    end = _last(keep)
    if any(names) and not all(name.isdigit() for name in filter(None, names)):
        repeats = _where_all(columns, names)
        # Under check boxes named after their options, this is someone who ticked them all.
        if repeats.any() and any(len(cells.texts) > 2 for cells in columns):
            notes.add(f"Skipped {counted(int(repeats.sum()), 'repeat')} of the header row.")
            keep &= ~repeats
    if bare[end] and is_closing_line([first.at(end)]):
        notes.add("Skipped the closing line.")
        keep[end] = False
    if len(columns) > 2 and not bare.all():
        below = _last(~bare) + 1
        footnotes = [row for row in range(below, end + 1) if keep[row]]
        if footnotes and blank[below] and all(" " in first.at(row) for row in footnotes):
            notes.add("Skipped the notes under the table", *map(first.at, footnotes))
            keep[below:] = False
    if np.count_nonzero(keep) > 1:
        last = _last(keep)
        word = first.at(last)
        if word.casefold().rstrip(":") in _TOTALS and _is_summary(columns, last):
            notes.add(f'Skipped the last row, "{word}".')
            keep[last] = False
    stop = _last(keep)
    # Blank rows at the end are a spreadsheet's padding, unless the data have such rows too.
    if blank[:stop].any() and stop == end and blank[end:].sum() <= blank[:stop].sum():
        stop = len(keep)
    keep[:stop] |= blank[:stop]
    return keep


def _last(chosen: np.ndarray) -> int:
    """The position of the last true value, or 0."""
    return max(chosen.tobytes().rfind(True), 0)


def _is_summary(columns: list[TextColumn], row: int) -> bool:
    """ "Average" is also an answer. But a respondent's other cells are like everyone else's."""
    columns = [cells.distinct() for cells in columns]
    is_new = [(cells.codes == cells.codes[row]).sum() == 1 for cells in columns]
    filled = [c for c, cells in enumerate(columns) if c and cells.at(row)]
    if not is_new[0] or columns[0].at(row).casefold() != "average":
        return is_new[0]
    numbers = [c for c in filled if as_number(columns[c].at(row)) is not None]
    return len(numbers) == len(filled) and 2 * sum(is_new[c] for c in numbers) >= len(numbers)


def _where_all(columns: list[TextColumn], texts: Row) -> np.ndarray:
    """The rows in which each column holds its text. Most tables settle this in one column."""
    found = np.ones(len(columns[0].codes), dtype=bool)
    for cells, text in zip(columns, texts, strict=False):
        found &= cells.holds(text)
        if not found.any():
            break
    return found
