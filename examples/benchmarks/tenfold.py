"""Features at a usual size and with each dimension ten times as large, beside their peers.

The peers `deeprob-kit` and `svy` run where they are installed.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from distribution import deep_tree, learn_spn
from measuring import Row, measured
from sklearn.linear_model import LinearRegression
from tables import ratings, warm_up

import corexq as cq

Call = Callable[[], Any]
Calls = tuple[Call, Call | None]  # ours, and the peer's


def grown(case: Callable[..., Calls], repeats: int = 3, **usual: int) -> Iterator[Row]:
    warnings.simplefilter("ignore")
    warm_up()
    seconds = []
    for sizes in (usual, *(usual | {name: 10 * size} for name, size in usual.items())):
        ours, peer = case(**sizes)
        seconds.append(measured(ours, repeats)[1].seconds)
        theirs = measured(peer, repeats)[1].seconds if peer else np.nan
        times = {"seconds": seconds[-1], "growth": seconds[-1] / seconds[0], "peer": theirs}
        yield sizes | times | {"times as fast": theirs / seconds[-1]}


def yes_or_no(rows: int, columns: int) -> np.ndarray:
    """Groups of eight columns, whose factors all correlate."""
    shared = np.random.default_rng(1).normal(size=(rows, 1))
    return (ratings(rows, columns, columns // 8)[0] + shared > 3).astype(np.int8)


def deep_fits() -> Iterator[Row]:
    """The deep tree on yes-or-no columns, beside LearnSPN."""

    def case(rows: int, columns: int) -> Calls:
        table = yes_or_no(rows, columns)
        peer = (lambda: learn_spn(table)) if find_spec("deeprob") else None
        return lambda: deep_tree().fit(table), peer

    return grown(case, 1, rows=2_000, columns=32)


def deep_draws() -> Iterator[Row]:
    """`sample` of that tree, beside draws from LearnSPN's network."""

    def case(rows: int, columns: int) -> Calls:
        table, peer = yes_or_no(2_000, columns), None
        tree = deep_tree().fit(table)
        if find_spec("deeprob"):
            from deeprob.spn.algorithms.sampling import sample

            network, blank = learn_spn(table), np.full((rows, columns), np.nan, np.float32)
            peer = lambda: sample(network, blank)  # noqa: E731
        return lambda: tree.sample(rows), peer

    return grown(case, rows=20_000, columns=32)


def shares_by_subsets(scores: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Shapley's shares as they are defined, from a regression on every subset."""
    count = scores.shape[1]
    shares = np.zeros(count)
    for size in range(1, count + 1):
        for own in map(list, combinations(range(count), size)):
            explained = (
                LinearRegression().fit(scores[:, own], outcome).score(scores[:, own], outcome)
            )
            others = -size / max(count - size, 1)
            shares += np.where(np.isin(range(count), own), 1, others) * (
                explained / size / math.comb(count, size)
            )
    return shares


def driver_shares() -> Iterator[Row]:
    """`drivers` with its intervals, beside a regression on every subset of the scores with none."""

    def case(rows: int, factors: int) -> Calls:
        table = pd.DataFrame(ratings(rows, 4 * factors, factors)[0])
        layer, outcome = cq.CorEx(factors).fit(table), table.iloc[:, ::7].sum(axis=1).to_numpy()

        def peer() -> np.ndarray:
            return shares_by_subsets(layer.transform(table), outcome)

        if is_feasible := factors < 12:
            assert np.allclose(layer.drivers(table, outcome)["share"], peer(), atol=1e-4)
        return lambda: layer.drivers(table, outcome), peer if is_feasible else None

    return grown(case, rows=5_000, factors=5)


def replicate_errors() -> Iterator[Row]:
    """`compare` of four groups under Fay's replicates, beside svy's means of the same scores."""

    def case(rows: int, replicates: int, factors: int) -> Calls:
        rng, table = np.random.default_rng(0), pd.DataFrame(ratings(rows, 4 * factors, factors)[0])
        layer = cq.CorEx(factors).fit(table := table.add_prefix("q"))
        weights, shifts = rng.lognormal(size=(rows, 1)), rng.choice([0.5, 1.5], (200, replicates))
        drawn = pd.DataFrame(weights * shifts[rng.integers(200, size=rows)])
        drawn = drawn.rename(columns=lambda r: f"rep{r + 1}")
        drawn = drawn.assign(w=weights, group=rng.integers(4, size=rows))
        table, design = table.join(drawn), cq.Design("w", replicates="rep*", method="fay")

        def ours() -> pd.DataFrame:
            return layer.compare(table, "group", design=design)

        if not find_spec("svy"):
            return ours, None
        import polars
        import svy

        made = svy.RepWeights(method="brr", prefix="rep", n_reps=replicates, fay_coef=0.5)
        how = {"by": "group", "method": "replication", "variance_center": "estimate"}
        weighted = polars.from_pandas(drawn)

        def peer() -> list[Any]:
            scored = weighted.hstack(polars.from_pandas(layer.scores(table)))
            sample = svy.Sample(scored, svy.Design(wgt="w", rep_wgts=made))
            return sample.estimation.mean(layer.factor_names_, **how)

        errors = [group.se for factor in peer() for group in factor.estimates]
        assert np.allclose(sorted(errors), sorted(ours()["se"]))
        return ours, peer

    return grown(case, rows=10_000, replicates=80, factors=5)


def multiple_choice() -> Iterator[Row]:
    """A fit to one column of ticked options, beside the same fit to pandas' `get_dummies` of it."""

    def case(rows: int, options: int) -> Calls:
        names = np.array([f"Brand {chr(65 + j % 26)}{j}" for j in range(options)])
        is_ticked = ratings(rows, options, options // 5)[0] > 3
        table = pd.DataFrame({"bought": ["; ".join(names[own]) for own in is_ticked]})
        table["id"] = table.index
        assert cq.CorEx().fit(table).n_factors_ == options // 5
        return (
            lambda: cq.CorEx().fit(table),
            lambda: cq.CorEx().fit(table["bought"].str.get_dummies("; ")),
        )

    return grown(case, rows=5_000, options=20)


SECTIONS = (deep_fits, deep_draws, driver_shares, replicate_errors, multiple_choice)
