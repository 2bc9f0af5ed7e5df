"""Every public call with its defaults, on a small input and a large one."""

import contextlib
import io
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measuring import Row, measured
from tables import ratings

import corexq as cq
from corexq.cli import main

Calls = dict[str, Callable[[], Any]]


def table_calls(n_rows: int, n_columns: int) -> Calls:
    values, groups = ratings(n_rows, n_columns, n_columns // 8)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(values).add_prefix("q").mask(rng.random(values.shape) < 0.02)
    key = {f"scale {j}": list(frame.columns[groups == j]) for j in np.unique(groups)}
    frame["gender"] = rng.choice(["man", "woman"], n_rows)
    frame.to_csv("table.csv", index=False)
    tree = cq.CorExTree().fit(frame)
    tree.save("tree.corexq")
    on_rows = ("transform", "scores", "item_table", "quality", "impute", "anomalies", "short_form")
    return {
        "read_table": lambda: cq.read_table("table.csv"),
        "CorExTree.fit": lambda: cq.CorExTree().fit(frame),
        "LinearCorEx.fit": lambda: cq.LinearCorEx().fit(frame.drop(columns="gender")),
        "fit with given": lambda: cq.CorEx(given="gender").fit(frame),
        "fit with groups": lambda: cq.CorEx(groups=key).fit(frame),
        "fit segments": lambda: cq.CorEx(1, "auto").fit(frame.iloc[:, :16]),
        "stability": lambda: cq.stability(tree, frame),
        "check_key": lambda: cq.check_key(frame, key),
        **{name: lambda name=name: getattr(tree, name)(frame) for name in on_rows},
        "score_samples": lambda: tree.score_samples(frame),
        "compare": lambda: tree.compare(frame, "gender"),
        "item_bias": lambda: tree.item_bias(frame, "gender"),
        "draw": lambda: tree.draw().save("tree.svg"),
        "report": lambda: tree.report("report.html", frame),
        "save and load": lambda: (tree.save("tree.corexq"), cq.load("tree.corexq")),
        "corexq tree": lambda: main(["tree", "table.csv", "--out", "a"]),
        "corexq apply": lambda: main(["apply", "tree.corexq", "table.csv", "--out", "scores.csv"]),
    }


def text_calls(path: str, n_documents: int) -> Calls:
    table = pd.read_json(Path(os.environ["COREXQ_DATA"]) / path, lines=True)
    table = table.sample(n_documents, random_state=0)
    table.to_csv("texts.csv", index=False)
    texts, model = table["text"], cq.TopicModel().fit(table["text"])
    return {
        "TopicModel.fit": lambda: cq.TopicModel().fit(texts),
        "fit auto": lambda: cq.TopicModel("auto").fit(texts),
        "stability": lambda: cq.stability(model, texts),
        "document_info": lambda: model.document_info(texts),
        "compare": lambda: model.compare(texts, by=table["group"]),
        "merge": lambda: deepcopy(model).merge([0, 1], texts),
        "split": lambda: deepcopy(model).split(0, texts),
        "partial_fit": lambda: deepcopy(model).partial_fit(texts[::10]),
        "report": lambda: model.report("report.html", texts),
        "corexq topics": lambda: main(["topics", "texts.csv", "--out", "b"]),
    }


def measure_calls(n_rows: int) -> Calls:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 10))
    y = x + rng.normal(size=x.shape)
    series = pd.DataFrame(rng.integers(2, size=(n_rows, 5))).add_prefix("user")
    turns = pd.DataFrame({"speaker": np.resize(["Ann", "Bo"], n_rows), "conversation": 1})
    turns["text"] = rng.choice(["Yes", "Not at all", "I think that we may", "In the end"], n_rows)
    return {
        "entropy": lambda: cq.entropy(x[:, 0]),
        "mutual_information": lambda: cq.mutual_information(x[:, 0], y[:, 0]),
        "the same, 10 + 10 columns": lambda: cq.mutual_information(x, y),
        "the same, given 5": lambda: cq.mutual_information(x[:, 0], y[:, 0], given=x[:, 5:]),
        "total_correlation": lambda: cq.total_correlation(y + y[:, :1]),
        "pairwise_mutual_information": lambda: cq.pairwise_mutual_information(pd.DataFrame(y)),
        "transfer_entropy": lambda: cq.transfer_entropy(x[1:, 0], y[:-1, 0]),
        "influence_network": lambda: cq.influence_network(series),
        "coordination": lambda: cq.coordination(turns),
        "length_coordination": lambda: cq.length_coordination(turns),
    }


def timed(make: Callable[..., Calls], **sizes: tuple[Any, ...]) -> Iterator[Row]:
    rows: dict[str, Row] = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        for size, arguments in sizes.items():
            for name, call in make(*arguments).items():
                seconds = measured(call, 3 if size == "small" else 1)[1].seconds
                rows.setdefault(name, {"call": name})[size] = seconds
    yield from rows.values()


def calls_on_tables() -> Iterator[Row]:
    """Seconds on planted ratings with 2% gaps: 500 rows of 24, and 100,000 rows of 120."""
    return timed(table_calls, small=(500, 24), large=(100_000, 120))


def calls_on_texts() -> Iterator[Row]:
    """Seconds on 1,000 short requests, and on 10,000 newsgroup posts, from raw text."""
    small, large = ("short_texts/clinc.jsonl.gz", 1_000), ("20newsgroups/train.jsonl.gz", 10_000)
    return timed(text_calls, small=small, large=large)


def calls_on_samples() -> Iterator[Row]:
    """Seconds of the estimators and of the tests of influence, on 500 rows and on 20,000."""
    return timed(measure_calls, small=(500,), large=(20_000,))


SECTIONS = (calls_on_tables, calls_on_texts, calls_on_samples)
