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


def _answer_keys(texts: pa.Array) -> pa.Array:
    """`answer_key` of very many texts. Most are plain, and only lose their case and spaces."""
    keys = pc.ascii_lower(trimmed(texts))
    may_be_whole = pc.ends_with(pc.ascii_rtrim(keys, "0"), ".")
    is_odd = pc.or_(may_be_whole, pc.invert(pc.string_is_ascii(texts)))
    if not is_odd.true_count:
        return keys
    odd = pa.array(map(answer_key, texts.filter(is_odd).to_pylist()), keys.type)
    return pc.replace_with_mask(keys, is_odd, odd)


def trimmed(texts: pa.Array) -> pa.Array:
    """Texts without their outer spaces. Most have none, which their outer bytes tell."""
    if all(((ends > ord(" ")) & (ends < 128)).all() for ends in _outer_bytes(texts)):
        return texts
    return pc.utf8_trim_whitespace(texts)


def _outer_bytes(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each text's first and last byte. An empty text has any."""
    texts = texts.cast(pa.large_string())
    _, offsets, data = texts.buffers()
    if not data:
        return (np.zeros(len(texts), np.uint8),) * 2
    edges = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    letters = np.frombuffer(data, np.uint8)
    return letters.take(edges[:-1], mode="clip"), letters.take(edges[1:] - 1, mode="clip")


def is_among(texts: pa.Array, keys: Collection[str]) -> np.ndarray:
    """Which of very many texts spell one of a few keys."""
    found = np.full(len(texts), True)
    if len(texts) > _TELLING_TEXTS and not any(key[-1:].isdigit() for key in keys):
        last = _outer_bytes(texts)[1]  # which rules out numbers at a glance
        found = (last < ord("0")) | (last > ord("9"))
        found |= pc.binary_length(texts).fill_null(0).to_numpy() == 0
        texts = texts.filter(found)
    lowered = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    if any("'" in key for key in keys):
        lowered = pc.replace_substring_regex(lowered, _APOSTROPHE.pattern, "'")
    found[found] = pc.is_in(lowered, as_texts(keys)).to_numpy(zero_copy_only=False)
    return found


def find_marks(
    columns: Mapping[Any, Iterable[str]], given: Collection[str] = ()
) -> dict[Any, set[str]]:
    """From each column's texts, the keys that mean no answer there, besides `given`."""
    found, with_na = {}, []
    for name, cells in columns.items():
        texts = as_texts(cells)
        marked = is_among(texts, MARKS)
        spelled = {text.strip() for text in texts.filter(marked).unique().to_pylist()}
        keys = found[name] = set(map(answer_key, spelled))
        if keys <= BLANKS:
            continue
        telling = texts.filter(~marked)[: 10 * _TELLING_TEXTS].unique()[:_TELLING_TEXTS]
        others = [text.strip() for text in telling.to_pylist()]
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


def spellings(name: Any, texts: pa.Array, counts: np.ndarray, missing: Collection[str]) -> pa.Array:
    """For each distinct text, its answer's commonest spelling, or null if that is missing."""
    keys, spelled, n_cells = _answer_keys(texts), trimmed(texts), counts.sum()
    # aB3 and Ab3 are two IDs.
    if not is_id(name, len(texts), n_cells) and not keys.equals(texts):
        answers = keys.dictionary_encode()
        n_answers = len(answers.dictionary)
        if n_answers < len(texts) and not hardly_repeats(n_answers, n_cells):
            codes, by_count = answers.indices.to_numpy(), np.argsort(-counts, kind="stable")
            commonest = by_count[np.unique(codes[by_count], return_index=True)[1]]
            spelled = spelled.take(commonest[codes])
    is_missing = pc.is_in(keys, as_texts(missing))
    return pc.if_else(is_missing, None, spelled) if is_missing.true_count else spelled


def respelled(column: pd.Series, missing: Collection[str]) -> pd.Series:
    """A column of text in its `spellings`."""
    counts = column.value_counts(sort=False)
    texts = counts.index.tolist()
    tidy = spellings(column.name, as_texts(texts), counts.to_numpy(np.int64), missing)
    spelling = dict(zip(texts, tidy.to_pylist(), strict=True))
    if all(text == spelled for text, spelled in spelling.items()):
        return column
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        kept = dict.fromkeys(spelling[text] for text in dtype.categories if spelling[text])
        dtype = pd.CategoricalDtype(list(kept), dtype.ordered)
    codes, distinct = column.factorize()
    spelled = pd.array([spelling[text] for text in distinct.tolist()], dtype)
    return pd.Series(spelled.take(codes, allow_fill=True), column.index, dtype, column.name)
