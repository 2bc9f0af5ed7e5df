"""Worded answers: spellings that are one answer, and check boxes."""

import unicodedata
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from corexq.files.notes import Notes
from corexq.files.roles import is_id_name

# A column with more distinct texts than this, most of them used once, holds codes or free text.
_MOST_ANSWERS = 50


def answer_key(text: str) -> str:
    """What spellings of one answer have in common: they differ in case or outer spaces only."""
    return unicodedata.normalize("NFKC", text.strip()).casefold()


def tidy_answers(column: pd.Series, missing: Collection[str], notes: Notes) -> pd.Series:
    """Spell each answer in its commonest way, and blank the texts whose key is in `missing`."""
    counts = column.value_counts(sort=False)
    texts = counts.index.tolist()
    keys = list(map(answer_key, texts))
    distinct = len(set(keys))
    # aB3 and Ab3 are two IDs.
    as_typed = is_id_name(column.name) or distinct > max(_MOST_ANSWERS, counts.sum() / 2)
    commonest: dict[str, str] = {}
    for position in np.argsort(-counts.to_numpy(), kind="stable"):
        commonest.setdefault(keys[position], texts[position].strip())
    spelling = {
        text: None if key in missing else text.strip() if as_typed else commonest[key]
        for text, key in zip(texts, keys, strict=True)
    }
    if not as_typed and len(set(keys) - set(missing)) < sum(key not in missing for key in keys):
        notes.add("Answers that differ only in case or outer spaces were joined in", column.name)
    if all(text == spelled for text, spelled in spelling.items()):
        return column
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        kept = dict.fromkeys(spelling[text] for text in dtype.categories if spelling[text])
        dtype = pd.CategoricalDtype(list(kept), dtype.ordered)
    codes, distinct = column.factorize()
    spelled = pd.array([spelling[text] for text in distinct.tolist()], dtype)
    return pd.Series(spelled.take(codes, allow_fill=True), column.index, dtype, column.name)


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
    given = [
        answer_key(each) if isinstance(each, str) else each for each in column.dropna().unique()
    ]
    return len(given) <= 1 and set(given) <= {answer_key(option), 1, place}
