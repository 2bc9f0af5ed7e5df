"""The columns that a layer was fitted to, and how new rows are matched to them."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from pyarrow.dataset import Dataset
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from corexq.common.options import listed
from corexq.files.parquet import ParquetRows
from corexq.inputs.design import Design, Sample, read_sample, with_weights
from corexq.inputs.sources import Source, open_source
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.checks import as_table, for_sklearn
from corexq.inputs.table.covariates import COVARIATE
from corexq.inputs.table.multiple_choice import Question, with_option_columns, with_options


@dataclass(frozen=True, eq=False)
class Columns:
    """A column's position is among all of them, and its place among the usable ones."""

    names: list[Any]
    set_aside: dict[int, str]  # the reasons, by position
    cells: Cells
    are_named: bool = False  # by the table itself, so that new rows must have the names too
    labels: dict[Any, str] = field(default_factory=dict)  # the wording, by name
    missing: dict[Any, list[Any]] = field(default_factory=dict)  # the codes found, by name
    weighting: dict[str, str] = field(default_factory=dict)  # the fit's column of weights
    design: Design | None = None  # the fit's, if it has more than weights
    questions: list[Question] = field(default_factory=list)  # whose options are the last columns
    notes: dict[int, str] = field(default_factory=dict)  # why codes are missing, by position
    described: dict[int, tuple[str, list[Any]]] = field(
        default_factory=dict
    )  # passive: kind, answers
    passive_means: dict[int, float] = field(default_factory=dict)  # of those that are numbers
    discounted: tuple[int, ...] = (0, 0)  # how many rows were straight-liners, and spare copies
    is_survey: bool = True
    numbered: tuple[int, ...] = ()  # the positions of the categories that came as numbers
    booleans: tuple[int, ...] = ()  # the positions of the columns that came as True and False

    @property
    def inputs(self) -> list[Any]:
        """The names that the table itself had."""
        return self.names[: len(self.names) - sum(len(own.options) for own in self.questions)]

    @cached_property
    def usable(self) -> np.ndarray:
        """The positions of the columns that were not set aside."""
        return np.delete(np.arange(len(self.names)), list(self.set_aside))

    @cached_property
    def usable_names(self) -> np.ndarray:
        return np.array(self.names, dtype=object)[self.usable]

    @cached_property
    def reasons(self) -> dict[Any, str]:
        """`set_aside` by name."""
        return {self.names[position]: why for position, why in self.set_aside.items()}

    @property
    def covariates(self) -> list[Any]:
        return [name for name, why in self.reasons.items() if why == COVARIATE]

    @property
    def feature_names(self) -> np.ndarray:
        """The names as scikit-learn keeps them."""
        return np.array([str(name) for name in self.names], dtype=object)

    def index(self) -> pd.Index:
        return pd.Index(self.names, name="column")

    def usable_index(self) -> pd.Index:
        return pd.Index(self.usable_names.tolist(), name="column")

    def widened(self, values: np.ndarray, filler: Any) -> np.ndarray:
        """Values for the usable columns, with `filler` for those set aside."""
        everywhere = np.full(len(self.names), filler, dtype=values.dtype)
        everywhere[self.usable] = values
        return everywhere

    def open(self, X: Any, sample_weight: Any, survey_weight: Any, model_name: str) -> Source:
        """Rows that have just these columns, beside any of weights or of the design."""
        source = open_source(as_table(X), sample_weight, survey_weight)
        given = list(getattr(source.head, "columns", ()))
        beside = {*self.weighting.values(), *(self.design.columns if self.design else ())}
        beside -= {*self.names}
        if spare := [name for name in given if name in beside]:
            source = source.map(
                lambda chunk: chunk.data.drop(columns=spare), source.head.drop(columns=spare)
            )
        if self.is_whole(kept := [name for name in given if name not in spare]):
            if kept == self.names:
                return source
            whole = partial(pd.DataFrame.reindex, columns=self.names)
            return source.map(lambda chunk: whole(chunk.data), whole(source.head))
        inputs = self.inputs
        # scikit-learn compares only names that are text.
        if given != inputs and Counter(given) == Counter(inputs):
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                "Feature names must be in the same order as they were in fit.\n"
                f"That order is {listed(inputs)}."
            )
        # Its checks take an estimator, whose class their messages name.
        stand_in = type(model_name, (BaseEstimator,), {"n_features_in_": len(inputs)})()
        if self.are_named:
            stand_in.feature_names_in_ = self.feature_names[: len(inputs)]
        validate_data(stand_in, for_sklearn(source.head), reset=False, skip_check_array=True)
        return with_option_columns(source, inputs, self.questions)

    def is_whole(self, given: list[Any]) -> bool:
        """Whether these are the columns in order, but for any that were set aside, as in draws."""
        have = set(given)
        needed = {*self.usable_names, *self.covariates}
        return needed <= have and given == [name for name in self.names if name in have]

    def picked_from(self, X: Any, groups: np.ndarray) -> Any:
        """Of a DataFrame, these columns in their order, with any that it lacks as unanswered."""
        frame = X.to_pandas() if hasattr(X, "to_pandas") else X
        if not self.are_named:
            return frame
        if isinstance(frame, str | os.PathLike | Dataset):
            frame = ParquetRows(frame)
        if not isinstance(frame, pd.DataFrame):  # rows on disk or in Dask, or an array
            has_all = {*self.inputs} <= {*getattr(frame, "columns", ())}
            return frame[self.inputs] if has_all else frame
        known = set(self.names)
        names = [name if name in known else str(name) for name in frame.columns]
        frame = frame.set_axis(pd.Index(names, tupleize_cols=False), axis=1)
        frame = with_options(frame, self.questions)
        attached = [name for name, j in zip(self.names, groups, strict=True) if j >= 0]
        if attached and not frame.columns.isin(attached).any():
            raise ValueError(f"The table has none of the model's columns: {listed(attached)}.")
        if absent := [name for name in self.covariates if name not in names]:
            raise ValueError(f"The table lacks the covariate {listed(absent)}.")
        return frame.loc[:, frame.columns.isin(self.names)].reindex(columns=self.names)

    def weights_for(self, X: Any, sample_weight: Any, survey_weight: Any) -> dict[str, Any]:
        """Those given, or else the fit's column of weights if these rows have it."""
        if sample_weight is None and survey_weight is None and self.weighting:
            columns = getattr(open_source(as_table(X)).head, "columns", ())
            return {option: name for option, name in self.weighting.items() if name in columns}
        return {"sample_weight": sample_weight, "survey_weight": survey_weight}

    def sample_of(
        self,
        X: Any,
        sample_weight: Any = None,
        survey_weight: Any = None,
        design: Design | None = None,
        for_errors: bool = True,
    ) -> Sample:
        """How these rows were drawn: as is said here, or else as those of the fit were."""
        source = open_source(as_table(X))
        if design is None and self.design:
            design = self.design if survey_weight is None else replace(self.design, weight=None)
            given = getattr(source.head, "columns", ())
            if absent := [name for name in design.columns if name not in given]:
                raise ValueError(
                    f"The table lacks {listed(absent, 4)} of the model's design. Give its own as "
                    "design=, or corexq.Design() if the rows are independent."
                )
        elif design is None:
            weights = self.weights_for(X, sample_weight, survey_weight)
            sample_weight, survey_weight = map(weights.get, ("sample_weight", "survey_weight"))
        design = with_weights(design, sample_weight, survey_weight)
        return read_sample(X, source, design, sample_weight, for_errors)
