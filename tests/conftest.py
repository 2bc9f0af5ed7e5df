import os
from pathlib import Path

import pandas as pd
import pytest

from corexq.datasets import gaussian_groups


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
def ratings():
    """Three planted groups of five ratings from 1 to 5; the second of each group is reversed."""
    table, groups = gaussian_groups(3, 5, 800, signal=1.3)
    table = (table + 3).round().clip(1, 5).astype(int)
    table.iloc[:, 1::5] = 6 - table.iloc[:, 1::5]
    return table, groups
