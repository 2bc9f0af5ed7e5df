"""LinearCorEx: one layer of continuous factors for a table of numbers."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtri
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from corexq.common.options import check_stopping, size_option
from corexq.engine.discrete.search import polished
from corexq.engine.em import Progress
from corexq.engine.gaussian.fit import GaussianFit, despite_copies
from corexq.engine.gaussian.layer import GaussianLayer, read_out_gaussians
from corexq.engine.gaussian.search import search_gaussians
from corexq.engine.gaussian.table import Block, NumberTable
from corexq.engine.size import MAX_AUTOMATIC_SIZE, Trial, choose_size
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.normal_scores import NumberReader
from corexq.inputs.table.profiling import Profiles
from corexq.models.tabular import Description, TableModel
from corexq.stream.batch import MAX_BATCH_ROWS, checked_device
from corexq.stream.limits import require_memory
from corexq.stream.rows import Rows
from corexq.stream.sampling import DenseSample, dense_sample, folds

_SAMPLE_CELLS = 10_000_000
_SAMPLE_ROWS = (500, 10_000)
# About what the search holds at its peak.
_BYTES_PER_SAMPLED_CELL = 60
_BYTES_PER_LOADING = 500
_BYTES_PER_SCORE = 100


class LinearCorEx(TableModel):
    """Finds continuous latent factors that explain the dependence among numeric columns.

    It suits wide, short tables, since it never forms their covariance. Columns are turned into
    normal scores by their ranks in the training rows, so scale, skew and outliers do no harm.

    Parameters
    ----------
    n_factors : int or "auto"
        The most factors to find. "auto" chooses the number by TC on held-out rows.
    missing : number, str or list of them
        Codes that mean "no value", besides NaN, None and blank text.
    column_types : dict
        "ignore" leaves a column out; "continuous" keeps one that looks like an ID or a date.
    max_iter, tol, device, verbose, random_state
        As in `CorEx`.

    Attributes
    ----------
    n_factors_, tc_, tcs_, groups_, mis_, columns_, set_aside_, size_curve_
        As in `CorEx`.
    factor_correlations_ : (n_factors_, n_factors_)
    mean_, scale_ : (n_columns,)
        Each column's mean and standard deviation, without wild outliers.
    """

    def __init__(
        self,
        n_factors: int | str = "auto",
        *,
        missing: Any = None,
        column_types: Any = None,
        max_iter: int = 100,
        tol: float = 1e-5,
        device: str = "cpu",
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_factors = n_factors
        self.missing = missing
        self.column_types = column_types
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def inverse_transform(self, X: Any) -> np.ndarray:
        """(n_rows, n_columns) the typical cells for these factor scores, in the input's units."""
        check_is_fitted(self)
        scores = check_array(X, dtype=np.float64, ensure_min_features=0)
        if scores.shape[1] != self.n_factors_:
            raise ValueError(
                f"The scores have {scores.shape[1]} column(s), but the model has "
                f"{self.n_factors_} factor(s)."
            )
        cells = np.tile(self.mean_, (len(scores), 1))
        expected = self._layer.expected(torch.from_numpy(scores.copy())).numpy()
        cells[:, self._usable] = self._reader.margins.to_values(expected)
        return cells

    def get_covariance(self) -> np.ndarray:
        """(n_columns, n_columns) the model's covariance, in the input's units."""
        self._require_square("covariance")
        return self._in_units(self._layer.covariance(), 1)

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance()`. Both are 0 for a constant or ignored column."""
        self._require_square("precision")
        return self._in_units(self._layer.precision(), -1)

    @property
    def factor_correlations_(self) -> np.ndarray:
        return self._layer.between.numpy().copy()

    @property
    def mean_(self) -> np.ndarray:
        return self._reader.mean

    @property
    def scale_(self) -> np.ndarray:
        return self._reader.scale

    def _require_square(self, name: str) -> None:
        check_is_fitted(self)
        count = self.n_features_in_
        remedy = "Use loadings() and factor_correlations_, which describe it without forming it."
        require_memory(16 * count**2, f"The {name} of {count:,} columns", remedy)

    def _in_units(self, standard: torch.Tensor, power: int) -> np.ndarray:
        matrix = standard.numpy()
        if self.set_aside_:
            matrix = np.eye(self.n_features_in_)
            matrix[np.ix_(self._usable, self._usable)] = standard.numpy()
        units = np.power(self.scale_, power, where=self.scale_ > 0, out=np.zeros(len(matrix)))
        matrix *= units
        matrix *= units[:, None]
        return matrix

    def _check_options(self) -> None:
        size_option("n_factors", self.n_factors)
        check_stopping(self.max_iter, self.tol)
        checked_device(self.device)

    def _layer_above(self, size: Any) -> "LinearCorEx":
        return LinearCorEx(size)

    def _fit(
        self, source: Source, profiles: Profiles, seed: int, progress: Progress
    ) -> Description:
        size, n_columns = size_option("n_factors", self.n_factors), len(profiles.usable)
        n_sampled = int(np.clip(_SAMPLE_CELLS // n_columns, *_SAMPLE_ROWS))
        _require_memory(size, n_columns, min(profiles.weight, n_sampled), profiles.weight)
        reader = NumberReader.of(source, profiles)
        parts: Rows[Any] = source.chunks.map(reader.part).kept()
        sample = dense_sample(parts, n_sampled, seed)
        table = sampled = NumberTable.of(sample.values, sample.weights, self.device)
        curve = None
        if size is None:
            size, curve = _choose_size(sample, source.unit, self.device, seed, progress)
        found = search_gaussians(sampled, size, seed, progress).run.params
        if len(sample.weights) == n_sampled:
            table = NumberTable(parts.map(_block, self.device))
        fit = polished(GaussianFit.of(table, found, progress, 1), self.max_iter, self.tol)
        fit = despite_copies(fit, self.max_iter, self.tol)

        self._layer, tcs, measures = read_out_gaussians(fit)
        self._reader = reader.standardised(table.mean.numpy(), table.spread.numpy())
        self._set_results(tcs.numpy(), fit.run.history, fit.run.converged, curve)
        return Description(
            groups=self._layer.parents.numpy(),
            kinds=["continuous"] * n_columns,
            **{name: tensor.numpy() for name, tensor in measures._asdict().items()},
        )

    def _block(self, chunk: Chunk, bounded: bool = True) -> Block:
        return Block.of(self._reader.scores(chunk, bounded), chunk.weights, self.device)

    def _scores(self, chunk: Chunk) -> np.ndarray:
        return self._layer.factors.posterior(self._block(chunk))[0].cpu().numpy()

    def _pointwise(self, chunk: Chunk) -> np.ndarray:
        return self._layer.factors.log_z(self._block(chunk)).cpu().numpy()

    def _states(self, chunk: Chunk) -> np.ndarray:
        """The third of its range that each factor most likely lies in: 0, 1 or 2."""
        return np.digitize(self._scores(chunk), ndtri([1 / 3, 2 / 3]))

    def _upward(self, chunk: Chunk) -> np.ndarray:
        scores, precision = self._layer.factors.posterior(self._block(chunk))
        return torch.where(precision > 1, scores, torch.nan).cpu().numpy()

    def _terms(self, chunk: Chunk) -> np.ndarray:
        return (
            np.nan_to_num(self._reader.scores(chunk))
            * self._layer.factors.evidence_weights.sum(1).numpy()
        )

    def _excess_surprise(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        excess, variance = self._layer.excess_surprise(self._block(chunk, bounded=False))
        return excess.cpu().numpy(), variance.cpu().numpy()

    def _oddness(self, chunk: Chunk) -> np.ndarray:
        expected = self._layer.expected(torch.from_numpy(self._scores(chunk))).numpy()
        residuals = self._reader.scores(chunk, bounded=False) - expected
        return residuals**2 / self._layer.noise.numpy()

    def _state(self) -> dict[str, Any]:
        layer = {f.name: getattr(self._layer, f.name).numpy() for f in fields(GaussianLayer)}
        return super()._state() | {"numbers": self._reader.state(), "layer": layer}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._reader = NumberReader.restored(self._cells, self._usable, state["numbers"])
        arrays = {name: torch.from_numpy(array) for name, array in state["layer"].items()}
        self._layer = GaussianLayer(**arrays)


def _block(part: tuple[np.ndarray, np.ndarray], device: str) -> Block:
    return Block.of(*part, device)


def _choose_size(
    sample: DenseSample, unit: float, device: str, seed: int, progress: Progress
) -> tuple[int, pd.DataFrame]:
    parts = []
    for held in folds(sample.weights, seed, unit):
        training = NumberTable.of(sample.values, sample.weights - held, device)
        held_out = Block.of(sample.values[held > 0], held[held > 0], device)
        parts.append((training, held_out.standardised(training.mean, training.spread)))

    def trial(size: int, training: NumberTable, held_out: Block) -> Trial:
        run = search_gaussians(training, size, seed, progress).run
        pointwise = run.params.log_z(held_out).sum(1).cpu().double().numpy()
        return Trial(run.tcs.numpy(), pointwise, held_out.weights[:, 0].cpu().double().numpy())

    limit = sample.values.shape[1] // 2
    return choose_size(lambda size: [trial(size, *part) for part in parts], limit)


def _require_memory(size: int | None, n_columns: int, n_sampled: float, n_rows: float) -> None:
    size = min(size or MAX_AUTOMATIC_SIZE, n_columns // 2)
    per_factor = _BYTES_PER_LOADING * n_columns + _BYTES_PER_SCORE * min(n_rows, MAX_BATCH_ROWS)
    require_memory(
        size * per_factor + _BYTES_PER_SAMPLED_CELL * n_sampled * n_columns,
        f"Fitting {size:,} factors to {n_columns:,} columns",
        "Ask for fewer factors.",
    )
