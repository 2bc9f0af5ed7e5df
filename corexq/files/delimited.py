"""CSV and TSV files as grids of text: the separator, the header, and rows of the wrong length."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from corexq.common.numbers import are_numbers
from corexq.files.grid import Grid, letters_of, make_grid, transpose
from corexq.files.header import SAMPLE_ROWS, Header, Row, find_header, is_closing_line, is_filled
from corexq.files.notes import Notes, counted, listing
from corexq.files.text import IN_PARTS, FilePath, arrow_buffer, as_one_cell, read_utf8
from corexq.stream.limits import available_memory, require_memory

# In order of preference: a comma is the likeliest of them to be part of a cell.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_NAMES = _SEPARATORS | {" ": "spaces"}
_SAMPLE_BYTES = 500_000  # keeps the search for the separator quick in very wide files
_BYTES_PER_CELL = 30  # its offset, its code and its value, and a copy of those
_PART = 2**18  # bytes at a time, which stay in the processor's cache
_LONGEST_HEADING = 3  # words
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Record(NamedTuple):
    """A row, with the line on which it starts and the offsets of its text."""

    cells: Row
    line: int
    start: int
    end: int


def read_delimited(path: FilePath, encoding: str | None, notes: Notes, as_documents: bool) -> Grid:
    """Read a file of separated values, leaving every cell as text."""
    text = read_utf8(path, encoding, notes)
    with _cells_of_any_length():
        text, separator = _find_separator(text)
        if _BYTES_PER_CELL * len(text) > available_memory():  # or there is no need to count
            n_marks, *n_ends = map(bytes(text).count, (separator.encode(), b"\n", b"\r"))
            require_memory(_BYTES_PER_CELL * (n_marks + max(n_ends)), f"Reading {path}", IN_PARTS)
        if _is_one_column(text, separator, as_documents):
            return _one_column(str(text, "utf-8"), notes)
        text = _without_closing_line(text, separator, notes)
        if separator == " ":  # columns are often padded to line up
            text = arrow_buffer(re.sub(rb"(?m)^ +| +(?=\r|$)", b"", text))
        text = _with_stray_quotes_escaped(text, separator, notes)
        sample = _sample(text, separator)
        if not any(is_filled(record.cells) for record in sample):
            raise ValueError(f"{path} is empty.")
        if re.search(rb"\0|^PK\x03\x04", text[: sample[0].end]):
            raise ValueError(
                f"{path} is not a text table. Give it the suffix of its format (.xlsx, .parquet, "
                ".sav, .gz) or, if it is UTF-16, give the encoding (utf-16-le)."
            )
        if separator != ",":
            notes.add(f"Columns are separated by {_NAMES.get(separator, separator)}.")
        header = find_header([record.cells for record in sample], notes)
        offset = sample[header.start - 1].end if header.start else 0
        spans_lines = any("\n" in "".join(record.cells) for record in sample[header.start :])
        body = _parse_regular(text[offset:], separator, len(header.names), spans_lines)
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


def _records(text: pa.Buffer, separator: str) -> Iterator[Record]:
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for found in _LINE.finditer(text):
            end = found.end()
            yield found[0].decode()

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    line, start = 1, 0
    for cells in reader:
        yield Record(cells, line, start, end)
        line, start = reader.line_num + 1, end


def _excerpt(part: pa.Buffer) -> str:
    """A part of the text, which may have been cut inside a letter."""
    return str(part, "utf-8", "ignore")


def _matches(text: pa.Buffer, pattern: str) -> bool:
    """A search of the whole text, for which Python's patterns are too slow."""
    return pc.match_substring_regex(as_one_cell(text).view(pa.large_binary()), pattern)[0].as_py()


def _sample(text: pa.Buffer, separator: str) -> list[Record]:
    sample: list[Record] = []
    for record in islice(_records(text, separator), SAMPLE_ROWS):
        sample.append(record)
        if record.end > _SAMPLE_BYTES and len(sample) >= 20:  # some data under any titles
            break
    return sample


