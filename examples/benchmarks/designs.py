"""Findings under sample designs, drivers and key checks, against planted truth."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import Row
from questionnaires import read_all

import corexq as cq

DATA = Path(os.environ.get("COREXQ_DATA", ""))


def whole_schools() -> Iterator[Row]:
    """The share of p-values under 0.05, between two random sets of whole schools."""
    pupils, rng = pd.read_csv(DATA / "pisa/data.csv.gz"), np.random.default_rng(0)
    with warnings.catch_warnings(action="ignore"):
        tree = cq.CorExTree().fit(pupils, survey_weight="W_FSTUWT")
    pupils["school"] = pupils["SCHOOLID"].factorize()[0]
    # 3,000 titles in 100 made-up schools, each with its own taste in the 20 tags.
    posts = pd.read_json(DATA / "short_texts/stackoverflow.jsonl.gz", lines=True)
    posts = posts.sample(3000, random_state=0)
    tastes = rng.dirichlet(np.ones(100), 20)[posts["group"].factorize()[0]]
    posts = posts[["text"]].assign(school=[rng.choice(100, p=own) for own in tastes])
    topics = cq.TopicModel(20).fit(posts["text"])
    for model, rows, design in (
        (tree, pupils, cq.Design("W_FSTUWT")),
        (tree, pupils, cq.Design("W_FSTUWT", cluster="school")),
        (tree, pupils, cq.Design("W_FSTUWT", replicates="W_FSTR*")),
        (topics, posts, cq.Design()),
        (topics, posts, cq.Design(cluster="school")),
    ):
        sides = np.arange(rows["school"].max() + 1) % 2
        splits = (rng.permutation(sides)[rows["school"]] for _ in range(150))
        alarms = [model.compare(rows, by, design=design)["p_value"] < 0.05 for by in splits]
        yield {"model": type(model).__name__, "design": design, "alarms": np.mean(alarms)}


def waves() -> Iterator[Row]:
    """150 people twice, on eight ratings of a stable trait with noise of 0.6, over 200 seeds."""
    people = {"person": np.tile(np.arange(150), 2), "wave": np.repeat([1, 2], 150)}
    for shift in (0.15, 0):
        found = []
        for rng in map(np.random.default_rng, range(200)):
            trait = rng.normal(size=150)[people["person"]] + shift * people["wave"]
            ratings = (3 + trait[:, None] + 0.6 * rng.normal(size=(300, 8))).round().clip(1, 5)
            table = pd.DataFrame(ratings).add_prefix("q").assign(**people)
            tree = cq.CorExTree(design=cq.Design(cluster="person"), passive=["wave"]).fit(table)
            tables = (tree.compare(table, "wave", design=own) for own in (None, cq.Design()))
            found.append([own["p_value"][0] < 0.05 for own in tables])
        paired, unpaired = np.mean(found, axis=0)
        yield {"shift": shift, "found, paired": paired, "unpaired": unpaired}


def driver_intervals() -> Iterator[Row]:
    """How often 500 samples cover the shares of all 19,719 Big-5 rows; the outcome is held out."""
    items, rng = read_all()["big5"][0], np.random.default_rng(0)
    layer = cq.CorEx(5).fit(items.drop(columns="E3"))
    rating, noise = items["E3"].where(items["E3"] > 0), rng.normal(size=len(items))
    number = layer.scores(items).to_numpy() @ [0.5, 0.3, -0.1, 0, 0] + noise
    outcomes = {"rating": rating, "number": number, "yes or no": (rating > 3).where(rating > 0)}
    for kind, outcome in outcomes.items():
        outcome = np.asarray(outcome, float)
        truth = layer.drivers(items, outcome)["share"]
        for n_rows in (200, 1000):
            samples = rng.integers(len(items), size=(500, n_rows))
            tables = (layer.drivers(items.iloc[rows], outcome[rows]) for rows in samples)
            cover = np.mean([truth.between(own["low"], own["high"]) for own in tables], axis=0)
            yield {"outcome": kind, "rows": n_rows, "cover": cover.mean(), "by factor": cover}


def corrupted_keys() -> Iterator[Row]:
    """Keys with one random item moved or given the wrong sign, in turns."""
    rng, sets = np.random.default_rng(1), read_all()
    for name, count in (("big5", 66), ("bfi", 68), ("ecr", 66), ("kims", 60), ("holzinger", 60)):
        items, scales = sets[name]
        scales = pd.Series(scales.astype(str).to_numpy(), items.columns)
        signs = cq.check_key(items, scales.groupby(scales).groups)["sign"][items.columns]
        named = []
        for turn in range(count):
            item, keyed, claimed = rng.choice(items.columns), scales.copy(), signs.copy()
            if turn % 2:
                claimed[item] *= -1
            else:
                keyed[item] = rng.choice(np.setdiff1d(scales, [scales[item]]))
            marked = (claimed.map({-1: "-"}).fillna("") + claimed.index).sample(
                frac=1, random_state=turn
            )
            checked = cq.check_key(items, marked.groupby(keyed).agg(list).to_dict())
            odd = checked.loc[~checked["agrees"], "found"]
            named.append((odd.get(item) == scales[item], odd.to_dict() == {item: scales[item]}))
        right, alone = np.sum(named, axis=0)
        yield {"name": name, "keys": count, "named with its place": right, "and no other": alone}


SECTIONS = (whole_schools, waves, driver_intervals, corrupted_keys)
