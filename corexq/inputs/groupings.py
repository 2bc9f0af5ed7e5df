"""The group of each row."""

from typing import Any

import numpy as np
import pandas as pd

from corexq.inputs.sources import open_source
from corexq.inputs.table.checks import as_table


def group_codes(X: Any, by: Any, n_rows: int) -> tuple[np.ndarray, pd.Index]:
    """Each row's group, or -1 for none, and the groups' labels in order."""
    if by is None:
        return np.zeros(n_rows, np.intp), pd.Index(["all"])
    source = open_source(as_table(X))
    columns = getattr(source.head, "columns", ())
    if isinstance(by, str) or (isinstance(by, list) and len(by) < n_rows):
        names = [by] if isinstance(by, str) else by
        for name in (name for name in names if name not in columns):
            raise ValueError(f"by={name!r} is not a column of the table.")
        by = pd.concat([chunk.data[names] for chunk in source.chunks])
    frame = pd.DataFrame(by)
    if len(frame) != n_rows:
        raise ValueError(f"by has {len(frame)} values for {n_rows} rows.")
    grouped = frame.groupby(list(frame.columns), observed=True)
    labels = grouped.size().index.to_flat_index()
    return grouped.ngroup().fillna(-1).to_numpy(np.intp), labels
