"""Vectors: the user's own for each document, or an embedder's for any text."""

import math
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from corexq.inputs.sources import Chunk
from corexq.stream.threads import threads_for

_STEP = 256  # texts between updates of the progress bar
# Users fit, list and compare the same texts, and embedding them costs far more than all of that.
_REMEMBERED_BYTES = 256e6
_lock = threading.Lock()


class Embedder:
    """A sentence-transformers model by name or folder, or any object with `encode(texts)`."""

    def __init__(self, given: Any, device: str) -> None:
        is_named = isinstance(given, str | os.PathLike)
        if given == "" or not (is_named or hasattr(given, "encode")):
            raise TypeError(
                "embedder must be the name or folder of a sentence-transformers model, or have a "
                f"method encode(texts), but it is {given!r:.60}. Or pass vectors as embeddings=."
            )
        self.given, self.device = given, device
        self.model = located(given) if is_named else given
        self._remembered: dict[str, np.ndarray] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_remembered": {}}

    def vectors(self, texts: list[str], new_bar: Callable[[int], Any]) -> np.ndarray:
        """(n_texts, n_dimensions). `new_bar(total)` gives a progress bar."""
        found = {text: self._remembered[text] for text in texts if text in self._remembered}
        # Texts of like length waste least padding.
        new = sorted(set(texts) - found.keys(), key=lambda text: (len(text), text))
        if new:
            # A tokenizer cannot serve two threads at once.
            with _lock, new_bar(len(new)) as bar, threads_for(math.inf):
                model = (
                    _loaded(self.model, self.device) if isinstance(self.model, str) else self.model
                )
                for start in range(0, len(new), _STEP):
                    some = new[start : start + _STEP]
                    found.update(zip(some, _encoded(model, some), strict=True))
                    bar.update(len(some))
            room = int(_REMEMBERED_BYTES / found[new[0]].nbytes) - len(self._remembered)
            self._remembered |= {text: found[text] for text in new[: max(room, 0)]}
        return np.stack([found[text] for text in texts])


def located(name: str | os.PathLike[str]) -> str:
    """A folder's whole path, which holds from any working directory, or else the name."""
    path = os.path.expanduser(name)
    return os.path.abspath(path) if os.path.isdir(path) else path


@lru_cache(maxsize=1)  # so that a Dask worker loads it once, and not for each partition
def _loaded(name: str, device: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise ImportError(
            'embedder= needs sentence-transformers: pip install "corexq[embeddings]". '
            "Or give embeddings of your own."
        ) from error
    # The name may come from a model file, and earlier versions run the code in a local folder.
    if int(version("sentence-transformers").split(".")[0]) < 6:
        raise ImportError("embedder= needs sentence-transformers 6 or later. Upgrade it.")
    try:
        with _without_loading_bars():
            return SentenceTransformer(name, device=device, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"The embedder {name!r} cannot be loaded: {error}") from error


def _encoded(model: Any, texts: list[str]) -> np.ndarray:
    """A text that is longer than the model's window gets the mean of its pieces."""
    pieces = [_pieces(model, text) for text in texts]
    flat = [piece for own in pieces for piece in own]
    quiet = {"show_progress_bar": False} if hasattr(model, "max_seq_length") else {}
    vectors = model.encode(flat, **quiet)
    vectors = np.asarray(vectors.float().cpu() if isinstance(vectors, Tensor) else vectors, "f")
    if vectors.ndim != 2 or len(vectors) != len(flat) or not np.isfinite(vectors).all():
        raise ValueError("The embedder must give a row of finite numbers for each text.")
    counts = np.array(list(map(len, pieces)), "f")
    return np.add.reduceat(vectors, (counts.cumsum() - counts).astype(int)) / counts[:, None]


def _pieces(model: Any, text: str) -> list[str]:
    window, tokenizer = getattr(model, "max_seq_length", None), getattr(model, "tokenizer", None)
    if not window or not callable(tokenizer) or len(text.encode(errors="replace")) < window - 2:
        return [text]
    if len(text) < 2 or len(tokenizer(text, verbose=False)["input_ids"]) <= window:
        return [text]
    half = len(text) // 2
    half = space if (space := text.rfind(" ", half // 2, half)) > 0 else half
    return _pieces(model, text[:half]) + _pieces(model, text[half:])


def checked_vectors(chunk: Chunk, given: np.ndarray) -> np.ndarray:
    """The user's vectors for a chunk, as a matrix."""
    vectors = _as_matrix(chunk, given)
    for row in np.flatnonzero(~np.isfinite(vectors).all(1))[:1]:
        raise ValueError(f"embeddings must be finite, but {chunk.row_name(row)} has NaN or inf.")
    return vectors


def unit_vectors(vectors: np.ndarray, answered: np.ndarray, n_dimensions: int | None) -> Tensor:
    """At length 1, with zeros where there is no answer."""
    if n_dimensions not in (None, vectors.shape[1]):
        raise ValueError(
            f"The embeddings have {vectors.shape[1]} dimensions, but the model was fitted to "
            f"{n_dimensions}. Make them with the same embedder."
        )
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    lengths = np.where(answered & (lengths > 0), lengths, np.inf)
    return torch.from_numpy(vectors / lengths[:, None]).float()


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
