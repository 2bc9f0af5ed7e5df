"""Worded answers: spellings that are one answer, and check boxes."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from corexq.common.cells import answer_key, respelled, spellings
from corexq.common.numbers import as_texts
from corexq.files.grid import TextColumn
from corexq.files.notes import Notes

_JOINED = "Answers that differ only in case or outer spaces were joined in"


def tidy_answers(column: pd.Series, missing: Collection[str], notes: Notes) -> pd.Series:
    """`respelled`, with a note if that joined any answers."""
    tidy = respelled(column, missing)
    if tidy is not column and tidy.nunique() < column[tidy.notna()].nunique():
        notes.add(_JOINED, column.name)
    return tidy


def tidy_texts(name: str, cells: TextColumn, missing: Collection[str], notes: Notes) -> pd.Series:
    """The same for a column that is still known by its distinct texts."""
    texts = cells.texts.to_pylist()
    counts = np.bincount(cells.codes, minlength=len(texts)).tolist()
    spelling = spellings(name, dict(zip(texts, counts, strict=True)), missing)
    tidy = [spelling[text] for text in texts]
    if len({*tidy} - {None}) < len(tidy) - tidy.count(None):
        notes.add(_JOINED, name)
    return as_texts(tidy).take(cells.codes).to_pandas().rename(name)


def tick_boxes(frame: pd.DataFrame, questions: Iterable[dict[str, str]], notes: Notes) -> None:
    """Turn check boxes, whose cells hold the option or nothing, into True and False, in place.

    A blank box is False for someone who ticked any box, and missing for anyone else. Going by each
    question alone would hide those who want none of its options, and so what the options share.
    """
    found = [(options, boxes) for options in questions if (boxes := _boxes_of(frame, options))]
    filled = frame[[name for options, _ in found for name in options]].notna()
    answered = filled.any(axis=1)
    for options, boxes in found:
        for name in boxes:
            frame[name] = filled[name].astype("boolean").where(answered | (len(options) == 1))
        question = boxes[0].removesuffix(f" - {options[boxes[0]]}")
        notes.add("A blank check box is unticked, for those who ticked any", question)


def _boxes_of(frame: pd.DataFrame, options: dict[str, str]) -> list[str]:
    places = {name: place for place, name in enumerate(options, start=1)}
    boxes = [name for name in options if _is_box(frame[name], options[name], places[name])]
    if any(name not in boxes and not options[name].startswith("Other") for name in options):
        return []
    filled = frame[list(options)].notna()
    # Without a blank, cells such as 1 may as well be ratings.
    numeric = all(frame[name].dtype.kind in "if" for name in boxes)
    return boxes if filled[boxes].any(axis=None) and not (numeric and filled.all(axis=None)) else []


def _is_box(column: pd.Series, option: str, place: int) -> bool:
    """A tick is the option's text or, in a numeric export, 1 or the option's number."""
    given = [answer_key(each) for each in column.dropna().unique()]
    return len(given) <= 1 and set(given) <= {answer_key(option), "1", "true", str(place)}
