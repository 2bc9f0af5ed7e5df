"""Speed of the neighbour estimators against scikit-learn's `mutual_info_regression`."""

from collections.abc import Iterator

import numpy as np
from measuring import Row, measured
from sklearn.feature_selection import mutual_info_regression

import corexq as cq
from corexq.estimators.samplers import correlated_gaussians


def neighbours() -> Iterator[Row]:
    """Gaussian data, beside scikit-learn's KSG."""
    x, y, _ = correlated_gaussians(100_000, 0.6)
    table = np.hstack(correlated_gaussians(2000, 0.6, n_columns=15)[:2])
    cases = {
        "KSG, 100,000 scalar pairs": (
            lambda: cq.mutual_information(x, y, estimator="ksg"),
            lambda: mutual_info_regression(x, y[:, 0]),
        ),
        "LNC, 100,000 scalar pairs": (
            lambda: cq.mutual_information(x, y, estimator="lnc"),
            lambda: mutual_info_regression(x, y[:, 0]),
        ),
        "KSG, all pairs of 30 columns, 2,000 rows": (
            lambda: cq.pairwise_mutual_information(table),
            lambda: [mutual_info_regression(table[:, :i], table[:, i]) for i in range(1, 30)],
        ),
    }
    for case, calls in cases.items():
        ours, theirs = (measured(call, repeats=3)[1].seconds for call in calls)
        yield {"case": case, "seconds": ours, "scikit-learn": theirs, "x as fast": theirs / ours}


SECTIONS = (neighbours,)
