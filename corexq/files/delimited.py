"""CSV and TSV files as grids of text: the separator, the header, and rows of the wrong length."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from corexq.common.numbers import are_numbers
from corexq.files.grid import Grid, make_grid, transpose
from corexq.files.header import SAMPLE_ROWS, Header, Row, find_header, is_closing_line, is_filled
from corexq.files.notes import Notes, counted, listing
from corexq.files.text import IN_PARTS, FilePath, arrow_buffer, read_text
from corexq.stream.limits import available_memory, require_memory

# In order of preference: a comma is the likeliest of them to be part of a cell.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_NAMES = _SEPARATORS | {" ": "spaces"}
_SAMPLE_CHARACTERS = 500_000  # keeps the search for the separator quick in very wide files
_BYTES_PER_CELL = 30  # its offset, its code and its value, and a copy of those
_LONGEST_HEADING = 3  # words
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Record(NamedTuple):
    """A row, with the line on which it starts and the offsets of its text."""

    cells: Row
    line: int
    start: int
    end: int


def read_delimited(path: FilePath, encoding: str | None, notes: Notes, as_documents: bool) -> Grid:
    """Read a file of separated values, leaving every cell as text."""
    text = read_text(path, encoding, notes)
    with _cells_of_any_length():
        text, separator = _find_separator(text)
        if _BYTES_PER_CELL * len(text) > available_memory():  # or there is no need to count
            n_cells = text.count(separator) + max(text.count("\n"), text.count("\r"))
            require_memory(_BYTES_PER_CELL * n_cells, f"Reading {path}", IN_PARTS)
        if _is_one_column(text, separator, as_documents):
            return _one_column(text, notes)
        text = _without_closing_line(text, separator, notes)
        if separator == " ":
            text = re.sub(r"(?m)^ +| +(?=\r|$)", "", text)  # columns are often padded to line up
        text = _with_stray_quotes_escaped(text, separator, notes)
        sample = _sample(text, separator)
        if not any(is_filled(record.cells) for record in sample):
            raise ValueError(f"{path} is empty.")
        if "\0" in text[: sample[0].end] or text.startswith("PK\x03\x04"):
            raise ValueError(
                f"{path} is not a text table. Give it the suffix of its format (.xlsx, .parquet, "
                ".sav, .gz) or, if it is UTF-16, give the encoding (utf-16-le)."
            )
        if separator != ",":
            notes.add(f"Columns are separated by {_NAMES.get(separator, separator)}.")
        header = find_header([record.cells for record in sample], notes)
        offset = sample[header.start - 1].end if header.start else 0
        body = _parse_regular(text, offset, separator, len(header.names))
        if body is None:
            records = _checked_records(text, separator, offset, path)
            if _has_row_names(records, header.names):
                notes.add("The header is one cell short, so the first column names the rows.")
                header.names.insert(0, "")
            width = _checked_width(records, header.names, path)
            records = records if width == 1 else _without_empty_lines(records)
            body = transpose([(each.cells + [""] * width)[:width] for each in records], width)
    return replace(make_grid(header, body, notes), separator=separator)


@contextmanager
def _cells_of_any_length() -> Iterator[None]:
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


def _records(text: str, separator: str) -> Iterator[Record]:
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for found in _LINE.finditer(text):
            end = found.end()
            yield found[0]

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    line, start = 1, 0
    for cells in reader:
        yield Record(cells, line, start, end)
        line, start = reader.line_num + 1, end


def _sample(text: str, separator: str) -> list[Record]:
    sample: list[Record] = []
    for record in islice(_records(text, separator), SAMPLE_ROWS):
        sample.append(record)
        if record.end > _SAMPLE_CHARACTERS and len(sample) >= 20:  # some data under any titles
            break
    return sample


def _find_separator(text: str) -> tuple[str, str]:
    """The text without Excel's `sep=` line, and the separator that splits its rows most evenly."""
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text, re.IGNORECASE):
        return text[declared.end() :], declared[1]

    def regularity(separator: str) -> float:
        if separator not in text[:_SAMPLE_CHARACTERS]:
            return 0.0
        widths = [len(each.cells) for each in _sample(text, separator) if is_filled(each.cells)]
        usual = Counter(width for width in widths if width > 1).most_common(1)
        return usual[0][1] / len(widths) if usual else 0.0

    shares = {separator: regularity(separator) for separator in _SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    if shares[best] > 0.3:  # fewer are chance marks in prose
        return text, best
    return text, " " if _is_spaced(text) else ","


def _is_spaced(text: str) -> bool:
    """Whether the rows are equally many cells between spaces, and those are mostly numbers."""
    rows = [list(filter(None, record.cells)) for record in _sample(text, " ")]
    first, *body = list(filter(None, rows)) or [[]]
    widths = {len(row) for row in body}
    # Under a heading of one word, 3 272 487 is one number. R leaves its row names no heading.
    if len(first) < 2 or not body or not widths <= {len(first), len(first) + 1}:
        return False
    return len(widths) == 1 and are_numbers(cell for row in body for cell in row).mean() > 0.5


def _without_closing_line(text: str, separator: str, notes: Notes) -> str:
    end = len(text) - len(tail := text[-5_000:])
    last = re.search(r"[\r\n]([^\r\n]+)$", tail.rstrip(f"\r\n {separator}"))
    if not last or not is_closing_line(last[1].split(separator)):
        return text
    notes.add("Skipped the closing line.")
    return text[: end + last.start(1)]


def _with_stray_quotes_escaped(text: str, separator: str, notes: Notes) -> str:
    """Programs that separate by tabs often quote nothing, so a text may start or end with a quote.

    A cell that seems to span lines, each of which is a whole row by itself, is no cell.
    """
    if separator == "," or '"' not in text:
        return text
    lines = [line for line in _LINE.findall(text) if line.strip("\r\n")]
    widths = {line.count(separator) for line in lines}
    if len(widths) > 1 or widths == {0} or not any(line.count('"') % 2 for line in lines):
        return text
    notes.add("Every line is a whole row, so quotes were read as a part of the text.")
    cell = re.compile(rf"[^{re.escape(separator)}\r\n]+")
    return cell.sub(lambda found: _quoted(found[0]), text)


def _quoted(cell: str) -> str:
    if '"' not in cell or re.fullmatch(r'"([^"]|"")*"', cell):
        return cell
    return '"' + cell.replace('"', '""') + '"'


def _is_one_column(text: str, separator: str, as_documents: bool) -> bool:
    """Whether the commas are those of prose: a space follows each, and rows differ in how many."""
    if not as_documents or separator != ",":
        return False
    rows = [each.cells for each in _sample(text, separator) if is_filled(each.cells)]
    widths = Counter(map(len, rows))
    if not rows or set(widths) == {1}:
        return bool(rows)
    if len(widths) == 1 and all(len(cell.split()) <= _LONGEST_HEADING for cell in rows[0]):
        return False
    unquoted = re.sub(r'"[^"]*"', "", text[:_SAMPLE_CHARACTERS])
    return len(re.findall(r",(?![ \d])|\D,\d", unquoted)) < 0.2 * len(rows) - 0.2


def _one_column(text: str, notes: Notes) -> Grid:
    """A document per line, or per quoted cell. A first line that reads like one is no heading."""
    cells = re.findall(r'(?:"((?:[^"]|"")*)"|([^\r\n]*))(?:\r\n?|\n)', text.rstrip("\r\n") + "\n")
    first, *rest = texts = [quoted.replace('""', '"') or plain for quoted, plain in cells]
    lengths = sorted(len(each.split()) for each in rest if each.strip()) or [0]
    is_short = len(first.split()) <= min(_LONGEST_HEADING, max(lengths[len(lengths) // 10] - 1, 1))
    # A form's heading is its question, while the answers to it are no questions.
    asks = first.strip().endswith(("?", ":")) and sum("?" in each for each in rest) < len(rest) / 10
    if not (is_heading := is_short or asks):
        notes.add("The first line looks like a document, so the file has no header.")
    header = Header(int(is_heading), [first.strip() * is_heading])
    return make_grid(header, [pa.array(texts[header.start :], pa.large_string())], notes)


def _parse_regular(
    text: str, offset: int, separator: str, width: int
) -> list[pa.ChunkedArray] | None:
    """Parse with Arrow if all quotes pair up and all rows have `width` cells, else return None."""
    if width == 1 or separator == " " or not separator.isascii():
        return None
    data = arrow_buffer(text.encode()).slice(len(text[:offset].encode()))
    has_quotes = text.find('"', offset) >= 0
    if has_quotes and not _is_well_quoted(data, separator):
        return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            data,
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(1 << 22, width << 12)),
            pyarrow.csv.ParseOptions(
                delimiter=separator, ignore_empty_lines=True, newlines_in_values=has_quotes
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
            ),
        )
    except pa.ArrowInvalid:
        return None
    return table.columns


def _is_well_quoted(data: pa.Buffer, separator: str) -> bool:
    """Arrow lets an open quote swallow the lines that follow it, and ignores one after a space."""
    ends = rf"\x{ord(separator):02x}\r\n"
    cell = rf'("([^"]|"")*"| *([^" {ends}][^{ends}]*)?)'
    offsets = pa.array([0, data.size], pa.int64()).buffers()[1]
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, data])
    return pc.match_substring_regex(whole, rf"^{cell}([{ends}]{cell})*$")[0].as_py()


