"""SPSS files, with their wording, answer labels and missing codes."""

import io
from collections import Counter
from typing import Any

import pandas as pd
import pyreadstat

from corexq.common.cells import answer_key
from corexq.files.notes import Notes
from corexq.files.text import FilePath, read_bytes
from corexq.files.workbook import cell_text

SPSS_SUFFIXES = (".sav", ".zsav")


def read_spss(
    path: FilePath, encoding: str | None, notes: Notes
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The table and its wording. Fully labelled columns become categoricals in code order."""
    data = read_bytes(path)
    try:
        frame, meta = pyreadstat.read_sav(io.BytesIO(data), encoding=encoding, user_missing=True)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise ValueError(f"Cannot read {path} as an SPSS file: {error}.") from error
    columns = {}
    for name, column in frame.items():
        answers: dict[Any, str] = meta.variable_value_labels.get(name, {})
        spans: list[Any] = meta.missing_ranges.get(name, [])
        for span in spans:
            coded = column.between(span["lo"], span["hi"])
            if coded.any():
                notes.add("The file's missing codes are missing in", name)
            column = column.mask(coded)
            answers = {c: text for c, text in answers.items() if not span["lo"] <= c <= span["hi"]}
        # A scale with only its ends labelled stays a scale.
        if answers and column.dropna().isin([*answers, ""]).all():
            column = _labelled(column, answers, meta.variable_measure.get(name) != "nominal")
        columns[name] = column
    labels = {name: text for name, text in meta.column_names_to_labels.items() if text}
    return pd.DataFrame(columns), labels


def _labelled(column: pd.Series, answers: dict[Any, str], ordered: bool) -> pd.Categorical:
    codes = sorted(answers)
    repeats = Counter(answer_key(answers[code]) for code in codes)
    categories = [
        text if repeats[answer_key(text)] == 1 and text else f"{text} ({cell_text(code)})".strip()
        for code in codes
        for text in [answers[code].strip()]
    ]
    return pd.Categorical.from_codes(pd.Index(codes).get_indexer(column), categories, ordered)
