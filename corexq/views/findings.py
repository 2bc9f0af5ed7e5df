"""The plain values that a report is made from."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from corexq.views.outline import Outline


@dataclass(frozen=True)
class RowExamples:
    """All that a report shows of individual rows or documents."""

    anomalies: pd.DataFrame | None = None
    # For the first few factors: the strongest column's answers, and the factor's scores.
    examples: Sequence[tuple[pd.Series, pd.Series]] = ()
    # For each topic: the row label and text of its top documents.
    documents: Sequence[Sequence[tuple[object, str]]] = ()


@dataclass(frozen=True)
class Findings:
    """A fitted model's tree and tables. A report leaves out the parts that are missing."""

    outline: Outline
    # Further columns for the table of factors, with a row for each factor of the first layer.
    measures: pd.DataFrame | None = None
    # Further columns for the table of columns, indexed by column.
    loadings: pd.DataFrame | None = None
    profiles: pd.DataFrame | None = None
    mis: pd.DataFrame | None = None  # columns by factors
    prevalence: Sequence[float] = ()  # each topic's share of documents
    no_topic: float = math.nan  # the share of documents that have none
    share_intervals: tuple[np.ndarray, np.ndarray] | None = None  # the low and the high ends
    tc: float | None = None  # in all, where branches repeat the TC of their topics
    history: Sequence[float] = ()
    size_curve: pd.DataFrame | None = None
    passive: pd.DataFrame | None = None  # as a layer's `passive_`
    missing: Mapping[str, Sequence[object]] = field(default_factory=dict)  # codes by column
    set_aside: Mapping[str, str] = field(default_factory=dict)
