"""The neighbour estimators' speed against their peers, and the default's accuracy on 40 tasks."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from measuring import Row, measured
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from scipy.spatial import cKDTree
from scipy.special import digamma
from scipy.stats import zscore
from sklearn.feature_selection import mutual_info_regression

import corexq as cq
from corexq.estimators.samplers import correlated_gaussians


def neighbours() -> Iterator[Row]:
    """Gaussian data, as it is and rounded to 2 decimals, beside scikit-learn's KSG."""
    cases = {}
    for n_rows in (3000, 10_000, 100_000):
        x, y, _ = correlated_gaussians(n_rows, 0.6)
        cases[f"KSG, {n_rows:,} scalar pairs"] = _pair(x, y, "ksg")
        cases[f"KSG, {n_rows:,} rounded pairs"] = _pair(x.round(2), y.round(2), "ksg")
    cases["LNC, 100,000 scalar pairs"] = _pair(x, y, "lnc")
    table = np.hstack(correlated_gaussians(2000, 0.6, n_columns=15)[:2])
    cases["KSG, all pairs of 30 columns, 2,000 rows"] = (
        lambda: cq.pairwise_mutual_information(table),
        lambda: [mutual_info_regression(table[:, :i], table[:, i]) for i in range(1, 30)],
    )
    for case, calls in cases.items():
        ours, theirs = (measured(call, repeats=5)[1].seconds for call in calls)
        yield {"case": case, "seconds": ours, "scikit-learn": theirs, "x as fast": theirs / ours}


def _pair(x: np.ndarray, y: np.ndarray, estimator: str) -> tuple[Callable[[], object], ...]:
    ours = partial(cq.mutual_information, x, y, estimator=estimator)
    return ours, partial(mutual_info_regression, x, y[:, 0])


def transfer() -> Iterator[Row]:
    """Coupled autoregressions of 20,000 steps, beside as many plain estimates by k-d trees."""
    noise = np.random.default_rng(0).normal(size=(2, 20_000))
    source = lfilter([1], [1, -0.7], noise[0])
    target = lfilter([1], [1, -0.5], noise[1] + 0.6 * np.r_[0, source[:-1]])
    for history in (1, 2):
        found, ours = measured(partial(cq.transfer_entropy, source, target, history))
        value, theirs = measured(partial(_transfer_by_trees, source, target, history), repeats=3)
        seconds = 201 * theirs.seconds  # the series and its 200 surrogates
        yield {
            "history": history,
            "nats": found.value,
            "by trees": value,
            "seconds": ours.seconds,
            "the trees' seconds": seconds,
            "ratio": ours.seconds / seconds,
        }


def _transfer_by_trees(source: np.ndarray, target: np.ndarray, history: int, k: int = 4) -> float:
    """Frenzel and Pompe's estimate, as it is usually written."""
    own, other = (sliding_window_view(zscore(each), history + 1) for each in (target, source))
    points = np.hstack([own, other[:, :-1]])
    radii = cKDTree(points).query(points, [k + 1], p=np.inf)[0][:, 0] * (1 - 1e-12)
    with_next, with_source, past = (
        digamma(cKDTree(part).query_ball_point(part, radii, p=np.inf, return_length=True))
        for part in (own, np.delete(points, history, axis=1), own[:, :-1])
    )
    return float(digamma(k) + np.mean(past - with_next - with_source))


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


SECTIONS = (neighbours, transfer, beyond_normal)
