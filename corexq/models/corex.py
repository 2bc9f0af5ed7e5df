"""CorEx: one layer of discrete factors for a table."""

from dataclasses import fields
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from corexq.common.options import check_stopping, size_option, whole_number
from corexq.engine.discrete.fit import DiscreteFit
from corexq.engine.discrete.layer import DiscreteLayer
from corexq.engine.discrete.levels import Layout
from corexq.engine.discrete.readout import read_out
from corexq.engine.discrete.search import finish, polish, search, search_sample
from corexq.engine.discrete.table import LevelTable
from corexq.engine.em import Progress
from corexq.engine.pairwise.states import best_states, edge_measures
from corexq.engine.size import Trial, choose_size
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.encoding import Coding, Encoder
from corexq.inputs.table.profiling import MAX_LEVELS, Profiles
from corexq.inputs.table.scales import level_values
from corexq.models.back_end import back_end_structure
from corexq.models.estimator_option import back_end_estimator, restored_option, saved_option
from corexq.models.tabular import Description, TableModel
from corexq.stream.batch import MAX_BATCH_ROWS, Batch, checked_device, joined
from corexq.stream.limits import require_memory
from corexq.stream.sampling import folds

_MAX_STATES = 32
_FEW_ROWS = 100
_FEW_ROWS_FACTORS = 4
# A wide table's sizes differ clearly on one held-out part, so it is spared the others.
_SIZE_SEARCH_ENTRIES = 1_000_000
# About the search's peak, per factor and state.
_BYTES_PER_LEVEL = 120
_BYTES_PER_ROW = 30


