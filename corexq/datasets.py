"""Generators of tables whose right answer is known. Each returns the table and its groups."""

import numpy as np
import pandas as pd

ERASED = 2


def erasure_tree(
    n_columns: int = 64, n_rows: int | None = None, random_state: int | None = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The latent tree of Ver Steeg and Galstyan (arXiv:1406.1222), as int8.

    A fair binary root has 8 children, each the root flipped with probability 1/3. Each child has
    c = n_columns / 8 leaves that show its value with probability 2/c, and otherwise `ERASED`.
    There are max(200, 16c) rows by default.
    """
    leaves, remainder = divmod(n_columns, 8)
    if leaves < 2 or remainder:
        raise ValueError(f"n_columns must be a multiple of 8, and at least 16; got {n_columns}.")
    rng = np.random.default_rng(random_state)
    n_rows = n_rows or max(200, 16 * leaves)
    children = (rng.random((n_rows, 1)) < 1 / 2) ^ (rng.random((n_rows, 8)) < 1 / 3)
    groups = np.repeat(np.arange(8), leaves)
    table = np.full((n_rows, n_columns), ERASED, dtype=np.int8)
    shown = rng.choice(table.size, rng.binomial(table.size, 2 / leaves), replace=False)
    rows, columns = np.divmod(shown, n_columns)
    table[rows, columns] = children[rows, groups[columns]]
    return table, groups


def gaussian_groups(
    n_groups: int = 5,
    group_size: int = 6,
    n_rows: int = 2000,
    *,
    signal: float = 1.0,
    n_noise: int = 0,
    random_state: int | None = 0,
) -> tuple[pd.DataFrame, np.ndarray]:
    """Columns that are `signal` times their group's Gaussian factor, plus unit noise.

    The last `n_noise` columns are noise alone, and have group -1.
    """
    rng = np.random.default_rng(random_state)
    factors = rng.standard_normal((n_rows, n_groups))
    return _columns_of(signal * factors, group_size, n_noise, rng)


def hierarchy(
    layers: tuple[int, ...] = (12, 3, 1),
    group_size: int = 6,
    n_rows: int = 2000,
    *,
    coupling: float = 0.7,
    random_state: int | None = 0,
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """Gaussian groups whose factors each correlate at `coupling` with a parent in the next layer.

    The groups are a list with the parents of the columns, then of each layer but the last.
    """
    rng = np.random.default_rng(random_state)
    factors = rng.standard_normal((n_rows, layers[-1]))
    groups: list[np.ndarray] = []
    for size in layers[-2::-1]:
        groups.insert(0, np.arange(size) * factors.shape[1] // size)
        own = np.sqrt(1 - coupling**2) * rng.standard_normal((n_rows, size))
        factors = coupling * factors[:, groups[0]] + own
    table, parents = _columns_of(factors, group_size, 0, rng)
    return table, [parents, *groups]


def curves(n_rows: int = 300, random_state: int | None = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Four groups of six noisy functions of one uniform variable, most of them uncorrelated."""
    rng = np.random.default_rng(random_state)
    z = rng.uniform(-1, 1, (n_rows, 4))
    angle = np.pi * z
    shapes = [
        z,
        2 * z**2,
        np.sin(2 * angle),
        np.cos(3 * angle),
        np.sin(4 * angle),
        np.cos(5 * angle),
    ]
    values = np.stack(shapes, axis=2).reshape(n_rows, -1) + rng.normal(0, 0.1, (n_rows, 24))
    names = [
        f"{shape}_{g}"
        for g in range(4)
        for shape in ("line", "square", "sin2", "cos3", "sin4", "cos5")
    ]
    return pd.DataFrame(values, columns=names), np.repeat(np.arange(4), 6)


def _columns_of(
    factors: np.ndarray, group_size: int, n_noise: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    groups = np.repeat(np.arange(factors.shape[1]), group_size)
    values = rng.standard_normal((len(factors), len(groups) + n_noise))
    values[:, : len(groups)] += factors[:, groups]
    names = [f"g{group}_{i % group_size}" for i, group in enumerate(groups)]
    names += [f"noise_{i}" for i in range(n_noise)]
    return pd.DataFrame(values, columns=names), np.concatenate([groups, np.full(n_noise, -1)])
