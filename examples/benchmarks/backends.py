"""What a back end costs: against the default, and as the table gets wider."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from measuring import Row, measured
from sklearn.metrics import adjusted_rand_score

import corexq as cq
from corexq.datasets import curves, gaussian_groups

ESTIMATORS = ("gaussian", "plugin", "ksg", "lnc", "nce", "nes")
N_ROWS = 300


def timed(table: tuple[np.ndarray, np.ndarray], estimator: str | None) -> tuple[float, float]:
    """The CPU seconds of a fit to the columns in a random order, and its ARI."""
    values, groups = table
    order = np.random.default_rng(0).permutation(len(groups))
    model = cq.CorEx(mi_estimator=estimator)
    cost = measured(lambda: model.fit(np.asarray(values)[:, order]))[1]
    return cost.seconds, adjusted_rand_score(groups[order], model.groups_)


def larger_groups(n_columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    return gaussian_groups(5, n_columns // 5, N_ROWS, signal=1.5)


def more_groups(n_columns: int) -> tuple[pd.DataFrame, np.ndarray]:
    return gaussian_groups(n_columns // 10, 10, N_ROWS, signal=1.5)


def curves_in_noise(n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    frame, groups = curves(N_ROWS)
    noise = np.random.default_rng(1).standard_normal((N_ROWS, n_columns - len(groups)))
    return np.hstack([frame, noise]), np.concatenate([groups, np.full(noise.shape[1], -1)])


def back_ends() -> Iterator[Row]:
    """The curves, 1,000 rows and 24 columns, with the size chosen automatically."""
    table = curves(1000)
    timed(table, None)  # the first fit pays for imports
    for name in (None, *ESTIMATORS):
        seconds, ari = timed(table, name)
        yield {"back end": name or "default", "seconds": seconds, "ARI": ari}


def back_end_width() -> Iterator[Row]:
    """KSG as the back end on 100 and on 1,000 columns of 300 rows."""
    timed(curves(100), "ksg")
    for table in (larger_groups, more_groups, curves_in_noise):
        (narrow, _), (wide, ari) = (timed(table(width), "ksg") for width in (100, 1000))
        name = table.__name__.replace("_", " ")
        yield {"table": name, "s, 100": narrow, "s, 1,000": wide, "x": wide / narrow, "ARI": ari}


SECTIONS = (back_ends, back_end_width)
