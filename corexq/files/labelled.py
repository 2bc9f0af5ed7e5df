"""SPSS, Stata and SAS files, with their wording, answer labels and missing codes."""

import io
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from corexq.common.cells import answer_key
from corexq.common.numbers import as_number
from corexq.files.notes import Notes
from corexq.files.text import FilePath, read_bytes, require_unpacked_size, suffix_of
from corexq.files.workbook import cell_text

_READERS: dict[str, tuple[str, Any]] = {
    ".sav": ("an SPSS", pyreadstat.read_sav),
    ".zsav": ("an SPSS", pyreadstat.read_sav),
    ".dta": ("a Stata", pyreadstat.read_dta),
    ".sas7bdat": ("a SAS", pyreadstat.read_sas7bdat),
    ".xpt": ("a SAS transport", pyreadstat.read_xport),
}
LABELLED_SUFFIXES = tuple(_READERS)
_1582, _1960, _DAY = -12_219_379_200, -315_619_200, 86_400  # in seconds, since 1970
_SAS_DATES = [
    (r"(datetime|dateampm|[be]8601d[tn]|is8601dt|nldatm).*", _1960, 1.0),
    (r"(date|ddmmyy|mmddyy|yymmdd|monyy|w(eek|ord)dat|([be]|is)8601da|nldate).*", _1960, _DAY),
]
# The formats of dates, each with its first day and its unit.
_DATES: dict[str, list[tuple[str, int, float]]] = {
    "an SPSS": [(r"([aejs]?date|ymdhms|moyr|qyr|wkyr).*", _1582, 1)],
    "a Stata": [(r"%-?tc.*", _1960, 0.001), (r"%-?t?d.*", _1960, _DAY)],
    "a SAS": _SAS_DATES,
    "a SAS transport": _SAS_DATES,
}
_OLD_STATA = re.compile(rb"[\x66-\x74]|<stata_dta><header><release>117")
_IBM_ZERO = 16.0**-65  # what some programs' zeros in a transport file are read as
_SECONDS_HELD = (-62_135_596_800, 253_402_300_799)  # the years 1 to 9999


def read_labelled(
    path: FilePath, encoding: str | None, notes: Notes
) -> tuple[pd.DataFrame, dict[str, str], dict[str, dict[str, Any]]]:
    """The table, its wording, and the code of each label.

    Fully labelled columns become categoricals in code order.
    """
    frame, meta = _parsed(path, encoding)
    columns, codes, dates = {}, {}, _DATES[_READERS[suffix_of(path)][0]]
    for name, column in frame.items():
        answers: dict[Any, str] = meta.variable_value_labels.get(name, {})
        if meta.readstat_variable_types[name] != "string":
            # Stata and SAS label their missing values .a to .z too.
            answers = {code: text for code, text in answers.items() if not isinstance(code, str)}
            column = pd.to_numeric(column)
            column = column.mask(column.abs() == _IBM_ZERO, 0)
        form = (meta.original_variable_types.get(name) or "").lower()
        calendar = next((each[1:] for each in dates if re.fullmatch(each[0], form)), None)
        for span in meta.missing_ranges.get(name, []):
            coded = column.between(span["lo"], span["hi"])
            if coded.any():
                notes.add("The file's missing codes are missing in", name)
            column = column.mask(coded)
            answers = {c: text for c, text in answers.items() if not span["lo"] <= c <= span["hi"]}
        if calendar and column.dtype.kind in "if":
            column = _dates(calendar[0] + column * float(calendar[1]), notes)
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
    data, (kind, read) = read_bytes(path), _READERS[suffix_of(path)]
    # The library fails on a single date that Python cannot hold, so dates are converted here.
    options = {"disable_datetime_conversion": True} | (
        {"user_missing": True} if "SPSS" in kind else {}
    )
    # Before Stata 14 a file does not say what its text is in, and many programs write UTF-8.
    if encoding is None and _OLD_STATA.match(data) and kind == "a Stata":
        with suppress(ValueError):
            return _parsed(path, "utf-8")
    try:
        if suffix_of(path) == ".zsav":
            meta = read(io.BytesIO(data), encoding=encoding, metadataonly=True)[1]
            require_unpacked_size(path, 8 * (meta.number_rows or 0) * meta.number_columns)
        frame, meta = read(io.BytesIO(data), encoding=encoding, **options)
        if kind == "a SAS":
            meta.variable_value_labels = _catalogued(path, meta.variable_to_label, encoding)
        return frame, meta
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
        raise ValueError(f"Cannot read {path} as {kind} file: {error}. {remedy}.") from error


def _catalogued(path: FilePath, formats: dict[str, str], encoding: str | None) -> dict[str, Any]:
    """SAS keeps the answers' labels in a catalog beside the data."""
    place = Path(path).expanduser()
    beside = (place.with_name(f"{stem}.sas7bcat") for stem in (place.name.split(".")[0], "formats"))
    for catalog in filter(Path.is_file, beside):
        labels = pyreadstat.read_sas7bcat(str(catalog), encoding=encoding)[1].value_labels
        return {name: labels[form] for name, form in formats.items() if form in labels}
    return {}


def _dates(seconds: pd.Series, notes: Notes) -> pd.Series:
    possible = seconds.where(seconds.between(*_SECONDS_HELD))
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
