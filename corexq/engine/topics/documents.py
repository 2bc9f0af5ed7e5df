"""A batch of documents: their words, their passages, and what else is known of each."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from corexq.stream.batch import Batch
from corexq.stream.hashing import hash_dense_rows, scramble

# Distinct words, on average. That is two or three sentences, which seldom change their subject.
SHORT_DOCUMENT = 25
_SECTION = 150  # words of the vocabulary, which is about a page
_SUMS = 16  # of runs of dimensions, which tell vectors apart at a fraction of the cost
_LOW_BITS = np.uint64(2**32 - 1)


class Cut(NamedTuple):
    """The passages of some texts, in order. Every text has at least one.

    `beside` has each one's "spans" in its text. It may have how many of its words are "unknown"
    to the vocabulary, and an embedder's "vectors".
    """

    matrix: sparse.csr_array  # (n_passages, n_words) boolean
    owners: np.ndarray  # (n_passages,) each one's document
    beside: Mapping[str, np.ndarray]

    @classmethod
    def stack(cls, cuts: Sequence["Cut"]) -> "Cut":
        shifts = np.cumsum([0, *(cut.owners.max(initial=-1) + 1 for cut in cuts)])
        owners = np.concatenate([cut.owners + n for cut, n in zip(cuts, shifts, strict=False)])
        matrix = sparse.vstack([cut.matrix for cut in cuts], format="csr")
        return cls(matrix, owners, _stacked([cut.beside for cut in cuts]))

    @property
    def firsts(self) -> np.ndarray:
        """(n_documents + 1,) each document's first passage, and then the number of them."""
        return np.flatnonzero(np.diff(self.owners, prepend=-1, append=-1))

    def without(self, is_empty: np.ndarray) -> "Cut":
        """A text that has only empty passages becomes one passage."""
        firsts, kept, spans = self.firsts, ~is_empty, self.beside["spans"].copy()
        lost = np.flatnonzero(np.bincount(self.owners, kept) == 0)
        kept[firsts[lost]], spans[firsts[lost], 1] = True, spans[firsts[lost + 1] - 1, 1]
        return self._replace(beside={**self.beside, "spans": spans}).at(kept, self.owners[kept])

    def of_documents(self, rows: np.ndarray | slice) -> "Cut":
        firsts = self.firsts
        starts, counts = firsts[:-1][rows], np.diff(firsts)[rows]
        owners = np.arange(len(counts)).repeat(counts)
        return self.at(np.arange(len(owners)) + (starts + counts - counts.cumsum())[owners], owners)

    def at(self, passages: np.ndarray, owners: np.ndarray) -> "Cut":
        beside = {name: values[passages] for name, values in self.beside.items()}
        return Cut(self.matrix[passages], owners, beside)


