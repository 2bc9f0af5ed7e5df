"""The front door: entropy, mutual information and total correlation."""

from importlib import import_module
from typing import Any

import pandas as pd

from corexq.estimators.base import Estimator
from corexq.estimators.custom import Custom
from corexq.estimators.inputs import RandomState
from corexq.estimators.result import Estimate

_CLASSES = {
    "auto": "Auto",
    "plugin": "PlugIn",
    "gaussian": "Gaussian",
    "ksg": "KSG",
    "lnc": "LNC",
    "nce": "NCE",
    "nwj": "NWJ",
    "mine": "MINE",
    "interpolated": "Interpolated",
    "qnwj": "QNWJ",
    "nes": "NES",
}


def resolve_estimator(estimator: Any) -> Estimator:
    """The estimator for a name, a configured object, or any class with `estimate(x, y)`."""
    if isinstance(estimator, str):
        if estimator.lower() not in _CLASSES:
            raise ValueError(f"Unknown estimator {estimator!r}; choose from {', '.join(_CLASSES)}")
        estimator = getattr(import_module("corexq.estimators"), _CLASSES[estimator.lower()])
    if not callable(getattr(estimator, "estimate", None)):
        raise TypeError(
            f"estimator must be a name or have a method estimate(x, y), but it is {estimator!r}"
        )
    if isinstance(estimator, type):
        estimator = estimator()
    return estimator if isinstance(estimator, Estimator) else Custom(estimator)


def mutual_information(
    x: Any,
    y: Any,
    given: Any = None,
    estimator: Any = "auto",
    random_state: RandomState = 0,
    n_shuffles: int = 0,
) -> Estimate:
    """Estimate I(x; y), or I(x; y | given), in nats.

    Args:
        x, y, given: A value or a vector per row, from numpy, pandas, torch or a list. Columns may
            be continuous, discrete or text. Rows are matched by position, and those with a
            missing value are dropped.
        estimator: "auto", "plugin", "gaussian", "ksg", "lnc", "nce", "nwj", "mine",
            "interpolated", "qnwj", "nes", a configured estimator, or your own object with
            `estimate(x, y)`.
        random_state: Seeds tie-breaking, training and shuffles.
        n_shuffles: How many permutations to run for `p_value`. Each costs one more estimate, and
            the test assumes independent rows.
    """
    return resolve_estimator(estimator).estimate(x, y, given, n_shuffles, random_state)


def total_correlation(
    x: Any,
    given: Any = None,
    estimator: Any = "auto",
    random_state: RandomState = 0,
    n_shuffles: int = 0,
) -> Estimate:
    """Estimate the dependence among the columns of x: their entropies less their joint entropy.

    The arguments are those of `mutual_information`.
    """
    return resolve_estimator(estimator).total_correlation(x, given, n_shuffles, random_state)


def entropy(
    x: Any, given: Any = None, estimator: Any = "auto", random_state: RandomState = 0
) -> Estimate:
    """Estimate H(x), or H(x | given), in nats: differential entropy for continuous columns.

    The arguments are those of `mutual_information`; the estimator is "auto", "plugin", "gaussian"
    or "ksg".
    """
    return resolve_estimator(estimator).entropy(x, given, random_state)


def pairwise_mutual_information(
    frame: Any, other: Any = None, estimator: Any = "auto", random_state: RandomState = 0
) -> pd.DataFrame:
    """Estimate the mutual information of every pair of columns, in nats.

    Each pair uses the rows where both are present, and is NaN if those are too few. With `other`,
    the result has a row per column of `frame` and a column per column of `other`.
    """
    scores = resolve_estimator(estimator).pair_scores(frame, other, random_state)
    return pd.DataFrame(scores, _labels(frame), _labels(frame if other is None else other))


def _labels(table: Any) -> Any:
    if isinstance(table, pd.Series):
        return table.to_frame().columns
    return list(table) if isinstance(table, dict) else getattr(table, "columns", None)
