"""Whether CorEx finds what is known to be there, with default settings."""

import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import Row
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import corexq as cq
from corexq.datasets import gaussian_groups, hierarchy

WORDS = {1: "Disagree", 2: "Slightly disagree", 3: "Neutral", 4: "Slightly agree", 5: "Agree"}


def read_survey(name: str, separator: str) -> tuple[pd.DataFrame, pd.Series]:
    """The items, with NaN for missed answers, and each item's trait."""
    folder = Path(os.environ["COREXQ_DATA"]) / name
    key = pd.read_csv(folder / "key.csv")
    answers = pd.read_csv(folder / "data.csv", sep=separator)[key["item"]]
    return answers.mask(answers == 0), key["scale"]


def keys() -> Iterator[Row]:
    """ARI with the answer key over ten seeds, given the number of factors."""
    big5, traits = read_survey("big5", "\t")
    bfi, scales = read_survey("bfi", ",")
    worded = big5.apply(lambda item: item.map(WORDS))
    cases: dict[str, tuple[Callable[[np.random.Generator], pd.DataFrame], pd.Series]] = {
        "Big-5": (lambda rng: big5, traits),
        "Big-5 in words": (lambda rng: worded, traits),
        "Big-5, 30% blank": (lambda rng: big5.mask(rng.random(big5.shape) < 0.3), traits),
        "Big-5, 400 people": (lambda rng: big5.sample(400, random_state=rng), traits),
        "bfi": (lambda rng: bfi, scales),
    }
    for name, (table, key) in cases.items():
        fits = (cq.CorEx(5, random_state=s).fit(table(np.random.default_rng(s))) for s in range(10))
        scores = [adjusted_rand_score(key, fit.groups_) for fit in fits]
        yield {"table": name, "mean": np.mean(scores), "least": min(scores)}


def sizes() -> Iterator[Row]:
    """The sizes that "auto" chooses, and for how many seeds."""
    big5, bfi = read_survey("big5", "\t")[0], read_survey("bfi", ",")[0]
    cases: dict[str, tuple[Callable[[int], pd.DataFrame], int]] = {
        "Big-5": (lambda seed: big5, 10),
        "bfi": (lambda seed: bfi, 10),
        "2 groups": (lambda seed: gaussian_groups(2, random_state=seed)[0], 5),
        "8 groups": (lambda seed: gaussian_groups(8, random_state=seed)[0], 5),
        "30 groups": (lambda seed: gaussian_groups(30, random_state=seed)[0], 5),
        "noise": (lambda seed: gaussian_groups(5, signal=0, random_state=seed)[0], 20),
    }
    for name, (table, n_seeds) in cases.items():
        with warnings.catch_warnings(action="ignore"):  # that noise has no factor
            found = [cq.CorEx(random_state=s).fit(table(s)).n_factors_ for s in range(n_seeds)]
        yield {"table": name, "size: seeds": pd.Series(found).value_counts().to_dict()}
    trees = (cq.CorExTree().fit(hierarchy(random_state=seed)[0]) for seed in range(5))
    shapes = ["-".join(str(layer.n_factors_) for layer in tree.layers_) for tree in trees]
    yield {"table": "12-3-1 hierarchy", "size: seeds": pd.Series(shapes).value_counts().to_dict()}


def trust() -> Iterator[Row]:
    """Support, a short form and anomalies on Big-5."""
    big5, rng = read_survey("big5", "\t")[0], np.random.default_rng(0)

    noisy = big5.join(pd.DataFrame(rng.integers(1, 6, (len(big5), 10))).add_prefix("noise"))
    support = cq.stability(cq.CorEx().fit(noisy), noisy)
    yield {"measure": "mean support of the items", "value": support["support"][:50].mean()}
    yield {"measure": "of 10 noise columns, attached", "value": (support["factor"][50:] >= 0).sum()}

    chosen_on, judged_on = big5[::2], big5[1::2]
    model = cq.CorEx().fit(chosen_on)
    dropped = big5.columns.difference(model.short_form(chosen_on, 15)["column"])
    full = pd.DataFrame(model.transform(judged_on))
    short = pd.DataFrame(model.transform(judged_on.assign(**dict.fromkeys(dropped, np.nan))))
    yield {"measure": "15 items against 50, other half", "value": full.corrwith(short).mean()}

    is_random = rng.random(len(big5)) < 0.02
    spoiled = big5.copy()
    spoiled[is_random] = rng.integers(1, 6, (is_random.sum(), 50))
    surprise = cq.CorEx().fit(spoiled).surprise(spoiled)
    yield {"measure": "AUC for 2% random rows", "value": roc_auc_score(is_random, surprise)}


SECTIONS = (keys, sizes, trust)
