"""Documents as users pass them: texts, or counts of words."""

import os
import zlib
from collections.abc import Iterable, Mapping, Set
from itertools import count
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_list_like, is_numeric_dtype, is_scalar
from scipy import sparse
from sklearn.utils import check_array

from corexq.common.options import listed
from corexq.common.wording import gives_no_answer
from corexq.inputs.per_row import attached
from corexq.inputs.sources import Chunk, Source, is_out_of_core, open_source
from corexq.stream.rows import Rows

_SAMPLE = 4_000


def open_documents(
    X: Any, sample_weight: Any = None, survey_weight: Any = None, **beside: Any
) -> Source:
    """A source whose chunks are either Series of texts or tables of counts.

    Each of `beside` is an array with an entry per document, or the name of a column of them.
    """
    source = open_source(as_documents(X))
    for option, values in beside.items():
        source = source if values is None else attached(source, X, option, values)
    source = open_source(source, sample_weight, survey_weight)
    head = source.head
    if not isinstance(head, pd.DataFrame) or all(map(is_numeric_dtype, head.dtypes)):
        return source
    names = [name for name in head if head.shape[1] == 1 or str(name).casefold() == "text"]
    if len(names) != 1 or is_numeric_dtype(head[names[0]]):
        raise ValueError(
            f"The table has the columns {listed(head)}. Pass its column of documents alone, or "
            "call that column 'text'. A table of counts must hold only numbers."
        )
    return source.map(lambda chunk: chunk.data[names[0]], head[names[0]])


def are_answered(texts: list[str]) -> np.ndarray:
    """False for blank texts and those such as "No comment", which count in no share."""
    return ~np.fromiter(map(gives_no_answer, texts), bool, len(texts))


def sampled_texts(texts: Rows[Chunk]) -> list[str]:
    """The distinct texts with the lowest hashes, so that their order and chunks have no say.

    Those of several lines, which may be few, have a sample of their own within it.
    """

    def lowest(by_hash: dict[int, str]) -> dict[int, str]:
        room = {True: count(-_SAMPLE), False: count(-_SAMPLE)}
        return {n: by_hash[n] for n in sorted(by_hash) if next(room[has_lines(by_hash[n])]) < 0}

    def of_chunk(chunk: Chunk) -> dict[int, str]:
        return lowest({text_hash(text) << 32 | len(text): text for text in texts_of(chunk) if text})

    return list(texts.fold(lambda a, b: lowest(a | b), of_chunk).values())


def has_lines(text: str) -> bool:
    return "\n" in text or "\r" in text


