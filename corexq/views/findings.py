"""The plain values that a report is made from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from corexq.views.outline import Outline

SIGNIFICANT = 0.05
BOX = ["no", "yes"]  # the answers of a check box
_LOSS = 2 / 3  # what an answer of low scorers counts, so that a card seldom mixes the two kinds


@dataclass(frozen=True)
class RowExamples:
    """All that a report shows of individual rows or documents."""

    anomalies: pd.DataFrame | None = None  # indexed by ID
    # For each topic, of documents or of a table's comments: the ID and text of typical passages.
    documents: Sequence[Sequence[tuple[object, str]]] = ()
    id_name: str | None = None  # of the column that the IDs are from


class Contrast(NamedTuple):
    """What a factor's low and high scorers answered to one column."""

    answer: str | None  # whose shares the figures are; with None they are averages
    figures: tuple[float, float]
    n: tuple[float, float] | None = None  # who answered; None if the figures are the model's
    ends: tuple[float, float] | None = None  # the least and the greatest answer, of a scale

    @classmethod
    def of_shares(
        cls, answers: Sequence[str], shares: np.ndarray, n: tuple[float, float] | None = None
    ) -> "Contrast":
        """On the answer that differs most between the first row of `shares` and the last."""
        gains = shares[-1] - shares[0]
        best = int((np.maximum(gains, -_LOSS * gains)).argmax())
        best = 1 if answers == BOX else best
        return cls(answers[best], (shares[0, best], shares[-1, best]), n)


class Sparse(NamedTuple):
    """The rows that are nearly empty."""

    n: int = 0
    most_answers: int = 0


@dataclass(frozen=True)
class Study:
    """What is known of the data as a whole and of its groups. It shows no single row."""

    source: str | None = None  # such as a file's name
    n_rows: int | None = None
    notes: Sequence[str] = ()  # what was inferred in reading it
    by: Sequence[str] = ()  # the names of the groupings that were compared
    comparison: pd.DataFrame | None = None  # from `compare`, with any `layer`
    bias: pd.DataFrame | None = None  # from `item_bias`
    key: pd.DataFrame | None = None  # from `check_key`
    drivers: pd.DataFrame | None = None  # from `drivers`
    fit: pd.Series | None = None  # from `fit_indices`
    segments: pd.DataFrame | None = None  # from `segments`
    n_flagged: int | None = None  # by `quality`, of the rows that are not sparse
    surprise: np.ndarray | None = None  # of each row, from which `RowExamples` are picked
    sparse: Sparse = Sparse()  # noqa: RUF009
    contrasts: Mapping[str, Contrast] = field(default_factory=dict)  # by column
    correlations: np.ndarray | None = None  # between the rows' scores
    is_weighted: bool = False
    shares: pd.DataFrame | None = None  # from `compare` of all documents, with each `layer`
    links: pd.DataFrame | None = None  # from `topic_links`


@dataclass(frozen=True)
class Findings:
    """A fitted model's tree and tables. A report leaves out the parts that are missing."""

    outline: Outline
    # Further columns for the table of factors, with a row for each factor of the first layer.
    measures: pd.DataFrame | None = None
    # Further columns for the table of columns, indexed by column.
    loadings: pd.DataFrame | None = None
    profiles: pd.DataFrame | None = None
    no_topic: float = math.nan  # the share of documents that have none
    share_intervals: tuple[np.ndarray, np.ndarray] | None = None  # the low and the high ends
    tc: float | None = None  # in all, where branches repeat the TC of their topics
    size_curve: pd.DataFrame | None = None
    passive: pd.DataFrame | None = None  # as a layer's `passive_`
    set_aside: Mapping[str, str] = field(default_factory=dict)
    covariates: Sequence[str] = ()
    codebook: pd.DataFrame | None = None  # as a layer's `codebook_`
    correlations: np.ndarray | None = None  # between the factors
    solutions: pd.DataFrame | None = None  # as a layer's `solutions()`
    n_fitted: float = math.nan  # documents that are answers, or the most answers to a column
    study: Study = Study()

    @property
    def passive_columns(self) -> list[str]:
        return [] if self.passive is None else list(map(str, self.passive.index))

    @property
    def unused(self) -> dict[str, str]:
        """Why columns were set aside, for those that are neither passive nor covariates."""
        used = {*self.passive_columns, *self.covariates}
        return {str(name): why for name, why in self.set_aside.items() if str(name) not in used}


def sizes_to_plot(curve: pd.DataFrame) -> pd.DataFrame:
    """A size curve in order, without a size of 0 that would flatten the part that matters."""
    curve = curve.sort_values("n_factors")
    return curve[curve.n_factors > 0] if (curve.n_factors[curve.chosen] > 1).all() else curve
