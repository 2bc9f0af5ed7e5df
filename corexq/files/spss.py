"""SPSS and Stata files, with their wording, answer labels and missing codes."""

import io
from collections import Counter
from typing import Any

import pandas as pd
import pyreadstat

from corexq.common.cells import answer_key
from corexq.common.numbers import as_number
from corexq.files.notes import Notes
from corexq.files.text import FilePath, read_bytes, require_unpacked_size, suffix_of
from corexq.files.workbook import cell_text

SPSS_SUFFIXES = (".sav", ".zsav")
LABELLED_SUFFIXES = (*SPSS_SUFFIXES, ".dta")
_SPSS_EPOCH = -12_219_379_200  # 14 October 1582, in seconds since 1970
_SPSS_DATES = ("DATE", "ADATE", "EDATE", "JDATE", "SDATE", "YMDHMS", "MOYR", "QYR", "WKYR")
_SECONDS_HELD = (-62_135_596_800, 253_402_300_799)  # the years 1 to 9999


def read_labelled(
    path: FilePath, encoding: str | None, notes: Notes
) -> tuple[pd.DataFrame, dict[str, str], dict[str, dict[str, Any]]]:
    """The table, its wording, and the code of each label.

    Fully labelled columns become categoricals in code order.
    """
    frame, meta = _parsed(path, encoding)
    columns, codes = {}, {}
    for name, column in frame.items():
        answers: dict[Any, str] = meta.variable_value_labels.get(name, {})
        if column.dtype.kind in "if":  # Stata labels its missing values .a to .z too
            answers = {code: text for code, text in answers.items() if not isinstance(code, str)}
        for span in meta.missing_ranges.get(name, []):
            coded = column.between(span["lo"], span["hi"])
            if coded.any():
                notes.add("The file's missing codes are missing in", name)
            column = column.mask(coded)
            answers = {c: text for c, text in answers.items() if not span["lo"] <= c <= span["hi"]}
        if meta.original_variable_types.get(name, "").startswith(_SPSS_DATES):
            column = _dates(column, notes)
        # A scale with only its ends labelled stays a scale.
        elif answers and column.dropna().isin([*answers, ""]).all():
            answers = _distinct_labels(answers)
            places = pd.Index(list(answers)).get_indexer(column)
            is_ordered = meta.variable_measure.get(name) != "nominal"
            column = pd.Categorical.from_codes(places, list(answers.values()), is_ordered)
        if answers:
            codes[name] = {text.strip(): code for code, text in answers.items()}
        columns[name] = column
    labels = {name: text for name, text in meta.column_names_to_labels.items() if text}
    return pd.DataFrame(columns), labels, codes


def _parsed(path: FilePath, encoding: str | None) -> tuple[pd.DataFrame, Any]:
    data, is_spss = read_bytes(path), suffix_of(path) in SPSS_SUFFIXES
    read: Any = pyreadstat.read_sav if is_spss else pyreadstat.read_dta
    # The library fails on a single date that Python cannot hold, so dates are converted here.
    options = {"user_missing": True, "disable_datetime_conversion": True} if is_spss else {}
    try:
        meta = read(io.BytesIO(data), encoding=encoding, metadataonly=True)[1]
        if suffix_of(path) == ".zsav":
            require_unpacked_size(path, 8 * (meta.number_rows or 0) * meta.number_columns)
        return read(io.BytesIO(data), encoding=encoding, **options)
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        UnicodeError,
        OverflowError,
    ) as error:
        is_text = isinstance(error, UnicodeError) or "encoding" in str(error)
        remedy = (
            'Give its encoding; "latin1" reads any byte' if is_text else "Save it again, or as CSV"
        )
        kind = "an SPSS" if is_spss else "a Stata"
        raise ValueError(f"Cannot read {path} as {kind} file: {error}. {remedy}.") from error


def _dates(seconds: pd.Series, notes: Notes) -> pd.Series:
    since_1970 = seconds + _SPSS_EPOCH
    possible = since_1970.where(since_1970.between(*_SECONDS_HELD))
    if possible.count() < seconds.count():
        notes.add("Impossible dates are missing in", seconds.name)
    return pd.Series(possible.to_numpy().astype("datetime64[s]"), seconds.index)


def _distinct_labels(answers: dict[Any, str]) -> dict[Any, str]:
    """In order of code. Codes that are stored as text, "1", "2" and "10", are still numbers."""
    numbers = {code: as_number(str(code)) for code in answers}
    are_numbers = None not in numbers.values()
    codes = sorted(answers, key=lambda code: (numbers[code] or 0) if are_numbers else code)
    repeats = Counter(answer_key(answers[code]) for code in codes)
    return {
        code: text
        if repeats[answer_key(text)] == 1 and text
        else f"{text} ({cell_text(code)})".strip()
        for code in codes
        for text in [answers[code].strip()]
    }
