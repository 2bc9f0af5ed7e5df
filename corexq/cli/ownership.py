"""Telling the files that corexq wrote, which it may replace, from anyone else's."""

import csv
import gzip
import re
import zipfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow.parquet as pq

from corexq.files.archive import read_archive
from corexq.files.text import suffix_of

_DEFAULT_SCORE = re.compile(r"(factor|topic)_0")
_PAGE_MARKS = {
    "report.html": [b"Made with corexq"],
    "tree.svg": [b"<title>tree</title>", b"Liberation Sans"],
}
_TABLE_MARKS = {
    "groups.csv": {"factor", "factor_name", "mi"},
    "factors.csv": {"layer", "n_children"},
    "comparison.csv": {"name", "low", "high", "p_value"},
    "drivers.csv": {"name", "correlation", "share", "low", "high"},
    "codebook.csv": {"role", "kind", "answers", "why"},
    "topics.csv": {"column", "share", "factor", "effect"},
    "passages.csv": {"document", "start", "end", "topic"},
    "imputed.csv": {"n_imputed"},
}
_MOST_FACTORS = 10_000


def refuse_foreign(paths: Iterable[Path], score_names: Collection[str] = ()) -> None:
    """Raise an error if a file is in the way that is no earlier result."""
    for path in paths:
        if path.is_file() and path.stat().st_size and not is_result(path, score_names):
            raise FileExistsError(
                f"{path} was not written by corexq. Give another --out, or --force to replace it."
            )


def is_result(path: Path, score_names: Collection[str] = ()) -> bool:
    with suppress(ValueError, OSError, EOFError, KeyError, csv.Error, zipfile.BadZipFile):
        if path.name == "model.corexq":
            return bool(read_archive(path))
        if path.name in _PAGE_MARKS:
            return all(map(path.read_bytes().__contains__, _PAGE_MARKS[path.name]))
        header = _header(path)
        if path.name in _TABLE_MARKS and _TABLE_MARKS[path.name] <= set(header):
            return True
        return _are_scores(header, path.with_name("factors.csv"), score_names)
    return False


def _are_scores(header: list[str], factors: Path, score_names: Collection[str]) -> bool:
    """Scores are named as factors are by default, by the model at hand, or in the table beside."""
    if any(map(_DEFAULT_SCORE.fullmatch, header)) or (score_names and {*score_names} <= {*header}):
        return True
    heading, *rows = _rows(factors, _MOST_FACTORS) or [[]]
    if not _TABLE_MARKS["factors.csv"] <= set(heading):
        return False
    names = {row[heading.index("name")] for row in rows if row[heading.index("layer")] == "1"}
    return names <= set(header) if names else len(header) == 1


def _header(path: Path) -> list[str]:
    if suffix_of(path) in (".parquet", ".pq"):
        return pq.read_schema(path).names
    if suffix_of(path) == ".xlsx":
        import openpyxl

        with path.open("rb") as file:
            rows = openpyxl.load_workbook(file, read_only=True).worksheets[0].values
            return list(map(str, next(rows, ())))
    return next(iter(_rows(path, 1)), [])


def _rows(path: Path, most: int) -> list[list[str]]:
    opened = gzip.open if path.suffix.lower() == ".gz" else open
    with opened(path, "rt", encoding="utf-8-sig", newline="") as file:
        return list(
            islice(csv.reader(file, delimiter="\t" if suffix_of(path) == ".tsv" else ","), most)
        )
