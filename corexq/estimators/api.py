"""The front door: entropy, mutual information and total correlation."""

from importlib import import_module
from typing import Any

import pandas as pd

from corexq.estimators.base import Estimator
from corexq.estimators.custom import Custom
from corexq.estimators.inputs import RandomState
from corexq.estimators.result import Estimate

_WITHOUT_TORCH = ("Auto", "PlugIn", "Gaussian", "KSG", "LNC", "Mixture")
# These need torch, so they load on first use.
VARIATIONAL = ("NCE", "NWJ", "MINE", "Interpolated", "QNWJ", "NES")
_CLASSES = {name.lower(): name for name in (*_WITHOUT_TORCH, *VARIATIONAL)}


def resolve_estimator(estimator: Any) -> Estimator:
    """The estimator for a name, a configured object, or any class with `estimate(x, y)`.

    Parameters
    ----------
    estimator : str, estimator or class
        A class is called with no arguments.

    Returns
    -------
    Estimator

    Examples
    --------
    >>> from corexq.estimators import resolve_estimator
    >>> resolve_estimator("ksg")
    KSG(k=4, algorithm=1)
    """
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

    Parameters
    ----------
    x, y, given : array-like of shape (n_rows,) or (n_rows, n_columns)
        A value or a vector per row, from numpy, pandas, torch or a list. Columns may be continuous,
        discrete or text. Rows are matched by position, and those with a missing value are dropped.
    estimator : str or estimator, default="auto"
        "auto", "plugin", "gaussian", "ksg", "lnc", "mixture", "nce", "nwj", "mine",
        "interpolated", "qnwj", "nes", a configured estimator, or your own object with
        `estimate(x, y)`.
    random_state : int, Generator or None, default=0
        Seeds tie-breaking, training and shuffles.
    n_shuffles : int, default=0
        How many permutations to run for `p_value`. Each costs one more estimate, and the test
        assumes independent rows. Where they cannot account for `given`, there is no `p_value` and
        `untestable` says why.

    Returns
    -------
    Estimate
        The value in nats, with its standard error, its ceiling and the rows used.

    Examples
    --------
    >>> import corexq as cq
    >>> x, y, truth = cq.estimators.samplers.correlated_gaussians(1000, rho=0.8)
    >>> round(truth, 1), round(cq.mutual_information(x, y).value, 1)
    (0.5, 0.5)
    >>> cq.mutual_information(x, y, n_shuffles=19).p_value
    0.05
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

    Parameters
    ----------
    x : array-like of shape (n_rows, n_columns)
    given, estimator, random_state, n_shuffles
        As for `mutual_information`.

    Returns
    -------
    Estimate
        The value in nats, with its standard error, its ceiling and the rows used.

    Examples
    --------
    Three copies of a fair bit share two bits.

    >>> import corexq as cq
    >>> round(cq.total_correlation([[0, 0, 0], [1, 1, 1]] * 500).bits, 2)
    2.0
    """
    return resolve_estimator(estimator).total_correlation(x, given, n_shuffles, random_state)


def entropy(
    x: Any, given: Any = None, estimator: Any = "auto", random_state: RandomState = 0
) -> Estimate:
    """Estimate H(x), or H(x | given), in nats: differential entropy for continuous columns.

    Parameters
    ----------
    x, given : array-like of shape (n_rows,) or (n_rows, n_columns)
        As for `mutual_information`.
    estimator : str or estimator, default="auto"
        "auto", "plugin", "gaussian", "ksg", or a configured one of these.
    random_state : int, Generator or None, default=0
        Seeds tie-breaking.

    Returns
    -------
    Estimate
        The value in nats, with its standard error, its ceiling and the rows used.

    Examples
    --------
    >>> import corexq as cq
    >>> round(cq.entropy(["heads", "tails"] * 500).bits, 2)
    1.0
    """
    return resolve_estimator(estimator).entropy(x, given, random_state)


def pairwise_mutual_information(
    frame: Any, other: Any = None, estimator: Any = "auto", random_state: RandomState = 0
) -> pd.DataFrame:
    """Estimate the mutual information of every pair of columns, in nats.

    Each pair uses the rows where both are present, and is NaN if those are too few.

    Parameters
    ----------
    frame : array-like of shape (n_rows, n_columns)
    other : array-like of shape (n_rows, n_other_columns), optional
        The columns to pair with those of `frame`. The default is its own.
    estimator, random_state
        As for `mutual_information`.

    Returns
    -------
    DataFrame
        A row per column of `frame`, and a column per column of `other`.

    Examples
    --------
    >>> import corexq as cq
    >>> table = {"a": [0, 0, 1, 1] * 250, "b": [0, 1, 0, 1] * 250}
    >>> cq.pairwise_mutual_information(table).abs().round(2)
          a     b
    a  0.69  0.00
    b  0.00  0.69
    """
    scores = resolve_estimator(estimator).pair_scores(frame, other, random_state)
    return pd.DataFrame(scores, _labels(frame), _labels(frame if other is None else other))


def _labels(table: Any) -> Any:
    if isinstance(table, pd.Series):
        return table.to_frame().columns
    return list(table) if isinstance(table, dict) else getattr(table, "columns", None)
