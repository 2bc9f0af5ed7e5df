import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from corexq.datasets import gaussian_groups
from corexq.engine.tables.level_table import LevelTable
from corexq.engine.tables.levels import Layout
from corexq.stream.batch import Batch
from corexq.stream.rows import Rows


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets; tests that need it skip without it."""
    folder = os.environ.get("COREXQ_DATA")
    if not folder:
        pytest.skip("COREXQ_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def big5(data_dir):
    """The 50 items, with 0 for a missed answer, and each item's trait and sign."""
    key = pd.read_csv(data_dir / "big5/key.csv")
    return pd.read_csv(data_dir / "big5/data.csv", sep="\t")[key["item"]], key


@pytest.fixture(scope="session")
def bfi(data_dir):
    key = pd.read_csv(data_dir / "bfi/key.csv")
    return pd.read_csv(data_dir / "bfi/data.csv")[key["item"]], key


@pytest.fixture(scope="session")
def questionnaire(data_dir, big5, bfi):
    """Reads one of the 11 questionnaires by name: its items, with NaN for gaps, and their key."""

    def read(name):
        if name in ("big5", "bfi"):
            items, key = big5 if name == "big5" else bfi
            return items.mask(items == 0), key["scale"]
        key = pd.read_csv(data_dir / f"questionnaires/{name}.key.csv")
        return pd.read_csv(data_dir / f"questionnaires/{name}.csv.gz")[key["item"]], key["scale"]

    return read


@pytest.fixture(scope="session")
def plant():
    """Ratings from 1 to 5, and the factors behind them, from loadings and factor correlations."""

    def draw(loadings, between, n_rows, seed=0):
        rng = np.random.default_rng(seed)
        if np.isscalar(between):
            between = between + (1 - between) * np.eye(loadings.shape[1])
        factors = rng.normal(size=(n_rows, len(between))) @ np.linalg.cholesky(between).T
        noise = np.sqrt(1 - (loadings @ between * loadings).sum(1))
        values = factors @ loadings.T + noise * rng.normal(size=(n_rows, len(noise)))
        return pd.DataFrame(np.digitize(values, [-1.3, -0.5, 0.5, 1.3]) + 1).add_prefix(
            "q"
        ), factors

    return draw


@pytest.fixture(scope="session")
def ratings():
    """Three planted groups of five ratings from 1 to 5; the second of each group is reversed."""
    table, groups = gaussian_groups(3, 5, 800, signal=1.3)
    table = (table + 3).round().clip(1, 5).astype(int)
    table.iloc[:, 1::5] = 6 - table.iloc[:, 1::5]
    return table, groups


@pytest.fixture
def table_of():
    """Builds a Table from levels (0 is missing), cut into any number of batches."""

    def build(levels, weights=None, n_batches=1, implicit=1):
        sizes = levels.max(0) + 1
        rows, columns = np.nonzero(levels != implicit)
        features = (np.cumsum(sizes) - sizes)[columns] + levels[rows, columns]
        entries = np.ones(len(rows), dtype=bool), (rows, features)
        matrix = sparse.csr_array(entries, shape=(len(levels), sizes.sum()))
        whole = Batch(matrix, np.ones(len(levels)) if weights is None else weights)
        batches = [whole.take(part) for part in np.array_split(np.arange(len(levels)), n_batches)]
        layout = Layout(
            torch.tensor(sizes),
            torch.full((len(sizes),), implicit),
            torch.ones(len(sizes), dtype=bool),
        )
        return LevelTable(Rows.of(*batches), layout)

    return build
