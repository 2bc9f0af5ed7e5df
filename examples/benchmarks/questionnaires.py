"""Real questionnaires against their published keys, beside factor analysis and graph analysis."""

import os
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
from measuring import Row, least_seconds
from recovery import read_survey
from sklearn.covariance import graphical_lasso
from sklearn.decomposition import FactorAnalysis
from sklearn.metrics import adjusted_rand_score as ari

import corexq as cq
from corexq.engine.tables import size


def read_all() -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    found = {"big5": read_survey("big5", "\t"), "bfi": read_survey("bfi", ",")}
    for path in sorted((Path(os.environ["COREXQ_DATA"]) / "questionnaires").glob("*.key.csv")):
        name, key = path.name.removesuffix(".key.csv"), pd.read_csv(path)
        found[name] = pd.read_csv(path.with_name(f"{name}.csv.gz"))[key["item"]], key["scale"]
    return found


def parallel_analysis(values: np.ndarray) -> int:
    """The number of leading eigenvalues above the 95th percentile of shuffled columns'."""
    rng = np.random.default_rng(0)
    tables = [values, *(rng.permuted(values, axis=0) for _ in range(20))]
    observed, *chance = (np.linalg.eigvalsh(np.corrcoef(table.T))[::-1] for table in tables)
    return max(int(np.argmin(observed > np.quantile(chance, 0.95, axis=0))), 1)


def factor_analysis(values: np.ndarray, n_factors: int) -> np.ndarray:
    """Each item's largest loading after maximum likelihood and promax."""
    loadings = (
        FactorAnalysis(n_factors, rotation="varimax", random_state=0).fit(values).components_.T
    )
    turn = np.linalg.lstsq(loadings, loadings * np.abs(loadings) ** 3)[0]
    return np.abs(loadings @ turn * np.sqrt(np.diag(np.linalg.pinv(turn.T @ turn)))).argmax(1)


def graph_analysis(values: np.ndarray) -> np.ndarray:
    """Louvain's communities in the graphical lasso with the best extended BIC."""
    matrix, (n_rows, n_items) = np.corrcoef(values.T), values.shape

    def extended_bic(precision: np.ndarray) -> float:
        misfit = np.vdot(matrix, precision) - np.linalg.slogdet(precision)[1]
        return n_rows * misfit + np.count_nonzero(np.triu(precision, 1)) * np.log(
            n_rows * n_items**2
        )

    penalties = np.abs(np.triu(matrix, 1)).max() * np.geomspace(0.1, 0.9, 8)
    with warnings.catch_warnings(action="ignore"):  # that the lasso stopped early
        precision = min((graphical_lasso(matrix, a)[1] for a in penalties), key=extended_bic)
    spread = np.sqrt(precision.diagonal())
    graph = networkx.from_numpy_array(np.abs(np.triu(precision / spread / spread[:, None], 1)))
    groups = np.zeros(n_items, dtype=int)
    for number, members in enumerate(networkx.community.louvain_communities(graph, seed=0)):
        groups[list(members)] = number
    return groups


def questionnaires() -> Iterator[Row]:
    """ARI with the key, choosing the size and told it. The peers get gaps filled by the mean."""
    rows = {}
    for name, (items, key) in read_all().items():
        values = ((items - items.mean()) / items.std()).fillna(0).to_numpy()
        chosen, n_scales = cq.CorEx().fit(items), key.nunique()
        rows[name] = {
            "scales": n_scales,
            "found": chosen.n_factors_,
            "CorEx": ari(key, chosen.groups_),
            "best of 3": max(ari(key, groups) for _, groups in chosen.solutions(3).items()),
            "LinearCorEx": ari(key, cq.LinearCorEx().fit(items).groups_),
            "factors": ari(key, factor_analysis(values, parallel_analysis(values))),
            "graph": ari(key, graph_analysis(values)),
            "CorEx, told": ari(key, cq.CorEx(n_scales).fit(items).groups_),
            "factors, told": ari(key, factor_analysis(values, n_scales)),
        }
    rows["mean"] = pd.DataFrame(rows).mean(axis=1).to_dict()
    return ({"name": name, **row} for name, row in rows.items())


def questionnaire_times() -> Iterator[Row]:
    """The least of seven runs in turn. Factor analysis is told the size, and gets gaps filled."""
    warnings.simplefilter("ignore")  # of codes for no answer
    for name, (items, key) in read_all().items():
        values = ((items - items.mean()) / items.std()).fillna(0).to_numpy()
        peer, told, tree = least_seconds(
            partial(FactorAnalysis(key.nunique(), rotation="varimax").fit, values),
            partial(cq.CorEx(key.nunique()).fit, items),
            partial(cq.CorExTree().fit, items),
            repeats=7,
        )
        yield {"name": name, "factors": peer, "told": told, "tree": tree} | {
            "x told": told / peer,
            "x tree": tree / peer,
        }


def price() -> Iterator[Row]:
    """The size rule's one constant: mean ARI at each value, and when chosen on the other ten."""
    data, default, scores = read_all(), size.PRICE, {}
    for size.PRICE in (0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6):
        scores[size.PRICE] = [
            ari(key, cq.CorEx().fit(items).groups_) for items, key in data.values()
        ]
    size.PRICE, table = default, pd.DataFrame(scores)
    yield from ({"price": value, "ARI": mean} for value, mean in table.mean().items())
    left_out = [table.loc[row, table.drop(row).mean().idxmax()] for row in table.index]
    yield {"price": "chosen on the others", "ARI": np.mean(left_out)}


SECTIONS = (questionnaires, questionnaire_times, price)
