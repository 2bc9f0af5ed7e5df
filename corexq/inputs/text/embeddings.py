"""Each document's vector: the user's own, or one from a sentence-transformers model."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from corexq.inputs.sources import Chunk
from corexq.inputs.text.documents import are_answered, holds_texts, texts_of
from corexq.inputs.text.markup import without_markup
from corexq.stream.threads import threads_for

_STEP = 256  # texts between updates of the progress bar
# Users fit, list and compare the same texts, and embedding them costs far more than all of that.
_REMEMBERED_BYTES = 256e6


class Embedder:
    """A sentence-transformers model by name or folder, loaded when it is first needed."""

    def __init__(self, name: str | os.PathLike[str], device: str) -> None:
        self.name, self.device = os.fspath(name), device
        self._remembered: dict[str, np.ndarray] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Embedder, (self.name, self.device)

    def vectors(self, texts: list[str], new_bar: Callable[[int], Any]) -> np.ndarray:
        """(n_texts, n_dimensions). `new_bar(total)` gives a progress bar."""
        found = {text: self._remembered[text] for text in texts if text in self._remembered}
        # Texts of like length waste least padding.
        new = sorted(set(texts) - found.keys(), key=lambda text: (len(text), text))
        if new:
            model = self._model
            with new_bar(len(new)) as bar, threads_for(math.inf):
                for start in range(0, len(new), _STEP):
                    some = new[start : start + _STEP]
                    vectors = model.encode(list(map(without_markup, some)), show_progress_bar=False)
                    found.update(zip(some, vectors, strict=True))
                    bar.update(len(some))
            room = int(_REMEMBERED_BYTES / found[new[0]].nbytes) - len(self._remembered)
            self._remembered |= {text: found[text] for text in new[: max(room, 0)]}
        return np.stack([found[text] for text in texts])

    @cached_property
    def _model(self) -> Any:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise ImportError(
                'embedder= needs sentence-transformers: pip install "corexq[embeddings]". '
                "Or give embeddings of your own."
            ) from error
        try:
            with _without_loading_bars():
                return SentenceTransformer(os.path.expanduser(self.name), device=self.device)
        except (OSError, ValueError) as error:
            raise ValueError(f"The embedder {self.name!r} cannot be loaded: {error}") from error


def check_embedder(embedder: Any) -> None:
    if embedder is not None and not (isinstance(embedder, str | os.PathLike) and embedder != ""):
        raise TypeError(
            f"embedder must be the name or folder of a sentence-transformers model, not "
            f"{embedder!r:.60}. With any other model, pass its vectors as embeddings=."
        )


def unit_vectors(chunk: Chunk, given: np.ndarray, n_dimensions: int | None) -> np.ndarray:
    """The chunk's checked vectors at length 1, with zeros for blank texts."""
    vectors = _as_matrix(chunk, given)
    if n_dimensions not in (None, vectors.shape[1]):
        raise ValueError(
            f"The embeddings have {vectors.shape[1]} dimensions, but the model was fitted to "
            f"{n_dimensions}. Make them with the same embedder."
        )
    for row in np.flatnonzero(~np.isfinite(vectors).all(1))[:1]:
        raise ValueError(f"embeddings must be finite, but {chunk.row_name(row)} has NaN or inf.")
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    has_vector = lengths > 0
    if holds_texts(chunk.data):
        has_vector &= are_answered(texts_of(chunk))
    vectors /= np.where(has_vector, lengths, np.inf)[:, None]
    return vectors.astype(np.float32)


def _as_vector(cell: Any) -> Any:
    """Dask turns a pandas column of vectors into their texts, such as "[0.1, 0.2]"."""
    if not isinstance(cell, str):
        return cell
    if "..." in cell:
        raise ValueError("embeddings were cut short as text. Store each vector as a list.")
    return re.sub(r"np\.float\d+|[][(),]", " ", cell).split()


def _as_matrix(chunk: Chunk, given: np.ndarray) -> np.ndarray:
    if given.ndim == 1 and given.dtype == object:  # a vector in each cell
        given = pd.Series(given).map(_as_vector).to_numpy()
        for row in np.flatnonzero([np.shape(cell) != np.shape(given[0]) for cell in given])[:1]:
            raise ValueError(
                f"embeddings must all have the same length, but that of {chunk.row_name(row)} "
                f"differs from that of {chunk.row_name(0)}."
            )
        given = np.array(given.tolist())
    if given.ndim != 2 or given.shape[1] < 2:
        raise ValueError(
            f"embeddings must have a row of numbers for each document, not shape {given.shape}."
        )
    try:
        return given.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"embeddings must be numbers: {error}") from None


@contextmanager
def _without_loading_bars() -> Iterator[None]:
    from transformers.utils import logging

    were_shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if were_shown:
            logging.enable_progress_bar()