class CorEx(TableModel):
    """Finds discrete latent factors that explain the dependence among a table's columns.

    Parameters
    ----------
    n_factors : int or "auto"
        The most factors to find. "auto" chooses the number by TC on held-out rows.
    n_states : int
        The states of each factor. Three suit rating scales.
    mi_estimator : str, estimator or None
        A back end such as "ksg", "lnc", "nce" or "nes", a configured estimator, or your own with
        `estimate(x, y)`. Its scores then decide the groups and their number, and give `mis_`.
    missing : number, str or list of them
        Codes that mean "no answer", besides NaN, None and blank text.
    column_types : dict or str
        For some columns, or for all: "ordinal", "categorical", "continuous", "ignore", or a
        list of the answers in order. By default the type is inferred.
    n_bins : int
        The quantile bins that a continuous column is cut into.
    max_iter, tol : int, float
        The final EM stops after this many passes, or once TC changes by this share of itself.
    device : str
        "cpu" or "cuda".
    verbose : bool
        Whether a long fit shows a progress bar.
    random_state : int or None
        Seeds the sample, the starts and the held-out rows.

    Attributes
    ----------
    n_factors_ : int
    tc_, tcs_ : float and (n_factors_,)
        Nats explained, in all and per factor, strongest first.
    groups_ : (n_columns,)
        Each column's factor, or -1 if none explains it.
    mis_ : (n_factors_, n_columns)
        The mutual information of each factor with each column.
    columns_, set_aside_ : list, dict
        The columns' names, and those that were not used, with the reason.
    size_curve_ : DataFrame or None
        With "auto", the held-out TC of each size tried.
    """

    def __init__(
        self,
        n_factors: int | str = "auto",
        n_states: int = 3,
        mi_estimator: Any = None,
        *,
        missing: Any = None,
        column_types: Any = None,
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
        """(n_rows, n_factors_) each factor's most likely state; higher states score higher."""
        return self._source(X).gather(self._states)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n_rows, n_factors_, n_states) the probability of each state."""
        return self._source(X).gather(self._posterior)

    def profiles(self) -> pd.DataFrame:
        """How each state answers: a row per attached column, answer and state, answers in order."""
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

    def _check_options(self) -> None:
        size_option("n_factors", self.n_factors)
        why = "A factor with one state is a constant, and explains nothing."
        whole_number("n_states", self.n_states, 2, _MAX_STATES, why if self.n_states == 1 else "")
        whole_number("n_bins", self.n_bins, 2, MAX_LEVELS)
        check_stopping(self.max_iter, self.tol)
        checked_device(self.device)
        if self.mi_estimator is not None:
            back_end_estimator(self.mi_estimator)

    def _fit(
        self, source: Source, profiles: Profiles, seed: int, progress: Progress
    ) -> Description:
        encoder = Encoder.of(profiles, self.n_bins)
        layout, size = encoder.layout, size_option("n_factors", self.n_factors)
        self._require_memory(layout, size or 1, profiles.weight)
        table = LevelTable(
            source.chunks.map(encoder.batch, self.device).through(joined).kept(), layout
        )
        sample, is_everything = search_sample(table, seed)
        sampled = LevelTable.of(sample, layout)
        if self.mi_estimator is not None:
            structure = back_end_structure(self.mi_estimator, source, encoder, size, seed, progress)
            states = best_states(sampled, structure, self.n_states, seed, progress)
            fit = DiscreteFit.of(table, states, progress, self.max_iter, self.tol)
            description = self._keep(fit, encoder, None)
            mis, second = edge_measures(structure, description.groups)
            return description._replace(mis=mis, second=second)
        curve = None
        if size is None:
            size, curve = self._choose_size(sample, layout, source.unit, seed, progress)
        fit = search(sampled, size, self.n_states, seed, progress)
        if size == 0 and sampled.weight < _FEW_ROWS:
            # So few rows cannot spare any to hold out, but together they may still beat chance.
            fit = search(sampled, _FEW_ROWS_FACTORS, self.n_states, seed, progress)
            curve = None if fit.n_factors else curve
        if is_everything:
            fit = finish(
                DiscreteFit.of(sampled, fit.run.params, progress, 1), self.max_iter, self.tol
            )
        else:
            fit = polish(table, fit.run.params, self.max_iter, self.tol, progress)
        return self._keep(fit, encoder, curve)

    def _keep(self, fit: DiscreteFit, encoder: Encoder, curve: pd.DataFrame | None) -> Description:
        shares = fit.table.marginal[:, 0].numpy()
        values, directed = level_values(encoder.codings, fit.level_scores[:, 0].numpy(), shares)
        layer, measures = read_out(
            fit, torch.from_numpy(values)[:, None], torch.from_numpy(directed)
        )
        self._encoder, self._layer, self._level_values = encoder, layer, values
        self._set_results(layer.tcs.numpy(), fit.run.history, fit.run.converged, curve)
        return Description(
            groups=layer.parents.numpy(),
            kinds=[coding.kind for coding in encoder.codings],
            **{name: tensor.numpy() for name, tensor in measures._asdict().items()},
        )

    def _choose_size(
        self, sample: Batch, layout: Layout, unit: float, seed: int, progress: Progress
    ) -> tuple[int, pd.DataFrame]:
        n_folds = max(_SIZE_SEARCH_ENTRIES // max(sample.matrix.nnz, 1), 1)
        parts = [
            (
                LevelTable.of(sample.reweighted(sample.weights - held), layout),
                sample.reweighted(held),
            )
            for held in folds(sample.weights, seed, unit)[:n_folds]
        ]

        def trial(size: int, training: LevelTable, held_out: Batch) -> Trial:
            self._require_memory(layout, size, training.weight)
            fit = search(training, size, self.n_states, seed, progress)
            return Trial(fit.run.tcs.numpy(), _by_row(fit.held_out(held_out)), held_out.weights)

        return choose_size(
            lambda size: [trial(size, *part) for part in parts], layout.n_columns // 2
        )

    def _require_memory(self, layout: Layout, size: int, n_rows: float) -> None:
        size = min(size, layout.n_columns // 2)
        per_state = _BYTES_PER_LEVEL * layout.n_levels + _BYTES_PER_ROW * min(
            n_rows, MAX_BATCH_ROWS
        )
        what = f"Fitting {size:,} factors of {self.n_states} states to {layout.n_columns:,} columns"
        require_memory(per_state * size * self.n_states, what, "Ask for fewer factors or states.")

    def _batch(self, chunk: Chunk) -> Batch:
        return self._encoder.batch(chunk, self.device)

    def _scores(self, chunk: Chunk) -> np.ndarray:
        return _by_row(self._layer.scores(self._batch(chunk)))

    def _pointwise(self, chunk: Chunk) -> np.ndarray:
        return _by_row(self._layer.inference(self._batch(chunk))[1])

    def _posterior(self, chunk: Chunk) -> np.ndarray:
        return _by_row(self._layer.inference(self._batch(chunk))[0])

    def _states(self, chunk: Chunk) -> np.ndarray:
        return self._posterior(chunk).argmax(2)

    def _upward(self, chunk: Chunk) -> np.ndarray:
        batch = self._batch(chunk)
        states = _by_row(self._layer.inference(batch)[0]).argmax(2)
        return np.where(_by_row(self._layer.answers(batch)) > 0, states, np.nan)

    def _excess_surprise(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        excess, variance = self._layer.excess_surprise(self._batch(chunk))
        return _by_row(excess), _by_row(variance)

    def _cell_levels(self, chunk: Chunk) -> np.ndarray:
        return self._encoder.levels(chunk) + self._layer.layout.starts.numpy()

    def _terms(self, chunk: Chunk) -> np.ndarray:
        return self._layer.score_weights.numpy()[self._cell_levels(chunk), 0]

    def _oddness(self, chunk: Chunk) -> np.ndarray:
        states = np.pad(self._states(chunk), ((0, 0), (0, 1)))[:, self._description.groups]
        chances = self._layer.conditionals.numpy()[self._cell_levels(chunk), states]
        return -np.log(np.where(chances > 0, chances, np.nan))

    def _plain_params(self) -> dict[str, Any]:
        return super()._plain_params() | {"mi_estimator": saved_option(self.mi_estimator)}

    @classmethod
    def _unpacked(cls, params: dict[str, Any], state: dict[str, Any] | None) -> Self:
        params = params | {"mi_estimator": restored_option(params["mi_estimator"])}
        return super()._unpacked(params, state)

    def _state(self) -> dict[str, Any]:
        arrays = {
            f.name: getattr(self._layer, f.name).numpy()
            for f in fields(DiscreteLayer)
            if f.name != "layout"
        }
        return super()._state() | {
            "codings": [coding._asdict() for coding in self._encoder.codings],
            "layer": arrays,
            "level_values": self._level_values,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        codings = [Coding(**coding) for coding in state["codings"]]
        self._encoder = Encoder(self._cells, codings)
        arrays = {name: torch.from_numpy(array) for name, array in state["layer"].items()}
        self._layer = DiscreteLayer(self._encoder.layout, **arrays)
        self._level_values = state["level_values"]


def _by_row(values: torch.Tensor) -> np.ndarray:
    """The engine's arrays have rows last; users' have them first."""
    return values.movedim(-1, 0).to("cpu", torch.float64).numpy()
