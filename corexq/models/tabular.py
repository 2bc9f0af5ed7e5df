"""What layers fitted to tables have in common: their input, and their tables of results."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.utils import Tags
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from corexq.common.missing import spelled_codes
from corexq.common.options import check_stopping, listed, seed_of, size_option
from corexq.common.warning import warn
from corexq.engine.correlated.correlations import is_affordable
from corexq.engine.em import Progress
from corexq.engine.spectral import START_LOADING
from corexq.engine.structure.keys import Key
from corexq.engine.structure.regrouping import Grouping
from corexq.inputs.sources import Chunk, Source, open_source
from corexq.inputs.table.answer_values import AnswerValues
from corexq.inputs.table.cells import Cells
from corexq.inputs.table.checks import as_table, column_names, for_sklearn
from corexq.inputs.table.covariates import Adjustment
from corexq.inputs.table.keys import engine_key, falling_scales, read_key
from corexq.inputs.table.passive_links import passive_correlations
from corexq.inputs.table.pilot import compact, with_pilot
from corexq.inputs.table.profiling import Profiles, asked_types, positions_of, profile_columns
from corexq.inputs.table.screening import (
    Requests,
    Screening,
    answering,
    as_names,
    codes_found,
    given_cells,
    given_codes,
    screen,
)
from corexq.models.description import Description
from corexq.models.norms import MOST_COLUMNS, Norms
from corexq.models.screened import (
    PassiveLinks,
    by_reason,
    code_warnings,
    column_warnings,
    row_warnings,
)
from corexq.models.table_gaps import TableGaps
from corexq.stream.batch import checked_device
from corexq.stream.threads import sparing_threads


class TableModel(TableGaps):
    """A layer whose factors explain the columns of a table."""

    n_factors: int | str
    max_iter: int
    tol: float
    device: str
    missing: Any
    column_types: Any
    passive: Any
    groups: Any
    given: Any
    random_state: Any
    labels_: dict[Any, str]
    _cells: Cells
    # Set while a fit runs.
    _key: Key | None = None
    _decided: tuple[np.ndarray, np.ndarray] | None = None  # parents and signs, by a tree

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, survey_weight: Any = None
    ) -> Self:
        """Find the factors of a table.

        Parameters
        ----------
        X : DataFrame, array, Parquet path or Dask collection
            A row per case and a column per variable, as it is: gaps and words are read.
        y : None
            Ignored.
        sample_weight : array or str, optional
            Counts of rows, or the name of their column: weight 2 equals a repeated row.
        survey_weight : array or str, optional
            Design weights, whose scale means nothing.

        Returns
        -------
        self
        """
        self._fit_table(X, sample_weight, survey_weight)
        return self

    @sparing_threads()
    def _fit_table(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        """Fit, and return the rows as the layer reads and weighs them."""
        self._check_options()
        source = open_source(as_table(X), sample_weight, survey_weight)
        source = with_pilot(source, seed_of(self.random_state))
        names = column_names(source.head)
        attrs = X.attrs if isinstance(X, pd.DataFrame) else {}
        screening = self._screen(source, names, attrs)
        rows = raw = answering(source, screening.idle_rows)
        profiles = screening.profiles
        if adjustment := self._adjustment_for(raw, names, profiles):
            rows = adjustment.applied(raw)
            rows = replace(rows, chunks=rows.chunks.map(compact).kept())
        self._fit_source(rows, names, profiles=profiles)
        self._cells, self._adjustment = screening.profiles.cells, adjustment
        if len(self._usable) <= MOST_COLUMNS and is_affordable(len(self._usable), profiles.weight):
            self._norms = Norms.of(rows, self._answer_values(), screening.profiles)
            if adjustment:
                self._norms = self._norms.with_runs_of(raw, adjustment.answers)
        said = self._keep_screening(source, screening, attrs)
        weights = {"sample_weight": sample_weight, "survey_weight": survey_weight}
        self._weighting = {option: w for option, w in weights.items() if isinstance(w, str)}
        validate_data(self, for_sklearn(source.head), skip_check_array=True)
        wording = attrs.get("labels", {})
        self.labels_ = {name: str(wording[name]) for name in self.columns_ if name in wording}
        for factor in falling_scales(self.groups, names):
            self.flip(factor)
        for sentence in said:
            warn(sentence)
        self._warn_if_short()
        return rows

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        names = super().get_feature_names_out()
        _check_feature_names_in(self, input_features, generate_names=False)
        return names

    def _screen(self, source: Source, names: list[Any], attrs: Mapping[Any, Any]) -> Screening:
        """`attrs` are those that `read_table` gives a DataFrame."""
        known = attrs.get("labels", {}), attrs.get("codes", {})
        keyed = [c for columns in read_key(self.groups, names).values() for c in columns]
        requests = Requests(
            self.missing,
            self.column_types,
            self.passive,
            self._reads_text,
            *known,
            self._covariates(names),
            keyed,
        )
        return screen(source, names, requests, seed_of(self.random_state))

    def _covariates(self, names: list[Any]) -> list[int]:
        return list(dict.fromkeys(positions_of(as_names(self.given), names, "given")))

    def _adjustment_for(
        self, rows: Source, names: list[Any], profiles: Profiles
    ) -> Adjustment | None:
        if not (covariates := self._covariates(names)) or not profiles.usable:
            return None
        answers = AnswerValues(profiles.cells, np.array(list(profiles.usable)), {})
        if any(own.answers or own.kind == "categorical" for own in profiles.usable.values()):
            self._fit_source(rows, names, profiles=profiles)  # only a fit puts words on a line
            answers = self._answer_values()
        asked = asked_types(self.column_types, names)
        kinds = {c: asked.get(c) for c in covariates}
        return Adjustment.of(rows, answers, profiles, kinds, seed_of(self.random_state))

    def _keep_screening(
        self, source: Source, screening: Screening, attrs: Mapping[Any, Any]
    ) -> list[str]:
        """Measure the passive columns and list the missing codes. Return what to warn of."""
        profiles, passive, idle_rows = screening
        names = self.columns_
        if passive:
            rows = self._adjusted(answering(source, idle_rows))
            described = replace(profiles, usable=passive)
            found, ordered = passive_correlations(rows, described, self._known_scores)
            self._passive = PassiveLinks(np.array(list(passive)), np.array(ordered), found)
        emptied = [c for c, why in profiles.set_aside.items() if why in ("constant", "all missing")]
        read = sorted([*profiles.usable, *passive, *emptied])
        seen = {names[c]: codes for c, codes in codes_found(source, self._cells, read).items()}
        for name, codes in attrs.get("missing", {}).items():
            seen[name] = spelled_codes([*codes, *seen.get(name, ())])
        self.missing_ = {name: seen[name] for name in names if name in seen}
        given = given_codes(names, self.missing)
        idle = source.chunks.all.sum(idle_rows.counts) if idle_rows else (0, 0)
        return [
            *column_warnings(self.set_aside_),
            *code_warnings(self._cells, given, seen, attrs.get("codes", {})),
            *row_warnings(*idle),
        ]

    @property
    def _reads_text(self) -> bool:
        return self.__sklearn_tags__().input_tags.string

    def _profiles_like_fit(self, rows: Source) -> Profiles:
        """Of other rows from `_source`, read as those of the fit were."""
        cells, left_out = self._answer_values().cells, self._set_aside_by_position()
        asked = asked_types(self.column_types, cells.names)
        seed = seed_of(self.random_state)
        return profile_columns(rows, cells, asked, left_out, seed, self._reads_text)

    def _fit_source(
        self,
        source: Source,
        names: list[Any],
        decided: Any = None,
        profiles: Profiles | None = None,
    ) -> None:
        """Fit without warnings or scikit-learn's bookkeeping, as upper layers and resamples do."""
        seed, self._decided = seed_of(self.random_state), decided
        with self._progress_bar() as bar:
            if profiles is None:  # nothing is inferred of the table as a whole
                cells, asked = (
                    given_cells(names, self.missing, {}),
                    asked_types(self.column_types, names),
                )
                profiles = profile_columns(source, cells, asked, {}, seed, self._reads_text)
            if profiles.weight < 2:
                raise ValueError(
                    f"The rows count as {profiles.weight:g} sample(s), but at least 2 are needed. "
                    "If the weights are not counts of rows, pass them as survey_weight."
                )
            if not profiles.usable:
                reasons = {names[position]: why for position, why in profiles.set_aside.items()}
                raise ValueError(f"No column can be used: {by_reason(reasons)}.")
            scales = {} if decided else read_key(self.groups, names)
            self._key = engine_key(scales, profiles)
            description = self._fit(source, profiles, seed, bar.update)
        del self._decided, self._key
        self._norms = self._adjustment = None
        self._titles = dict(enumerate(scales))
        self._describe(names, profiles.set_aside, description)
        self._cells, self.labels_, self._weighting = profiles.cells, {}, {}
        self.missing_, self._passive = {}, PassiveLinks.none(self.n_factors_)

    def _wanted(self, profiles: Profiles) -> int | Grouping | None:
        """The groups or the size that the fit must have, if any."""
        if self._decided is None:
            return size_option("n_factors", self.n_factors)
        parents, signs = (part[list(profiles.usable)] for part in self._decided)
        parents[parents >= 0] = np.unique(parents[parents >= 0], return_inverse=True)[1]
        return Grouping(torch.from_numpy(parents), torch.from_numpy(START_LOADING * signs))

    @property
    def _leaders(self) -> torch.Tensor:
        """The usable columns that lead the scales of the key."""
        return self._key.leaders if self._key else torch.empty(0, dtype=torch.int64)

    def _describe(self, names: list[Any], set_aside: dict[int, str], found: Description) -> None:
        self.columns_ = names
        self.n_features_in_ = len(names)
        self.set_aside_ = {names[position]: reason for position, reason in set_aside.items()}
        self._usable = np.delete(np.arange(len(names)), list(set_aside))
        self._description = found
        self.groups_ = self._widened(found.groups, -1)
        self.mis_ = np.zeros((len(found.mis), len(names)))
        self.mis_[:, self._usable] = found.mis

    def _rename_columns(self, names: list[str]) -> None:
        self._describe(names, self._set_aside_by_position(), self._description)

    def _set_aside_by_position(self) -> dict[int, str]:
        return {
            c: self.set_aside_[name]
            for c, name in enumerate(self.columns_)
            if name in self.set_aside_
        }

    def _source(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        return self._adjusted(self._raw_source(X, sample_weight, survey_weight))

    def _graded(self, X: Any, scorer: Callable[[Chunk], np.ndarray]) -> Any:
        if not self._adjustment:
            return self._source(X).gather(scorer)
        return self._raw_source(X).gather(partial(self._adjustment.averaged, scorer))

    def _adjusted(self, source: Source) -> Source:
        return self._adjustment.applied(source) if self._adjustment else source

    def _raw_source(self, X: Any, sample_weight: Any = None, survey_weight: Any = None) -> Source:
        check_is_fitted(self)
        source = open_source(as_table(X), sample_weight, survey_weight)
        given = list(getattr(source.head, "columns", ()))
        if spare := [name for name in self._weighting.values() if name in given]:
            source = source.map(
                lambda c: c.data.drop(columns=spare), source.head.drop(columns=spare)
            )
        # scikit-learn compares only names that are text.
        if given != self.columns_ and Counter(given) == Counter(self.columns_):
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                "Feature names must be in the same order as they were in fit.\n"
                f"That order is {listed(self.columns_)}."
            )
        validate_data(self, for_sklearn(source.head), reset=False, skip_check_array=True)
        return source

    def _weighted_source(
        self, X: Any, sample_weight: Any = None, survey_weight: Any = None
    ) -> Source:
        return self._source(X, **self._weights_for(X, sample_weight, survey_weight))

    def _warn_if_short(self, layer: str = "") -> None:
        asked = size_option("n_factors", self.n_factors)
        if not self.n_factors_:
            why = "the columns are no more related than chance would make them"
            warn(f"No factor was found{layer}: {why}.")
        elif asked and self.n_factors_ < asked:
            warn(
                f"{asked} factors were asked for{layer}, but the data can tell only "
                f"{self.n_factors_} from chance."
            )

    def _profiles(self) -> pd.DataFrame | None:
        """How each state answers, if the factors have states."""
        return None

    def _check_options(self) -> None:
        size = size_option("n_factors", self.n_factors)
        if size and isinstance(self.groups, Mapping) and size < len(self.groups):
            raise ValueError(f"groups has {len(self.groups)} scales, but n_factors is {size}.")
        check_stopping(self.max_iter, self.tol)
        checked_device(self.device)

    @abstractmethod
    def _fit(
        self, source: Source, profiles: Profiles, seed: int, progress: Progress
    ) -> Description:
        """Fit the usable columns, and call `_set_results`."""
