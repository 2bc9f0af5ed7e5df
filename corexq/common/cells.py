"""What a cell says: which spellings are one answer, and which mean that there is none."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from corexq.common.dates import are_dates
from corexq.common.numbers import are_numbers, as_texts, read_numbers
from corexq.common.roles import hardly_repeats, is_id

# Both lists are model-labelled. Only a program writes the first, so it is missing in any column.
BLANKS = {"", "nan", "<na>", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
# Among words, the rest could be answers. "None" is not here: among numbers too it is an answer.
MARKS = BLANKS | {"na", "n/a", "n.a.", "nat", "null", "\\n", ".", "..", "-", "--", "–", "—", "?"}
TRUTHS = {"false": "0", "true": "1"}
_WHOLE_NUMBER = re.compile(r"([-+]?\d+)\.0*")
_APOSTROPHE = re.compile("[’‘´ʼ]")  # as word processors and other keyboards write it
_REGION_CODE = re.compile(r"[A-Z]{2,5}")
_TELLING_TEXTS = 500  # enough of a column's distinct texts to tell what it holds


def answer_key(answer: Any) -> str:
    """What makes two answers the same: neither case, outer spaces nor "3" against "3.0" matter."""
    text = str(answer)
    text = text if text.isascii() else unicodedata.normalize("NFKC", _APOSTROPHE.sub("'", text))
    key = text.strip().casefold()
    whole = "." in key and _WHOLE_NUMBER.fullmatch(key)
    return whole[1] if whole else key


def key_values(keys: Iterable[str]) -> np.ndarray:
    """The number that each key spells, or NaN. True is 1."""
    return read_numbers(TRUTHS.get(key, key) for key in keys)


def is_among(texts: pa.Array, keys: Collection[str]) -> np.ndarray:
    """Which of very many texts spell one of a few keys."""
    lowered = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    if any("'" in key for key in keys):
        lowered = pc.replace_substring_regex(lowered, _APOSTROPHE.pattern, "'")
    return pc.is_in(lowered, as_texts(keys)).to_numpy(zero_copy_only=False)


def find_marks(
    columns: Mapping[Any, Iterable[str]], given: Collection[str] = ()
) -> dict[Any, set[str]]:
    """From each column's distinct texts, the keys that mean no answer there, besides `given`."""
    found, with_na = {}, []
    for name, distinct in columns.items():
        texts = as_texts(distinct)
        marked = is_among(texts, MARKS)
        spelled = {text.strip() for text in texts.filter(marked).to_pylist()}
        keys = found[name] = set(map(answer_key, spelled))
        if keys <= BLANKS:
            continue
        others = [text.strip() for text in texts.filter(~marked)[:_TELLING_TEXTS].to_pylist()]
        others = [text for text in others if answer_key(text) not in given]
        # Several marks and nothing else, such as "." and "-", are an alphabet.
        if not (_are_values(others) if others else len(keys - BLANKS) == 1):
            found[name] = keys & BLANKS
            if sum(bool(_REGION_CODE.fullmatch(text)) for text in others) > len(others) / 2:
                continue  # among US, DE or EMEA, NA is Namibia or North America
        if "NA" in spelled:
            with_na.append(name)
    # One column with NA may mean it. Several come from a program that writes NA for missing.
    return found | {name: found[name] | {"na"} for name in with_na if len(with_na) > 1}


def _are_values(texts: list[str]) -> bool:
    """Whether texts are dates, or mostly numbers, as those of the scale 1, 2, 3, 4+ are."""
    is_number = are_numbers(TRUTHS.get(text.lower(), text) for text in texts)
    return bool(is_number.mean() > 0.5) or are_dates(texts)


def spellings(name: Any, counts: Mapping[str, int], missing: Collection[str]) -> dict[str, Any]:
    """For each of a column's texts, its answer's commonest spelling, or None if that is missing."""
    keys = {text: answer_key(text) for text in sorted(counts, key=lambda text: -counts[text])}
    commonest = {key: text.strip() for text, key in reversed(keys.items())}
    n_cells = sum(counts.values())
    # aB3 and Ab3 are two IDs.
    as_typed = is_id(name, len(keys), n_cells) or hardly_repeats(len(commonest), n_cells)
    return {
        text: None if key in missing else text.strip() if as_typed else commonest[key]
        for text, key in keys.items()
    }


def respelled(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """A column of text in its `spellings`."""
    spelling = spellings(column.name, column.value_counts(sort=False).to_dict(), missing)
    if all(text == spelled for text, spelled in spelling.items()):
        return column
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        kept = dict.fromkeys(spelling[text] for text in dtype.categories if spelling[text])
        dtype = pd.CategoricalDtype(list(kept), dtype.ordered)
    codes, distinct = column.factorize()
    spelled = pd.array([spelling[text] for text in distinct.tolist()], dtype)
    return pd.Series(spelled.take(codes, allow_fill=True), column.index, dtype, column.name)
