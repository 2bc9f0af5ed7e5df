"""CorEx: one layer of discrete factors for a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import entr
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from corexq.common.cells import answer_key
from corexq.common.options import check_states, size_option, whole_number
from corexq.engine.curves.readout import with_stretches
from corexq.engine.discrete.fit import DiscreteFit
from corexq.engine.discrete.readout import read_out
from corexq.engine.discrete.sample import DiscreteSample, require_discrete_memory
from corexq.engine.discrete.table import LevelTable
from corexq.engine.em import Progress
from corexq.engine.pairwise.states import best_states, edge_measures
from corexq.engine.structure.layer_fit import Sizing, fit_layer
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.answer_values import AnswerValues
from corexq.inputs.table.encoding import OTHER, Encoder
from corexq.inputs.table.fine_levels import FineSample
from corexq.inputs.table.pair_scores import back_end_estimator, open_back_end
from corexq.inputs.table.profiling import MAX_LEVELS, Profiles
from corexq.inputs.table.scales import level_values
from corexq.models.back_end import BackEndSearch, described_by_curves, with_tcs_of
from corexq.models.curves import Curves
from corexq.models.description import Description
from corexq.models.discrete_rows import DiscreteRows
from corexq.models.display import StatePlots
from corexq.stream.batch import joined

_RAREST_POLE = 0.02  # the place of a rarer answer is mostly noise
_PILOT_STATES = 3  # for the groups on which "auto" compares numbers of states


class CorEx(StatePlots, DiscreteRows):
    """Finds discrete latent factors that explain the dependence among a table's columns.

    Parameters
    ----------
    n_factors : int or "auto"
        How many factors to find. Fewer come back, with a warning, only if that many cannot be told
        from chance. "auto" chooses the number, and `solutions` gives the runners-up.
    n_states : int or "auto"
        The states of each factor. Three suit rating scales. "auto" chooses the number by held-out
        likelihood, and with one factor the states are segments of the rows.
    mi_estimator : str, estimator or None
        A back end such as "ksg", "lnc", "nce" or "nes", a configured estimator, or your own with
        `estimate(x, y)`. It finds the groups whose links are curved, which get scores that follow
        their curves, and it gives `mis_`. Straight links are grouped as they are without it.
    missing : number, str, list of them, or dict by column
        Codes that mean "no answer", besides NaN, None and blank text. Others that lie off a scale
        are inferred, except in the columns that a dict names, or if the list is empty.
    column_types : dict or str
        For some columns, or for all: "ordinal", "categorical", "continuous", "ignore", or a
        list of the answers in order. By default the type is inferred.
    passive : list of columns
        Columns to describe against the factors but keep out of them. Copies, totals and the
        background beside a battery of items are added, unless the list is empty.
    given : list of columns
        Covariates, such as a site, a wave or an age. The factors explain only the dependence that
        these leave.
    groups : dict
        A key, such as `{"Worry": ["q1", "q4"]}`. These factors come first, under these names, and
        each rises with its first column. Columns that are not listed are free.
    n_bins : int
        The quantile bins that a continuous column is cut into.
    max_iter, tol : int, float
        The final EM stops after this many passes, or once TC changes by this share of itself.
    device : str
        "cpu" or "cuda". A variational back end's critic trains there too.
    verbose : bool
        Whether a long fit shows a progress bar.
    random_state : int or None
        Seeds the sample, the starts and the held-out rows.

    Attributes
    ----------
    n_factors_, n_states_ : int
    tc_, tcs_ : float and (n_factors_,)
        Nats explained, in all and per factor, strongest first.
    groups_ : (n_columns,)
        Each column's factor, or -1 if none explains it.
    mis_ : (n_factors_, n_columns)
        The mutual information of each factor with each column.
    columns_, set_aside_ : list, dict
        The columns' names, and those that were not used, with the reason.
    missing_ : dict
        By column, the codes and phrases in it that counted as missing, inferred or not.
    passive_ : DataFrame
        The passive columns, which are among those set aside, and their correlations.
    size_curve_ : DataFrame or None
        With "auto", the TC of each size tried.
    factor_correlations_ : (n_factors_, n_factors_)

    Examples
    --------
    >>> import corexq as cq
    >>> table, _ = cq.datasets.gaussian_groups(n_groups=3, n_noise=1)
    >>> layer = cq.CorEx().fit(table)
    >>> layer.summary()["n_columns"].tolist()
    [6, 6, 6]
    >>> int(layer.groups_[-1])  # no factor explains the column of noise
    -1
    """

    def __init__(
        self,
        n_factors: int | str = "auto",
        n_states: int | str = 3,
        mi_estimator: Any = None,
        *,
        missing: Any = None,
        column_types: Any = None,
        passive: Any = None,
        given: Any = None,
        groups: Any = None,
        n_bins: int = 5,
        max_iter: int = 100,
        tol: float = 1e-5,
        device: str = "cpu",
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_factors = n_factors
        self.n_states = n_states
        self.mi_estimator = mi_estimator
        self.missing = missing
        self.column_types = column_types
        self.passive = passive
        self.given = given
        self.groups = groups
        self.n_bins = n_bins
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags

    def predict(self, X: Any) -> np.ndarray:
        """Each factor's most likely state.

        Parameters
        ----------
        X : table
            New rows, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_rows, n_factors_)
            Higher states score higher. -1 where none of a factor's columns is answered.
        """
        return self._source(X).gather(self._states)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each state of each factor.

        Parameters
        ----------
        X : table
            New rows, with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_rows, n_factors_, n_states)
        """
        return self._source(X).gather(self._posterior)

    def profiles(self) -> pd.DataFrame:
        """How each state answers.

        Returns
        -------
        DataFrame
            A row per attached column, answer and state, with answers in order: `factor`, `column`,
            `answer`, `state` and `probability`.
        """
        check_is_fitted(self)
        layer, codings = self._layer, self._encoder.codings
        column = layer.layout.column.numpy()
        levels = np.flatnonzero(
            (layer.parents.numpy()[column] >= 0) & (layer.layout.rank.numpy() > 0)
        )
        levels = levels[np.lexsort((self._level_values[levels], column[levels]))]
        answers = np.array([name for coding in codings for name in ("", *coding.level_names())])
        names = np.array(self.columns_, dtype=object)[self._usable]
        n_states = layer.log_priors.shape[1]
        table = {
            "factor": layer.parents.numpy()[column[levels]].repeat(n_states),
            "column": names[column[levels]].repeat(n_states),
            "answer": answers[levels].repeat(n_states),
            "state": np.tile(np.arange(n_states), len(levels)),
            "probability": layer.conditionals.numpy()[levels].ravel(),
        }
        return pd.DataFrame(table).sort_values("factor", kind="stable", ignore_index=True)

    def segments(self, X: Any) -> pd.DataFrame:
        """Describe the states as segments of the rows. `profiles` says how each answers.

        Parameters
        ----------
        X : table
            New rows, with the columns that `fit` had.

        Returns
        -------
        DataFrame
            A row per `factor` and `state`: the `n` rows that it is likeliest for, their `share`,
            and their mean probability of it as `certainty`. `separation` is the factor's relative
            entropy, which is 1 if every row's state is sure. From 0.8, segments are clear.
        """
        n, sureness, doubt = self._weighted_source(self._by_name(X)).chunks.sum(self._state_sums)
        factors, states = np.indices(n.shape).reshape(2, -1)
        totals = n.sum(1, keepdims=True).clip(min=1e-12)
        table = {
            "factor": factors,
            "state": states,
            "n": n.ravel(),
            "share": (n / totals).ravel(),
            "certainty": (sureness / np.where(n > 0, n, np.nan)).ravel(),
            "separation": (1 - doubt / totals[:, 0] / np.log(self.n_states_))[factors],
        }
        return pd.DataFrame(table)

    @property
    def n_states_(self) -> int:
        check_is_fitted(self)
        return self._layer.log_priors.shape[1]

    def _state_sums(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        posterior = self._posterior(chunk)
        own = (self._states(chunk)[:, :, None] == np.arange(self.n_states_)) * chunk.weights[
            :, None, None
        ]
        return own.sum(0), (own * posterior).sum(0), (own.sum(2) * entr(posterior).sum(2)).sum(0)

    def _turn_factor(self, factor: int) -> float:
        self._layer, self._curves = self._layer.turned(factor), self._curves.turned(factor)
        return self.n_states_ - 1

    def _mirror_column(self, place: int, top: float) -> None:
        codings = list(self._encoder.codings)
        codings[place] = codings[place].mirrored(top)
        self._encoder = replace(self._encoder, codings=codings)
        self._layer = self._layer.mirrored(place, self._encoder.layout)
        self._curves = self._curves.mirrored(place, top)

    def _answer_values(self) -> AnswerValues:
        return AnswerValues.of_codings(
            self._encoder.cells, self._encoder.codings, self._level_values
        )

    def _likeliest(self, chunk: Chunk, place: int) -> np.ndarray | None:
        coding, layer = self._encoder.codings[place], self._layer
        if coding.kind != "categorical" or self._description.directed[place]:
            return None
        first = int(layer.layout.starts[place]) + 1
        chances = layer.conditionals.numpy()[first : first + coding.n_levels - bool(coding.other)]
        factor = self._description.groups[place]
        states = (
            self._posterior(chunk)[:, factor]
            if factor >= 0
            else np.ones((len(chunk.data), self.n_states_))
        )
        return (states @ chances.T).argmax(1)

    def _profiles(self) -> pd.DataFrame:
        return self.profiles()

    def _poles(self) -> np.ndarray:
        poles, layer = super()._poles(), self._layer
        weights, shares = layer.score_weights.numpy()[:, 0], layer.marginal.numpy()[:, 0]
        starts, lines = layer.layout.starts.tolist(), self._level_values
        for place in np.flatnonzero(self._description.groups >= 0).tolist():
            coding = self._encoder.codings[place]
            levels = starts[place] + 1 + np.arange(coding.n_levels - bool(coding.other))
            if sign := self._description.directed[place] * self._description.correlations[place]:
                order = (lines[levels] * sign).argsort()
            else:
                order = weights[levels].argsort()
                common = order[shares[levels][order] >= _RAREST_POLE]
                order = common if len(common) > 1 else order
            poles[:, place] = np.array(coding.level_names(), dtype=object)[order[[0, -1]]]
        return poles

    def _as_shown(self, column: int, cell: Any) -> str:
        coding = self._encoder.codings[self._usable.searchsorted(column)]
        is_own = coding.other and answer_key(cell) not in map(answer_key, coding.answers)
        return OTHER if is_own else super()._as_shown(column, cell)

    def _check_options(self) -> None:
        super()._check_options()
        check_states(self.n_states)
        whole_number("n_bins", self.n_bins, 2, MAX_LEVELS)
        if self.mi_estimator is not None:
            back_end_estimator(self.mi_estimator)
            if self.groups:
                raise ValueError("Give groups or mi_estimator, not both: each decides the groups.")

    def _fit(
        self, source: Source, profiles: Profiles, seed: int, progress: Progress
    ) -> Description:
        encoder = Encoder.of(profiles, self.n_bins)
        size = size_option("n_factors", self.n_factors)
        n_states = _PILOT_STATES if self.n_states == "auto" else int(self.n_states)
        require_discrete_memory(encoder.layout, size or 1, n_states, profiles.weight)
        table = self._table(source, encoder)
        sample = DiscreteSample(table, n_states, seed, progress)
        if self.n_states == "auto":
            sample.choose_states(size, source.unit)

        def ordinary(own: DiscreteSample, wanted: Any) -> tuple[DiscreteFit, Sizing]:
            return fit_layer(own, wanted, source.unit, seed, self.max_iter, self.tol, self._key)

        if self.mi_estimator is None or len(encoder.codings) < 2:
            fit, sizing = ordinary(sample, self._wanted(profiles))
            return self._keep(fit, encoder, *sizing)

        def among(columns: np.ndarray, size: int | None) -> tuple[DiscreteFit, Sizing]:
            if len(columns) == len(encoder.codings):
                return ordinary(sample, size)
            part = self._table(
                source, replace(encoder, codings=[encoder.codings[c] for c in columns])
            )
            return ordinary(DiscreteSample(part, sample.n_states, seed, progress), size)

        back_end = open_back_end(self.mi_estimator, source, encoder, seed, self.device, progress)
        search = BackEndSearch(back_end, FineSample(source, encoder, profiles, seed), among, seed)
        groups, (found, sizing) = search.structure(size)
        if found is None:
            states = best_states(sample.blank(sample.weights), groups, seed)
            found = DiscreteFit.of(table, states, progress, self.max_iter, self.tol)
        curves = search.curves(groups, found)
        description = self._keep(with_tcs_of(curves, found, source), encoder, *sizing)
        if curves.factors:
            description = self._keep_curves(curves, description, source, table)
        mis, second = edge_measures(back_end.links, groups, description.groups)
        return description._replace(mis=mis, second=second)

    def _keep_curves(
        self, curves: Curves, found: Description, source: Source, table: LevelTable
    ) -> Description:
        self._curves = curves = curves.numbered(found.groups)
        sums = source.chunks.sum(self._curve_sums)
        self._layer = with_stretches(self._layer, list(curves.factors), sums)
        return described_by_curves(found, table, self._layer, curves, sums, self._level_values)

    def _table(self, source: Source, encoder: Encoder) -> LevelTable:
        rows = source.chunks.map(encoder.batch, self.device).through(joined).kept()
        return LevelTable(rows, encoder.layout)

    def _keep(
        self, fit: DiscreteFit, encoder: Encoder, curve: pd.DataFrame | None, runners_up: Any = ()
    ) -> Description:
        shares = fit.table.marginal[:, 0].numpy()
        values, directed = level_values(encoder.codings, fit.level_scores[:, 0].numpy(), shares)
        layer, measures, relations = read_out(
            fit, torch.from_numpy(values)[:, None], torch.from_numpy(directed), self._leaders
        )
        self._encoder, self._layer, self._level_values = encoder, layer, values
        self._curves = Curves()
        self._set_results(layer.tcs.numpy(), fit.run.history, fit.run.converged, curve)
        groups, kinds = layer.parents.numpy(), [coding.kind for coding in encoder.codings]
        return Description.of(groups, kinds, measures, relations, Sizing(curve, runners_up))
