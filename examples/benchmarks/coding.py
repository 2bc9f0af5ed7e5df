"""TopicModel against the codes that people gave to open answers, and on subjects that are new."""

import os
import sys
import warnings
from collections.abc import Iterator
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from measuring import Row
from short_texts import corpus
from sklearn.metrics import f1_score

import corexq as cq

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"


def coded(agreement: Any, path: Path, embedder: str | None) -> Row:
    texts, codes = agreement.read(path)
    model = cq.TopicModel(agreement.n_topics(codes), embedder=embedder)
    unguided = agreement.as_codes(model.fit_transform(texts) > 0, codes)

    anchors = agreement.anchors(texts, codes)
    model.set_params(n_topics=len(anchors) + 8, anchors=anchors)
    anchored = model.fit_transform(texts)[:, : len(anchors)] > 0

    model.set_params(anchors=None).set_output(transform="pandas")
    rests = []
    for seed in range(3):
        known = codes.sample(300, random_state=seed).apply(lambda row: [*row.index[row]], axis=1)
        found = model.fit_transform(texts, known=known.reindex(texts.index)) > 0
        found = found.reindex(columns=codes.columns, fill_value=False)
        rests.append(agreement.f1(found.drop(known.index), codes.drop(known.index)))
    return {
        "unguided": agreement.f1(unguided, codes),
        "second subjects": agreement.second_subjects(unguided, codes),
        "anchors": agreement.f1(anchored, codes),
        "keyword search": agreement.f1(agreement.keyword_search(texts, anchors), codes),
        "300 coded": np.mean(rests),
    }


def coding() -> Iterator[Row]:
    """F1 with people's codes, as `coded_answers/agreement.py` defines it."""
    folder = Path(os.environ["COREXQ_DATA"]) / "coded_answers"
    sys.path.append(str(folder))
    agreement = import_module("agreement")
    for embedder, name in product((None, EMBEDDER), ("problems", "parties", "restaurants")):
        row = {"data": name, "embedder": bool(embedder)}
        yield row | coded(agreement, folder / f"{name}.jsonl.gz", embedder)


def second_batch(name: str, with_vectors: bool, n_withheld: int, seed: int) -> Row:
    table, vectors = corpus(name)
    rng, groups = np.random.default_rng(seed), table["group"].to_numpy()
    withheld = rng.choice(np.unique(groups), n_withheld, replace=False)
    is_late = rng.random(len(table)) < 0.5
    first, second = (
        {"X": table["text"][rows], "embeddings": vectors[rows] if with_vectors else None}
        for rows in (~is_late & ~np.isin(groups, withheld), is_late)
    )
    model = cq.TopicModel(len(set(groups)) - n_withheld).fit(**first)
    before = model.document_info(**first)["topic"]
    with warnings.catch_warnings(action="ignore"):
        added = model.partial_fit(**second).predict(**second)[:, model.new_topics_]
    f1s = [[f1_score(groups[is_late] == own, has) for own in withheld] for has in added.T]
    f1s = np.array(f1s) if np.size(f1s) else np.zeros((1, 1))
    return {
        "added": added.shape[1],
        "F1 by topic": f1s.max(1).mean(),
        "F1 by subject": f1s.max(0).mean(),
        "kept": (model.document_info(**first)["topic"] == before).mean(),
    }


def new_subjects() -> Iterator[Row]:
    """Two labels, or none, that only the second half has. Means of eight draws, or three."""
    for case in product(("stackoverflow", "clinc"), (False, True), (2, 0)):
        draws = [second_batch(*case, seed) for seed in range(100, 108 if case[2] else 103)]
        means = {key: np.mean([draw[key] for draw in draws]) for key in draws[0]}
        yield dict(zip(("data", "embeddings", "withheld"), case, strict=True)) | means


SECTIONS = (coding, new_subjects)