def _find_separator(text: pa.Buffer) -> tuple[pa.Buffer, str]:
    """The text without Excel's `sep=` line, and the separator that splits its rows most evenly."""
    start = _excerpt(text[:_SAMPLE_BYTES])
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', start, re.IGNORECASE):
        return text[len(declared[0].encode()) :], declared[1]

    def regularity(separator: str) -> float:
        if separator not in start:
            return 0.0
        widths = [len(each.cells) for each in _sample(text, separator) if is_filled(each.cells)]
        usual = Counter(width for width in widths if width > 1).most_common(1)
        return usual[0][1] / len(widths) if usual else 0.0

    shares = {separator: regularity(separator) for separator in _SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    if shares[best] > 0.3:  # fewer are chance marks in prose
        return text, best
    return text, " " if _is_spaced(text) else ","


def _is_spaced(text: pa.Buffer) -> bool:
    """Whether the rows are equally many cells between spaces, and those are mostly numbers."""
    rows = [list(filter(None, record.cells)) for record in _sample(text, " ")]
    first, *body = list(filter(None, rows)) or [[]]
    widths = {len(row) for row in body}
    # Under a heading of one word, 3 272 487 is one number. R leaves its row names no heading.
    if len(first) < 2 or not body or not widths <= {len(first), len(first) + 1}:
        return False
    return len(widths) == 1 and are_numbers(cell for row in body for cell in row).mean() > 0.5


def _without_closing_line(text: pa.Buffer, separator: str, notes: Notes) -> pa.Buffer:
    tail = _excerpt(text[-5_000:])
    last = re.search(r"[\r\n]([^\r\n]+)$", tail.rstrip(f"\r\n {separator}"))
    if not last or not is_closing_line(last[1].split(separator)):
        return text
    notes.add("Skipped the closing line.")
    return text[: len(text) - len(tail[last.start(1) :].encode())]


def _with_stray_quotes_escaped(text: pa.Buffer, separator: str, notes: Notes) -> pa.Buffer:
    """Programs that separate by tabs often quote nothing, so a text may start or end with a quote.

    A cell that seems to span lines, each of which is a whole row by itself, is no cell.
    """
    if separator == "," or not _matches(text, '"') or _matches(text, r'^([^"]|"[^"\r\n]*")*$'):
        return text
    widths = {line.count(separator.encode()) for line in _LINE.findall(text) if line.strip(b"\r\n")}
    if len(widths) > 1 or widths == {0}:
        return text
    notes.add("Every line is a whole row, so quotes were read as a part of the text.")
    cell = re.compile(rf"[^{re.escape(separator)}\r\n]+")
    return arrow_buffer(cell.sub(lambda found: _quoted(found[0]), str(text, "utf-8")).encode())


def _quoted(cell: str) -> str:
    if '"' not in cell or re.fullmatch(r'"([^"]|"")*"', cell):
        return cell
    return '"' + cell.replace('"', '""') + '"'


def _is_one_column(text: pa.Buffer, separator: str, as_documents: bool) -> bool:
    """Whether the commas are those of prose: a space follows each, and rows differ in how many."""
    if not as_documents or separator != ",":
        return False
    rows = [each.cells for each in _sample(text, separator) if is_filled(each.cells)]
    widths = Counter(map(len, rows))
    if not rows or set(widths) == {1}:
        return bool(rows)
    if len(widths) == 1 and all(len(cell.split()) <= _LONGEST_HEADING for cell in rows[0]):
        return False
    unquoted = re.sub(r'"[^"]*"', "", _excerpt(text[:_SAMPLE_BYTES]))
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
    text: pa.Buffer, separator: str, width: int, spans_lines: bool
) -> list[pa.ChunkedArray] | None:
    """Parse with Arrow if all rows have `width` cells and no quote misleads it, else return None.

    Arrow lets an open quote swallow the lines that follow it, and ignores one after a space.
    `spans_lines` says that a cell of the first rows spans lines.
    """
    if width == 1 or separator == " " or not separator.isascii():
        return None
    # To allow for cells that span lines, and to check their quotes, each take another pass.
    columns = None if spans_lines else _parse(text, separator, width, cells_span_lines=False)
    if columns and not (_matches(text, '"') and _is_in_doubt(columns, text)):
        return columns
    ends = rf"\x{ord(separator):02x}\r\n"
    cell = rf'("([^"]|"")*"| *([^" {ends}][^{ends}]*)?)'
    is_well_quoted = _matches(text, rf"^{cell}([{ends}]{cell})*$")
    return _parse(text, separator, width, cells_span_lines=True) if is_well_quoted else None


def _parse(
    text: pa.Buffer, separator: str, width: int, cells_span_lines: bool
) -> list[pa.ChunkedArray] | None:
    names = [str(position) for position in range(width)]
    try:
        return pyarrow.csv.read_csv(
            text,
            pyarrow.csv.ReadOptions(column_names=names, block_size=max(1 << 22, width << 12)),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=cells_span_lines),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
            ),
        ).columns
    except pa.ArrowInvalid:
        return None


def _is_in_doubt(columns: list[pa.ChunkedArray], text: pa.Buffer) -> bool:
    """Whether any cell may span lines, or starts with a space and a quote.

    Arrow drops a row that spans two of its blocks without a word, so the lines are counted too.
    """
    body = np.frombuffer(text, np.uint8)[:-1]  # whether or not the last line has an end
    parts = np.array_split(body, len(body) // _PART + 1)
    if 1 + sum(np.count_nonzero(part == ord("\n")) for part in parts) != len(columns[0]):
        return True
    for cells in (chunk for column in columns for chunk in column.chunks):
        letters = letters_of(cells)
        if b"\n" in letters or b"\r" in letters:
            return True
        if b'"' in letters and pc.match_substring_regex(cells, '^ +"').true_count:
            return True
    return False


def _checked_records(text: pa.Buffer, separator: str, offset: int, path: FilePath) -> list[Record]:
    """The rows from `offset` on. Only a proper pair of quotes may span lines, or rows get lost."""
    records = [record for record in _records(text, separator) if record.start >= offset]
    view = memoryview(text)
    for record in records:
        source = str(view[record.start : record.end], "utf-8").rstrip("\r\n")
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
