"""Numbers as people write them: either decimal mark, grouped digits, a currency or percent sign."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_SPACES = " \u00a0\u202f'’"
_AFFIX = r"^([+-]?)[$€£¥]\s?|[\s\x{a0}]?[$€£¥%]$"
_NEGATIVE = r"^(?:[−–](.+)|\((.+)\)|(.+)-)$"
_MAY_BE_NUMBER = re.compile(r"(?i)[^a-df-z]*\d[^a-df-z]*|\W*inf(inity)?\W*")
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_FEW = 300  # texts; Arrow takes longer to compile its patterns than Python to look at so many


def as_texts(texts: Iterable[str]) -> pa.Array:
    """Texts as an Arrow array."""
    return texts if isinstance(texts, pa.Array) else pa.array(list(texts), pa.large_string())


def read_numbers(texts: Iterable[str], mark: str = ".") -> np.ndarray:
    """The value of each text with this decimal mark, or NaN if it is not a number."""
    texts = texts if isinstance(texts, pa.Array) else list(texts)
    if len(texts) <= _FEW:
        few = texts if isinstance(texts, list) else texts.to_pylist()
        likely = set(filter(_may_be_number, few))
        if all(_PLAIN.fullmatch(text) and mark == "." for text in likely):
            return np.array([float(text) if text in likely else np.nan for text in few])
    cells = as_texts(texts)
    if mark == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        with suppress(pa.ArrowInvalid):  # clean columns need no patterns
            return cells.cast(pa.float64()).to_numpy()
    return _plainly(cells, mark).cast(pa.float64()).to_numpy(zero_copy_only=False)


def are_numbers(texts: Iterable[str]) -> np.ndarray:
    """Which texts are numbers with one decimal mark or the other."""
    cells = as_texts(texts)
    return ~np.isnan(read_numbers(cells, ".")) | ~np.isnan(read_numbers(cells, ","))


def number_column(text: pd.Series) -> pd.Series:
    """`read_numbers` for a column with gaps. Whole numbers keep all their digits."""
    plain = _plainly(as_texts(text.fillna("")), ".").to_numpy(zero_copy_only=False)
    return pd.Series(pd.to_numeric(plain), text.index, name=text.name)


@lru_cache(maxsize=4096)  # the search for a header asks about the same cells again and again
def as_number(text: str) -> float | None:
    """The value of a lone cell, with a decimal point or else a comma, or None."""
    if _PLAIN.fullmatch(text):
        return float(text)
    values = (read_numbers([text], mark).item() for mark in ".,")
    return next((value for value in values if not np.isnan(value)), None)


def plain_numbers(values: Iterable[float]) -> list[float]:
    """With the whole ones as ints."""
    return [int(value) if value % 1 == 0 else float(value) for value in values]


def _may_be_number(text: str | None) -> bool:
    return bool(text and _MAY_BE_NUMBER.fullmatch(text.strip()))


def _plainly(cells: pa.Array, mark: str) -> pa.Array:
    """Each number as a program would write it, and null for any other text."""
    if pc.any(pc.match_substring_regex(cells, r"[^\P{Nd}0-9]")).as_py():  # digits of other scripts
        normal = pc.utf8_normalize(cells, "NFKC").to_pylist()
        cells = as_texts(re.sub(r"\d", lambda digit: str(int(digit[0])), cell) for cell in normal)
    cells = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), _NEGATIVE, r"-\1\2\3")
    cells = pc.replace_substring_regex(cells, _AFFIX, r"\1")
    between = f"[{',' if mark == '.' else '.'}{_SPACES}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({between}\d{{3}})+"
    number = rf"(?i)^[+-]?((({whole})([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"
    cells = pc.if_else(pc.match_substring_regex(cells, number), cells, None)
    return pc.replace_substring(pc.replace_substring_regex(cells, between, ""), mark, ".")
