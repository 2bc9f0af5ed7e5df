"""Seeded hashes of a row's content, which make random choices independent of batching."""

import numpy as np
from scipy import sparse

from corexq.stream.rows import cached_blocks


def scramble(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 finaliser of an array of uint64."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def _salts(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(2**64, size=count, dtype=np.uint64)


def hash_sparse_rows(matrix: sparse.csr_array, seed: int) -> np.ndarray:
    """(n_rows,) uint64, from a CSR matrix of booleans or counts."""
    salts = _salts(matrix.shape[1] + 1, seed)
    whole = sparse.csr_array(
        (matrix.data.astype(np.uint64), matrix.indices, matrix.indptr), matrix.shape
    )
    # The integer product wraps around, so it is exact in any order of addition.
    return scramble(whole @ salts[1:] + salts[0])


def hash_dense_rows(values: np.ndarray, seed: int) -> np.ndarray:
    """(n_rows,) uint64, from an array of numbers and NaN."""
    salts, hashes = _salts(values.shape[1], seed), np.empty(len(values), np.uint64)
    for rows in cached_blocks(*values.shape):
        cells = np.add(values[rows], 0.0, dtype=np.float64)  # one zero
        bits = np.fmin(cells, np.inf, out=cells).view(np.uint64)  # and one NaN
        # Small whole numbers differ only in their top bits, which a product would push out.
        bits ^= bits >> np.uint64(37)
        hashes[rows] = np.einsum("rc,c->r", bits, salts)
    return scramble(hashes)


def uniform(hashes: np.ndarray) -> np.ndarray:
    """Each hash as a number in [0, 1)."""
    return (hashes >> np.uint64(11)) * 2.0**-53
