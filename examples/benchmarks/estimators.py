"""The neighbour estimators' speed against scikit-learn, and the default's accuracy on 40 tasks."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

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


def beyond_normal() -> Iterator[Row]:
    """The default on the 40 tasks of Czyz et al. (2023), a file of x, y and truth each."""
    n_close, n_high, seconds = 0, 0, 0.0
    paths = sorted((Path(os.environ["COREXQ_DATA"]) / "beyond_normal").glob("*.npz"))
    for path in paths:
        task = np.load(path)
        estimate, cost = measured(partial(cq.mutual_information, task["x"], task["y"]))
        ratio = estimate.value / float(task["truth"])
        n_close += abs(ratio - 1) <= 0.1
        n_high += ratio > 1.1
        seconds += cost.seconds
        yield {
            "task": path.stem,
            "truth": float(task["truth"]),
            "estimate / truth": ratio,
            "estimator": estimate.estimator + ", a bound" * estimate.lower_bound,
            "seconds": cost.seconds,
        }
    yield {"task": f"{n_close} of {len(paths)} within 10%, {n_high} too high", "seconds": seconds}


SECTIONS = (neighbours, beyond_normal)