class Documents(Batch):
    """Rows of present words. Texts have a `cut`, and a row of counts is its own one passage.

    `beside` may hold these arrays, with an entry per document:

    - "vectors": its embedding, of length 1, or zeros if it is blank;
    - "known": for each guided topic, 1 if it has it and 0 if not, or -1 where that is not known;
    - "hints": what the known documents suggest of it (see `known`);
    - "answered": whether it is an answer at all.
    """

    def __init__(
        self,
        matrix: sparse.csr_array,
        weights: np.ndarray,
        device: str = "cpu",
        beside: Mapping[str, np.ndarray] | None = None,
        cut: Cut | None = None,
    ) -> None:
        super().__init__(matrix, weights, device)
        self.beside, self.cut = dict(beside or {}), cut

    @classmethod
    def of(
        cls, cut: Cut, weights: np.ndarray, device: str, beside: Mapping[str, np.ndarray]
    ) -> "Documents":
        return cls(_joined(cut.matrix, cut.owners), weights, device, beside, cut)

    @classmethod
    def stack(cls, batches: Sequence[Any]) -> "Documents":
        if len(batches) == 1:
            return batches[0]
        words, beside = Batch.stack(batches), _stacked([batch.beside for batch in batches])
        cut = batches[0].cut and Cut.stack([batch.cut for batch in batches])
        return cls(words.matrix, words.weights, words.device, beside, cut)

    def __reduce__(self) -> tuple[Any, ...]:
        return Documents, (self.matrix, self.weights, self.device, self.beside, self.cut)

    @property
    def nbytes(self) -> int:
        own = super().nbytes + sum(values.nbytes for values in self.beside.values())
        return own if self.cut is None else own // 2 + self.passages.nbytes

    def take(self, rows: np.ndarray | slice, weights: np.ndarray | None = None) -> "Documents":
        words, cut = super().take(rows, weights), self.cut and self.cut.of_documents(rows)
        beside = {name: values[rows] for name, values in self.beside.items()}
        return Documents(words.matrix, words.weights, self.device, beside, cut)

    def of_passages(self, kept: np.ndarray) -> "Documents":
        """The documents that have any of these passages, with only those."""
        rows, owners = np.unique(self.owners[kept], return_inverse=True)
        if self.cut is None:
            return self.take(rows)
        beside = {name: values[rows] for name, values in self.beside.items()}
        return Documents.of(self.cut.at(kept, owners), self.weights[rows], self.device, beside)

    def hashes(self, seed: int) -> np.ndarray:
        if self.cut is None:
            hashes = super().hashes(seed)
        else:
            firsts = self.cut.firsts
            places = (np.arange(len(self.owners)) - firsts[self.owners]).astype(np.uint64)
            each = scramble(Batch.hashes(self.passages, seed) + places)
            hashes = np.add.reduceat(each, firsts[:-1])
        if "known" in self.beside:
            hashes = scramble(hashes + hash_dense_rows(self.beside["known"], seed))
        if not self.vectors.shape[1]:
            return hashes
        # Vectors set the order, since one new word changes the hash of every row of words. They
        # are rounded, since an embedder's last digits depend on which texts it was given together.
        vectors = self.beside["vectors"]
        sums = np.add.reduceat(
            vectors, range(0, vectors.shape[1], -(-vectors.shape[1] // _SUMS)), 1
        )
        leading = hash_dense_rows(sums.round(2), seed)
        return leading & ~_LOW_BITS | hashes & _LOW_BITS

    def with_beside(self, **arrays: np.ndarray) -> "Documents":
        return Documents(self.matrix, self.weights, self.device, self.beside | arrays, self.cut)

    def with_vectors(self, vectors: Tensor, of_passages: Tensor | None = None) -> "Documents":
        """Without vectors `of_passages`, they share their document's."""
        cut = self.cut
        if cut is not None:
            own = {name: values for name, values in cut.beside.items() if name != "vectors"}
            own |= {} if of_passages is None else {"vectors": of_passages.cpu().numpy()}
            cut = cut._replace(beside=own)
        beside = self.beside | {"vectors": vectors.cpu().numpy()}
        return Documents(self.matrix, self.weights, self.device, beside, cut)

    @property
    def passages(self) -> "Documents":
        """A row for each passage, with the weight of its document."""
        return self if self.cut is None else self._passages

    @cached_property
    def _passages(self) -> "Documents":
        assert self.cut is not None
        return Documents(self.cut.matrix, self.weights[self.owners], self.device, self.cut.beside)

    @property
    def owners(self) -> np.ndarray:
        """(n_passages,) each one's document."""
        return np.arange(len(self)) if self.cut is None else self.cut.owners

    @cached_property
    def sections(self) -> np.ndarray:
        """(n_passages,) each one's section. A document has one, or several if it is long."""
        if self.cut is None or len(self.owners) == len(self):
            return self.owners
        lengths, firsts = np.diff(self.cut.matrix.indptr), self.cut.firsts
        totals = np.add.reduceat(lengths, firsts[:-1]).clip(min=1)[self.owners]
        before = self.cut.matrix.indptr[:-1] - self.cut.matrix.indptr[firsts[self.owners]]
        within = np.ceil(totals / _SECTION) * (before + lengths / 2) // (totals + 1)
        return (
            np.diff(self.owners, prepend=-1) | (np.diff(within, prepend=0) != 0) > 0
        ).cumsum() - 1

    @cached_property
    def vectors(self) -> Tensor:
        """(n_documents, n_dimensions) float32, with no columns if there are no embeddings."""
        found = self.beside.get("vectors", np.zeros((len(self), 0), np.float32))
        return torch.as_tensor(found, device=self.device)

    @property
    def passage_vectors(self) -> Tensor | None:
        """An embedder's, or None."""
        return self.passages.vectors if self.cut and "vectors" in self.cut.beside else None

    @property
    def whole(self) -> "Documents":
        """The documents without their cut."""
        return self if self.cut is None else self.joined(self.owners)

    @cached_property
    def by_section(self) -> "Documents":
        return self.joined(self.sections)

    @property
    def filled(self) -> "Documents":
        return self if self.is_filled.all() else self.take(self.is_filled.cpu().numpy())

    @property
    def unembedded(self) -> "Documents":
        return self.with_vectors(self.vectors[:, :0]) if self.vectors.shape[1] else self

    def joined(self, groups: np.ndarray) -> "Documents":
        """A document without a cut for each run of passages, which `groups` numbers from 0."""
        owners = self.owners[np.flatnonzero(np.diff(groups, prepend=-1))]
        is_whole = len(owners) == len(self)
        rows = slice(None) if is_whole else owners
        beside = {name: values[rows] for name, values in self.beside.items()}
        if not is_whole and self.passage_vectors is not None:
            is_part = np.bincount(owners)[owners] > 1
            means = normalize(totals_by(self.passage_vectors, groups)).cpu().numpy()
            beside["vectors"][is_part] = means[is_part]
        matrix = self.matrix if is_whole else _joined(self.passages.matrix, groups)
        return Documents(matrix, self.weights[owners], self.device, beside)

    @cached_property
    def lengths(self) -> Tensor:
        return n_words(self)

    @cached_property
    def is_filled(self) -> Tensor:
        """(n_documents,) True where there is a word or a vector."""
        return (self.lengths > 0) | (self.vectors != 0).any(1)


def totals_by(values: Tensor, groups: np.ndarray) -> Tensor:
    """The totals of each run of rows, which `groups` numbers from 0."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
    return values if len(starts) > len(groups) else totals_at(values, starts)


def totals_at(values: Tensor, starts: np.ndarray) -> Tensor:
    """The totals of the rows from each of `starts` to the next."""
    offsets = torch.as_tensor(starts, device=values.device).long()
    rows = torch.arange(len(values), device=values.device)
    return embedding_bag(rows, values, offsets, mode="sum", include_last_offset=True)


def _joined(matrix: sparse.csr_array, groups: np.ndarray) -> sparse.csr_array:
    """The words of each run of rows."""
    starts = np.flatnonzero(np.diff(groups, prepend=-1, append=-1))
    if len(starts) - 1 == len(groups):
        return matrix
    entries = matrix.data, matrix.indices, matrix.indptr[starts] if len(groups) else [0]
    # Going by way of columns sorts each row in linear time.
    by_column = sparse.csr_array(entries, (max(len(starts) - 1, 0), matrix.shape[1])).tocsc()
    by_column.sum_duplicates()
    return by_column.tocsr()


def _stacked(tables: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def n_words(batch: Batch) -> Tensor:
    """(n_documents,) float32: the number of distinct words."""
    return torch.tensor(np.diff(batch.matrix.indptr), dtype=torch.float32, device=batch.device)