def text_hash(text: str) -> int:
    """The kind of line end changes no sample."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return zlib.crc32(text.encode(errors="replace"))


def answered_of(chunk: Chunk) -> np.ndarray:
    """`are_answered` for a chunk of texts or of counts."""
    if holds_texts(chunk.data):
        return are_answered(texts_of(chunk))
    return np.asarray((chunk.data != 0).sum(1)).ravel() > 0


def holds_texts(data: Any) -> bool:
    return isinstance(data, pd.Series)


def texts_of(chunk: Chunk) -> list[str]:
    """The documents, with "" for a missing one. A number is an answer like any other."""
    texts = chunk.data.tolist()
    if {*map(type, texts)} <= {str}:
        return texts
    for position, text in enumerate(texts):
        if isinstance(text, str):
            continue
        if isinstance(text, bytes) or not (text is None or is_scalar(text)):
            raise TypeError(
                f"Each document must be one string, but {chunk.row_name(position)} is of type "
                f"{type(text).__name__}. Decode bytes, and join lists of words with spaces."
            )
        texts[position] = "" if pd.isna(text) else str(text)
    return texts


def presence_of(chunk: Chunk, vocabulary: list[str]) -> sparse.csr_array:
    """Which words each document has, from a chunk of counts."""
    counts = chunk.data
    if isinstance(counts, pd.DataFrame):
        counts = counts.to_numpy(np.float64, na_value=np.nan)
    counts = sparse.csr_array(counts.astype(np.float32) if counts.dtype == np.float16 else counts)
    for entry in np.flatnonzero(~(np.isfinite(counts.data) & (counts.data >= 0)))[:1]:
        row = int(np.searchsorted(counts.indptr, entry, side="right")) - 1
        cause = "Negative values" if counts.data[entry] < 0 else "NaN or inf"
        raise ValueError(
            f"{cause} in data: counts must be finite and not negative, but {chunk.row_name(row)} "
            f"has {counts.data[entry]:g} for the word {vocabulary[counts.indices[entry]]!r}."
        )
    entries = (counts.data > 0, counts.indices.astype(np.int32), counts.indptr.astype(np.int32))
    presence = sparse.csr_array(entries, shape=counts.shape)
    if not presence.has_sorted_indices:
        presence = presence.tocsc().tocsr()  # faster than sorting each row
    presence.sum_duplicates()
    presence.eliminate_zeros()
    return presence


def column_words(head: Any) -> list[str] | None:
    """The words that a DataFrame of counts has for its columns."""
    if isinstance(head, pd.DataFrame) and not head.columns.equals(pd.RangeIndex(head.shape[1])):
        return [str(name) for name in head.columns]
    return None


def unnamed_words(n_words: int) -> list[str]:
    """The vocabulary of a matrix that came without one."""
    return [f"x{column}" for column in range(n_words)]


def checked_vocabulary(vocabulary: Any, n_columns: int) -> list[str]:
    """The word of each column, from a sequence or from a mapping of words to columns."""
    if isinstance(vocabulary, str | Set) or not isinstance(vocabulary, Iterable):
        raise TypeError(
            f"vocabulary must list the words in order, not be a {type(vocabulary).__name__}."
        )
    if isinstance(vocabulary, Mapping):
        if set(vocabulary.values()) != set(range(len(vocabulary))):
            raise ValueError("A vocabulary that is a mapping must give each word's column.")
        vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
    words = pd.Index([str(word) for word in vocabulary], dtype=object)
    if len(words) != n_columns:
        raise ValueError(f"The vocabulary has {len(words)} words for {n_columns} columns.")
    if words.has_duplicates:
        raise ValueError(f"The vocabulary repeats {listed(words[words.duplicated()].unique())}.")
    return words.tolist()


def as_documents(X: Any) -> Any:
    """Texts as a Series and counts as a matrix or DataFrame, unless they are out of core."""
    if isinstance(X, bytes) or (isinstance(X, str) and not _names_parquet(X)):
        raise ValueError(
            f"Expected a list of documents, but got one string: {X[:40]!r}. Put it in a list."
        )
    if isinstance(X, Source) or is_out_of_core(X):
        return X
    if hasattr(X, "to_pandas"):  # polars and pyarrow
        X = X.to_pandas()
    elif isinstance(X, torch.Tensor):
        X = _from_tensor(X)
    if isinstance(X, Mapping):
        X = pd.Series(X, dtype=object)
    elif not isinstance(X, pd.Series | pd.DataFrame) and not sparse.issparse(X):
        X = _as_array(X)
    elif isinstance(X, pd.Series) and isinstance(X.dtype, pd.StringDtype):
        X = X.astype(object)  # or each pass would make its strings anew
    if sparse.issparse(X) and X.ndim == 1:
        X = X.reshape(1, -1)
    if X.shape[0] == 0:
        raise ValueError("There are no documents (0 samples).")
    return X


def _from_tensor(counts: torch.Tensor) -> Any:
    """Counts from any device and of any layout. Sparse ones stay sparse."""
    counts = counts.detach().cpu()
    counts = counts.float() if counts.is_floating_point() else counts  # numpy lacks some floats
    if counts.layout == torch.strided or counts.ndim != 2:
        return counts.to_dense().numpy()
    entries = counts.to_sparse_coo().coalesce()
    places = tuple(entries.indices().numpy())
    return sparse.csr_array((entries.values().numpy(), places), tuple(counts.shape))


def _as_array(X: Any) -> Any:
    if hasattr(X, "__array__"):
        X = X if isinstance(X, np.memmap) else np.asarray(X)
    elif not is_list_like(X):
        raise TypeError(f"Expected texts or a matrix of counts, not {type(X).__name__}.")
    else:
        X = list(X)
        if not (X and is_list_like(X[0]) and all(isinstance(cell, Number) for cell in X[0])):
            return pd.Series(X, dtype=object)
        X = np.array(X)
    if X.dtype.kind in "OUT" and X.ndim in (1, 2):
        return pd.Series(X, dtype=object) if X.ndim == 1 else pd.DataFrame(X).infer_objects()
    check_array(X, ensure_all_finite=False, ensure_min_samples=0)
    return X


def _names_parquet(path: str) -> bool:
    return path.lower().endswith((".parquet", ".pq")) or os.path.isdir(os.path.expanduser(path))