def _checked_records(text: str, separator: str, offset: int, path: FilePath) -> list[Record]:
    """The rows from `offset` on. Only a proper pair of quotes may span lines, or rows get lost."""
    records = [record for record in _records(text, separator) if record.start >= offset]
    for record in records:
        source = text[record.start : record.end].rstrip("\r\n")
        if "\n" in source or "\r" in source:
            try:
                next(csv.reader([source], delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error as error:
                raise ValueError(
                    f"{path}, line {record.line}: a quote opens a cell and does not close it."
                ) from error
    return records


def _has_row_names(records: list[Record], names: Row) -> bool:
    """R's write.table leaves the column of row names out of the header."""
    rows = [record.cells for record in records if is_filled(record.cells)]
    return (
        len(names) > 2
        and all(len(row) == len(names) + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows) > 2
    )


def _checked_width(records: list[Record], names: Row, path: FilePath) -> int:
    """The number of cells in a row. Rows that have another number are an error."""
    rows = [record for record in _without_footnotes(records) if is_filled(record.cells)]
    widths = Counter(len(record.cells) for record in rows)
    width = len(names)
    if rows and width not in widths:
        usual = widths.most_common(1)[0][0]
        # Either the header or the rows may end in spare separators.
        if not any(names[usual:]) and not any(is_filled(each.cells[width:]) for each in rows):
            width = usual
    if ragged := [record for record in rows if len(record.cells) != width]:
        first, *others = ragged
        more = f" Other such lines: {listing([each.line for each in others])}." if others else ""
        raise ValueError(
            f"{path}, line {first.line}: {counted(len(first.cells), 'cell')} where {width} were "
            f"expected. Fill in missing cells, and quote cells that hold the separator.{more}"
        )
    return width


def _without_empty_lines(records: list[Record]) -> list[Record]:
    """A line without separators is spacing, and no row. One stays above any footnotes."""
    end = len(_without_footnotes(records))
    body = [each for each in records[:end] if len(each.cells) > 1 or is_filled(each.cells)]
    return body + records[end:]


def _without_footnotes(records: list[Record]) -> list[Record]:
    """Lines of prose at the end, below a blank line, need not be as wide as the table."""
    end = len(records)
    for position in reversed(range(end)):
        cells = records[position].cells
        if not is_filled(cells):
            end = position
        elif len(cells) > 1 or " " not in cells[0].strip():
            break
    return records[:end]
