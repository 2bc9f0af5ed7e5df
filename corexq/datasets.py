"""Generators of tables whose right answer is known. Each returns the table and its groups."""

from typing import Any

import numpy as np
import pandas as pd

ERASED = 2


def erasure_tree(
    n_columns: int = 64, n_rows: int | None = None, random_state: int | None = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The latent tree of Ver Steeg and Galstyan, whose leaves are mostly erased.

    A fair binary root has 8 children, each the root flipped with probability 1/3. Each child has
    c = n_columns / 8 leaves that show its value with probability 2/c, and otherwise `ERASED`.

    Parameters
    ----------
    n_columns : int, default=64
        A multiple of 8, and at least 16.
    n_rows : int, optional
        The default is max(200, 16c).
    random_state : int or None, default=0

    Returns
    -------
    table : int8 ndarray of shape (n_rows, n_columns)
    groups : ndarray of shape (n_columns,)

    References
    ----------
    Ver Steeg and Galstyan (2014). Discovering structure in high-dimensional data through
    correlation explanation. NIPS. arXiv:1406.1222.

    Examples
    --------
    >>> from corexq.datasets import erasure_tree
    >>> table, groups = erasure_tree(32)
    >>> table.shape, groups[:6].tolist()
    ((200, 32), [0, 0, 0, 0, 1, 1])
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

    Parameters
    ----------
    n_groups, group_size, n_rows : int, default=5, 6 and 2000
    signal : float, default=1.0
        The standard deviation of the factor in each of its columns.
    n_noise : int, default=0
        Further columns of noise alone. They come last, and have group -1.
    random_state : int or None, default=0

    Returns
    -------
    table : DataFrame
    groups : ndarray of shape (n_columns,)

    Examples
    --------
    >>> from corexq.datasets import gaussian_groups
    >>> table, groups = gaussian_groups(2, 2, n_noise=1)
    >>> list(table), groups.tolist()
    (['g0_0', 'g0_1', 'g1_0', 'g1_1', 'noise_0'], [0, 0, 1, 1, -1])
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
    """Gaussian groups whose factors have parents of their own.

    Parameters
    ----------
    layers : tuple of int, default=(12, 3, 1)
        The factors in each layer, from the lowest up.
    group_size, n_rows : int, default=6 and 2000
    coupling : float, default=0.7
        The correlation of a factor with its parent.
    random_state : int or None, default=0

    Returns
    -------
    table : DataFrame
    groups : list of ndarray
        The parents of the columns, then of each layer but the last.

    Examples
    --------
    >>> from corexq.datasets import hierarchy
    >>> table, groups = hierarchy((4, 2), group_size=2)
    >>> [parents.tolist() for parents in groups]
    [[0, 0, 1, 1, 2, 2, 3, 3], [0, 0, 1, 1]]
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


def curves(
    n_rows: int = 300, random_state: int | None = 0, *, return_hidden: bool = False
) -> tuple[Any, ...]:
    """Four groups of six noisy functions of one uniform variable, most of them uncorrelated.

    Parameters
    ----------
    n_rows : int, default=300
    random_state : int or None, default=0
    return_hidden : bool, default=False

    Returns
    -------
    table : DataFrame of shape (n_rows, 24)
    groups : ndarray of shape (24,)
    hidden : ndarray of shape (n_rows, 4)
        Each group's variable, if `return_hidden`.

    Examples
    --------
    >>> from corexq.datasets import curves
    >>> table, groups = curves()
    >>> list(table.columns[groups == 0])
    ['line_0', 'square_0', 'sin2_0', 'cos3_0', 'sin4_0', 'cos5_0']
    """
    rng = np.random.default_rng(random_state)
    z = rng.uniform(-1, 1, (n_rows, 4))
    angle = np.pi * z
    shapes = {"line": z, "square": 2 * z**2, "sin2": np.sin(2 * angle), "cos3": np.cos(3 * angle)}
    shapes |= {"sin4": np.sin(4 * angle), "cos5": np.cos(5 * angle)}
    values = np.stack(list(shapes.values()), axis=2).reshape(n_rows, -1)
    values += rng.normal(0, 0.1, values.shape)
    names = [f"{shape}_{group}" for group in range(4) for shape in shapes]
    table, groups = pd.DataFrame(values, columns=names), np.repeat(np.arange(4), 6)
    return (table, groups, z) if return_hidden else (table, groups)


def _columns_of(
    factors: np.ndarray, group_size: int, n_noise: int, rng: np.random.Generator
) -> tuple[pd.DataFrame, np.ndarray]:
    groups = np.repeat(np.arange(factors.shape[1]), group_size)
    values = rng.standard_normal((len(factors), len(groups) + n_noise))
    values[:, : len(groups)] += factors[:, groups]
    names = [f"g{group}_{i % group_size}" for i, group in enumerate(groups)]
    names += [f"noise_{i}" for i in range(n_noise)]
    return pd.DataFrame(values, columns=names), np.concatenate([groups, np.full(n_noise, -1)])
