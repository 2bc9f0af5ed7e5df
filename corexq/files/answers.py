"""Worded answers: spellings that are one answer, and check boxes."""

from collections.abc import Collection, Iterable

import pandas as pd

from corexq.common.cells import answer_key, respelled
from corexq.files.notes import Notes


def tidy_answers(column: pd.Series, missing: Collection[str], notes: Notes) -> pd.Series:
    """`respelled`, with a note if that joined any answers."""
    tidy = respelled(column, missing)
    if tidy is not column and tidy.nunique() < column[tidy.notna()].nunique():
        notes.add("Answers that differ only in case or outer spaces were joined in", column.name)
    return tidy


def tick_boxes(frame: pd.DataFrame, questions: Iterable[dict[str, str]], notes: Notes) -> None:
    """Turn check boxes, whose cells hold the option or nothing, into True and False, in place.

    A blank box is False for someone who answered the question, and missing for anyone else.
    """
    for options in questions:
        places = {name: place for place, name in enumerate(options, start=1)}
        boxes = [name for name in options if _is_box(frame[name], options[name], places[name])]
        if any(name not in boxes and not options[name].startswith("Other") for name in options):
            continue
        filled = frame[list(options)].notna()
        # Without a blank, cells such as 1 may as well be ratings.
        numeric = all(frame[name].dtype.kind in "if" for name in boxes)
        if not filled[boxes].any(axis=None) or (numeric and filled.all(axis=None)):
            continue
        answered = filled.any(axis=1) | (len(options) == 1)
        for name in boxes:
            frame[name] = filled[name].astype("boolean").where(answered)
        question = boxes[0].removesuffix(f" - {options[boxes[0]]}")
        notes.add("A blank check box is unticked, for those who answered the question", question)


def _is_box(column: pd.Series, option: str, place: int) -> bool:
    """A tick is the option's text or, in a numeric export, 1 or the option's number."""
    given = [answer_key(each) for each in column.dropna().unique()]
    return len(given) <= 1 and set(given) <= {answer_key(option), "1", "true", str(place)}
