"""The steps of a survey study, against planted truth and beside their peers."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from measuring import Row, measured
from questionnaires import read_all
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import roc_auc_score

import corexq as cq


def key_check() -> Iterator[Row]:
    """Big-5's key with three random items under a wrong trait."""
    items, scales = read_all()["big5"]
    for seed in range(10):
        rng = np.random.default_rng(seed)
        codes, moved = scales.factorize()[0], rng.choice(50, 3, replace=False)
        codes[moved] = (codes[moved] + rng.integers(1, 5, 3)) % 5
        checked = cq.check_key(items, {f"scale {j}": items.columns[codes == j] for j in range(5)})
        exact = set(checked.index[~checked["agrees"]]) == set(items.columns[moved])
        yield {"seed": seed, "exactly those": exact, "nats lost": checked.attrs["tc_lost"]}


def sites() -> Iterator[Row]:
    """4 planted factors in 24 columns, and 6 sites that shift each by twice a factor's spread."""
    for model in (cq.CorEx, cq.LinearCorEx):
        for given in (None, "site"):
            found = []
            for seed in range(10):
                table, groups = cq.datasets.gaussian_groups(4, 6, 2000, random_state=seed)
                rng = np.random.default_rng(seed + 100)
                site = rng.integers(6, size=2000)
                table += 2 * rng.normal(size=(6, 24))[site]
                layer = model(given=given).fit(table.assign(site=site) if given else table)
                found.append((layer.n_factors_ == 4, ari(groups, layer.groups_[:24])))
            right, scores = np.transpose(found)
            yield {"model": model.__name__, "given": given, "4": right.mean(), "ARI": scores.min()}


def comparisons() -> Iterator[Row]:
    """bfi in 200 random splits. Coverage is that of the mean of all rows, in samples of them."""
    items = read_all()["bfi"][0]
    layer, rng = cq.CorEx().fit(items), np.random.default_rng(0)
    weights = rng.lognormal(0, 0.7, len(items)) * (1 + items["N1"].fillna(3).to_numpy() / 3)
    for own in (None, weights):
        truth, alarms, covered = layer.compare(items, survey_weight=own)["mean"], [], []
        for _ in range(200):
            split = layer.compare(items, rng.integers(2, size=len(items)), survey_weight=own)
            alarms.append(split["p_value"] < 0.05)
            rows = rng.integers(len(items), size=500)
            part = layer.compare(items.iloc[rows], survey_weight=None if own is None else own[rows])
            covered.append(truth.between(part["low"], part["high"]))
        yield {"weights": own is not None, "alarms": np.mean(alarms), "cover": np.mean(covered)}


def biased_items() -> Iterator[Row]:
    """2,000 rows in groups half an SD apart, with 2 of 20 ratings shifted, over 50 seeds."""
    for n_factors, shift in ((1, 0.5), (4, 0.5), (1, 0.3), (1, 0.0)):
        found = []
        for seed in range(50):
            rng, group = np.random.default_rng(seed), np.arange(2000) % 2
            traits = rng.normal(size=(2000, n_factors)) + 0.5 * group[:, None]
            latent = 0.7 * traits.repeat(20 // n_factors, 1) + 0.7 * rng.normal(size=(2000, 20))
            biased = np.isin(np.arange(20), [3, 11]) & (shift > 0)
            table = pd.DataFrame(
                np.digitize(latent + shift * np.outer(group, biased), [-1.2, -0.4, 0.4, 1.2])
            )
            flagged = cq.CorEx().fit(table).item_bias(table, group)["flagged"]
            found.append((flagged[biased].all(), flagged[~biased].any()))
        both, other = np.mean(found, axis=0)
        yield {"factors": n_factors, "shift": shift, "both found": both, "another": other}


def segments() -> Iterator[Row]:
    """Planted latent classes in 3,000 rows of 20 four-way answers, over 5 seeds, beside StepMix."""
    from stepmix.stepmix import StepMix

    for n_classes in (3, 5, 8):
        yield {"classes": n_classes} | pd.DataFrame(
            _on_classes(n_classes, seed, StepMix) for seed in range(5)
        ).mean().to_dict()


def _on_classes(n_classes: int, seed: int, peer_class: type) -> Row:
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.ones(4), (n_classes, 20))
    classes = rng.choice(n_classes, 3000, p=rng.dirichlet(np.full(n_classes, 10)))
    table = (rng.random((3000, 20, 1)) > chances[classes].cumsum(2)).sum(2)
    peer = peer_class(n_classes, measurement="categorical", random_state=0, progress_bar=0)
    ours, cost = measured(lambda: cq.CorEx(1, n_classes).fit(table), 3)
    peer_cost = measured(lambda: peer.fit(table))[1]
    return {
        "right number": cq.CorEx(1, "auto").fit(table).n_states_ == n_classes,
        "ARI": ari(classes, ours.predict(table)[:, 0]),
        "StepMix": ari(classes, peer.predict(table)),
        "seconds": cost.seconds,
        "StepMix seconds": peer_cost.seconds,
    }


def careless_rows() -> Iterator[Row]:
    """AUC of `carelessness` with 1% of the rows made random, and 1% straight-lined."""
    for name, (items, _) in read_all().items():
        if name in ("big5", "bfi", "ecr", "fti", "kims"):
            rng, table = np.random.default_rng(0), items.copy()
            points = np.unique(table.stack().dropna())
            points = points[points > 0]
            random, straight = rng.permutation(len(table))[: len(table) // 100 * 2].reshape(2, -1)
            table.iloc[random] = rng.choice(points, (len(random), table.shape[1]))
            table.iloc[straight] = rng.choice(points, (len(straight), 1)).repeat(table.shape[1], 1)
            quality = cq.CorEx().fit(table).quality(table)
            planted = np.isin(np.arange(len(table)), [random, straight])
            auc = roc_auc_score(planted, quality["carelessness"].fillna(0))
            yield {"name": name, "AUC": auc, "others flagged": quality["flagged"][~planted].mean()}


def gaps() -> Iterator[Row]:
    """Root mean square error of expected values on 10% of hidden cells. Times include the fit."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    for name in ("bfi", "big5"):
        items = read_all()[name][0].replace(0, np.nan)
        holed = items.mask(np.random.default_rng(0).random(items.shape) < 0.1)
        methods = {
            "CorEx": lambda holed=holed: cq.CorEx().fit(holed).impute(holed, expected=True),
            "IterativeImputer": lambda holed=holed: IterativeImputer().fit_transform(holed),
        }
        for method, fill in methods.items():
            with warnings.catch_warnings(action="ignore"):
                filled, cost = measured(fill, 3)
            errors = (np.asarray(filled) - items.to_numpy())[holed.isna()]
            error = np.sqrt(np.nanmean(errors**2))
            yield {"name": name, "method": method, "error": error, "seconds": cost.seconds}


SECTIONS = (key_check, sites, comparisons, biased_items, segments, careless_rows, gaps)
