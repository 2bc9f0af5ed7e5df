"""Worded answers: spellings that are one answer, and check boxes."""

import re
from collections.abc import Collection, Iterable, Set
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from corexq.common.cells import MARKS, answer_key, is_among, respelled, spellings
from corexq.common.roles import hardly_repeats
from corexq.files.grid import TextColumn
from corexq.files.notes import Notes

_JOINED = "Answers that differ only in case or outer spaces were joined in"
_STATUS = re.compile(r"(?i).+_complete|Complete\?( \(\d+\))?")
_REDCAP_BOX = re.compile(r"___\w+$|\(choice=.*\)$")


def tidy_answers(column: pd.Series, missing: Collection[str], notes: Notes) -> pd.Series:
    """`respelled`, with a note if that joined any answers."""
    tidy = respelled(column, missing)
    if tidy is not column and tidy.nunique() < column[tidy.notna()].nunique():
        notes.add(_JOINED, column.name)
    return tidy


def tidy_texts(name: str, cells: TextColumn, missing: Set[str], notes: Notes) -> TextColumn:
    """The same for a column that is still known by its texts. The missing ones become null."""
    n_rows = len(cells.codes)
    is_free_text = not cells.is_distinct and hardly_repeats(cells.count_at_least(), n_rows)
    if is_free_text and missing <= MARKS:  # `spellings` would count every text, only to join none
        tidy = cells.trimmed
        if missing:
            tidy = pc.if_else(is_among(tidy, missing), None, tidy)
    else:
        cells = cells.distinct()
        tidy = spellings(name, cells.texts, np.bincount(cells.codes), missing)
    if tidy is not cells.texts:
        kept, typed = tidy.drop_null(), cells.texts.filter(tidy.is_valid())
        if not kept.equals(typed) and len(kept.unique()) < len(typed.unique()):
            notes.add(_JOINED, name)
    return replace(cells, texts=tidy)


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


def blank_unopened_forms(frame: pd.DataFrame, notes: Notes) -> None:
    """REDCap writes a form that nobody opened as unticked boxes. Make those gaps, in place.

    A form's fields end with its status, which is then "Incomplete".
    """
    start = 0
    for end, status in enumerate(frame.columns):
        if not _STATUS.fullmatch(str(status)):
            continue
        fields, start = frame.columns[start:end], end + 1
        is_box = [bool(_REDCAP_BOX.search(str(name))) for name in fields]
        boxes, others = fields[is_box], frame[fields[np.logical_not(is_box)]]
        if boxes.empty:
            continue
        # The record's ID and the like stand among the first form's fields, and are never blank.
        others = others.loc[:, others.isna().any() & ~others.columns.str.startswith("redcap_")]
        cells = frame[[*boxes, status]]
        is_untouched = cells.isin([0, "Unchecked", "Incomplete"]) | cells.isna()
        unopened = is_untouched.all(axis=1) & others.isna().all(axis=1)
        # Where no one's form is marked complete, the status tells nothing.
        if unopened.any() and not is_untouched[status].all():
            frame[boxes] = frame[boxes].mask(unopened, axis=0)
            notes.add("The check boxes of forms that were never opened are missing, before", status)
