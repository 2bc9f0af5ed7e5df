"""A batch of sparse rows and the two products that every fit is made of."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from corexq.common.options import check_device_name
from corexq.stream.hashing import hash_sparse_rows
from corexq.stream.threads import threads_for

# Products add in float32 within a batch, so its length bounds their rounding error. At a power of
# two, every column would compete for the same lines of the cache.
MAX_BATCH_ROWS = 32_000
_MAX_BATCH_ENTRIES = 8_000_000  # about 80 MB with its transpose
# Larger arrays miss the cache, and get fresh pages for every step. Fewer rows are all overhead.
_CACHED_NUMBERS, _FEWEST_ROWS = 1_000_000, 1_024
# Wide, dense rows are multiplied a slice of features at a time, whose weights stay in the cache.
_SLICE_FEATURES = 4_096
_MIN_SLICE_ENTRIES = 256  # per row


def checked_device(name: str) -> str:
    """The torch device `name`, or an error that says why it cannot be used."""
    check_device_name(name)
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device={name!r} was asked for, but torch finds no such GPU.")
    return str(device)


class _Bags(NamedTuple):
    """A CSR matrix as `embedding_bag` takes it, which beats torch's sparse product."""

    indices: Tensor
    offsets: Tensor
    values: Tensor | None

    @classmethod
    def of(cls, matrix: sparse.csr_array, device: str) -> "_Bags":
        binary = matrix.dtype == bool
        return cls(
            torch.as_tensor(matrix.indices, device=device),
            torch.as_tensor(matrix.indptr.astype(matrix.indices.dtype), device=device),
            None if binary else torch.as_tensor(matrix.data, dtype=torch.float32, device=device),
        )

    def times(self, dense: Tensor) -> Tensor:
        dense = dense.to(self.indices.device, torch.float32).contiguous()
        if dense.numel() == 0:
            return dense.new_zeros(len(self.offsets) - 1, dense.shape[1])
        with threads_for(len(self.indices) * dense.shape[1]):
            return embedding_bag(
                self.indices,
                dense,
                self.offsets,
                mode="sum",
                per_sample_weights=self.values,
                include_last_offset=True,
            )


class Batch:
    """Rows of a sparse matrix, with the frequency of each. A boolean matrix stores no values."""

    def __init__(self, matrix: sparse.csr_array, weights: np.ndarray, device: str = "cpu") -> None:
        self.matrix = matrix
        self.weights = weights
        self.device = device
        self._per_group: tuple[Any, Any] = None, None

    @classmethod
    def stack(cls, batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        matrix = sparse.vstack([batch.matrix for batch in batches], format="csr")
        return cls(matrix, np.concatenate([b.weights for b in batches]), batches[0].device)

    def __len__(self) -> int:
        return len(self.weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (self.matrix, self.weights, self.device)

    @property
    def nbytes(self) -> int:
        """Memory held once both products have been used."""
        return 2 * (self.matrix.indices.nbytes + self.matrix.data.nbytes) + 20 * len(self)

    @cached_property
    def weight(self) -> Tensor:
        """(n_rows,) float32, on the batch's device."""
        return torch.tensor(self.weights, dtype=torch.float32, device=self.device)

    def times(self, dense: Tensor) -> Tensor:
        """matrix @ dense: (n_rows, width) float32, on the batch's device."""
        products = (bags.times(dense[features]) for features, bags in self._by_row)
        return reduce(Tensor.add_, products)

    def transposed_times(self, dense: Tensor) -> Tensor:
        """matrix.T @ dense: (n_features, width) float32, on the batch's device."""
        return self._by_column.times(dense)

    def per_group(self, features: Tensor, groups: Tensor, n_groups: int) -> "Batch":
        """A row for each group and row, with only the group's own `features`, which may repeat.

        The last result is kept, since EM asks for it again at every step.
        """
        asked, found = self._per_group
        if asked is not features:
            part = self._transposed[features.numpy()]
            shifts = (groups.numpy() * len(self)).astype(part.indices.dtype)
            entries = part.data, part.indices + shifts.repeat(np.diff(part.indptr)), part.indptr
            transposed = sparse.csr_array(entries, (len(features), n_groups * len(self)))
            found = Batch(transposed.T.tocsr(), np.empty(0), self.device)
            found._transposed = transposed
            self._per_group = (features, found) if part.nnz < _MAX_BATCH_ENTRIES else (None, None)
        return found

    def take(self, rows: np.ndarray | slice, weights: np.ndarray | None = None) -> "Batch":
        return Batch(
            self.matrix[rows], self.weights[rows] if weights is None else weights, self.device
        )

    def hashes(self, seed: int) -> np.ndarray:
        return hash_sparse_rows(self.matrix, seed)

    def reweighted(self, weights: np.ndarray) -> "Batch":
        """The rows with new weights, without those whose weight is 0."""
        return self.take(weights > 0, weights[weights > 0])

    def pieces(self, most: int = MAX_BATCH_ROWS) -> list[Any]:
        """The same rows in batches of at most so many."""
        if len(self) <= most:
            return [self]
        return [self.take(slice(start, start + most)) for start in range(0, len(self), most)]

    @cached_property
    def _by_row(self) -> list[tuple[slice, _Bags]]:
        starts = range(0, self.matrix.shape[1], _SLICE_FEATURES)
        n_rows = self.matrix.shape[0]
        if len(starts) < 4 or self.matrix.nnz <= _MIN_SLICE_ENTRIES * len(starts) * n_rows:
            return [(slice(None), _Bags.of(self.matrix, self.device))]
        slices = [slice(start, start + _SLICE_FEATURES) for start in starts]
        return [(s, _Bags.of(self._transposed[s].T.tocsr(), self.device)) for s in slices]

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        return self.matrix.T.tocsr()

    @cached_property
    def _by_column(self) -> _Bags:
        return _Bags.of(self._transposed, self.device)


def joined(batches: Iterable[Batch]) -> Iterator[Any]:
    """Join small batches, since each one costs a table of sums however few rows it has."""
    waiting: list[Batch] = []
    rows = entries = 0
    for batch in batches:
        rows, entries = rows + len(batch), entries + batch.matrix.nnz
        if waiting and (rows > MAX_BATCH_ROWS or entries > _MAX_BATCH_ENTRIES):
            yield waiting[0].stack(waiting)
            waiting, rows, entries = [], len(batch), batch.matrix.nnz
        waiting.append(batch)
    if waiting:
        yield waiting[0].stack(waiting)


def rows_at_once(width: int) -> int:
    """Of a pass that holds so many numbers for each row in each of its arrays."""
    return min(max(_CACHED_NUMBERS // max(width, 1), _FEWEST_ROWS), MAX_BATCH_ROWS)


def summable(statistic: Tensor) -> Tensor:
    """A batch's statistic as the reducer adds it: float64, on the CPU."""
    return statistic.to("cpu", torch.float64)
