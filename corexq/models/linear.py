"""LinearCorEx: one layer of continuous factors for a table of numbers."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.special import ndtri
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from corexq.common.options import size_option
from corexq.engine.em import Progress
from corexq.engine.gaussian.fit import despite_copies
from corexq.engine.gaussian.layer import read_out_gaussians
from corexq.engine.gaussian.sample import GaussianSample, require_gaussian_memory
from corexq.engine.gaussian.table import Block
from corexq.engine.structure.layer_fit import fit_layer
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.answer_values import AnswerValues
from corexq.inputs.table.normal_scores import NumberReader
from corexq.inputs.table.profiling import Profiles
from corexq.models.description import Description
from corexq.models.tabular import TableModel
from corexq.stream.limits import require_memory


class LinearCorEx(TableModel):
    """Finds continuous latent factors that explain the dependence among numeric columns.

    It suits wide, short tables, since it never forms their covariance. Columns are turned into
    normal scores by their ranks in the training rows, so scale, skew and outliers do no harm.

    Parameters
    ----------
    n_factors : int or "auto"
        How many factors to find. Fewer come back, with a warning, only if that many cannot be told
        from chance. "auto" chooses the number, and `solutions` gives the runners-up.
    column_types : dict
        "ignore" leaves a column out; "continuous" keeps one that looks like an ID or a date.
    missing, passive, given, groups, max_iter, tol, device, verbose, random_state
        As in `CorEx`.

    Attributes
    ----------
    n_factors_, tc_, tcs_, groups_, mis_, columns_, set_aside_, missing_, passive_, size_curve_
        As in `CorEx`.
    factor_correlations_ : (n_factors_, n_factors_)
    mean_, scale_ : (n_columns,)
        Each column's mean and standard deviation, without wild outliers.

    Examples
    --------
    >>> import corexq as cq
    >>> table, _ = cq.datasets.gaussian_groups(n_groups=3)
    >>> layer = cq.LinearCorEx().fit(table)
    >>> layer.transform(table).shape, layer.get_covariance().shape
    ((2000, 3), (18, 18))
    """

    def __init__(
        self,
        n_factors: int | str = "auto",
        *,
        missing: Any = None,
        column_types: Any = None,
        passive: Any = None,
        given: Any = None,
        groups: Any = None,
        max_iter: int = 100,
        tol: float = 1e-5,
        device: str = "cpu",
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_factors = n_factors
        self.missing = missing
        self.column_types = column_types
        self.passive = passive
        self.given = given
        self.groups = groups
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The typical cells for these factor scores, in the input's units.

        Parameters
        ----------
        X : array of shape (n_rows, n_factors_)
            Scores, as `transform` gives them.

        Returns
        -------
        ndarray of shape (n_rows, n_columns)
        """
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
        """The model's covariance, in the input's units.

        Returns
        -------
        ndarray of shape (n_columns, n_columns)
        """
        self._require_square("covariance")
        return self._in_units(self._layer.covariance(), 1)

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance()`. Both are 0 for a constant or ignored column.

        Returns
        -------
        ndarray of shape (n_columns, n_columns)
        """
        self._require_square("precision")
        return self._in_units(self._layer.precision(), -1)

    @property
    def factor_correlations_(self) -> np.ndarray:
        """(n_factors_, n_factors_) the factors' correlations, free of their columns' noise."""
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

    def _layer_above(self, size: Any) -> "LinearCorEx":
        return LinearCorEx(size)

    def _fit(
        self, source: Source, profiles: Profiles, seed: int, progress: Progress
    ) -> Description:
        size, n_columns = size_option("n_factors", self.n_factors), len(profiles.usable)
        require_gaussian_memory(size or 1, n_columns, profiles.weight)
        reader = NumberReader.of(source, profiles)
        rows = source.chunks.map(reader.part).kept()
        sample = GaussianSample(rows, profiles.weight, n_columns, self.device, seed, progress)
        wanted = self._wanted(profiles)
        fit, sizing = fit_layer(
            sample, wanted, source.unit, seed, self.max_iter, self.tol, self._key
        )
        fit = despite_copies(fit, self.max_iter, self.tol)

        self._layer, tcs, measures, relations = read_out_gaussians(fit, self._leaders)
        table = fit.table.whole or fit.table
        self._reader = reader.standardised(table.mean.numpy(), table.spread.numpy())
        self._set_results(tcs.numpy(), fit.run.history, fit.run.converged, sizing.curve)
        groups, kinds = self._layer.parents.numpy(), ["continuous"] * n_columns
        return Description.of(groups, kinds, measures, relations, sizing)

    def _turn_factor(self, factor: int) -> float:
        self._layer = self._layer.turned(factor)
        return 0

    def _mirror_column(self, place: int, top: float) -> None:
        loadings = self._layer.loadings.clone()
        loadings[place] *= -1
        self._reader, self._layer = (
            self._reader.mirrored(place, top),
            replace(self._layer, loadings=loadings),
        )

    def _answer_values(self) -> AnswerValues:
        return AnswerValues(self._reader.cells, self._usable, {})

    def _block(self, chunk: Chunk, bounded: bool = True) -> Block:
        return Block.of(self._reader.scores(chunk, bounded), chunk.weights, self.device)

    def _scores_and_errors(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        scores, errors = self._layer.scores(self._block(chunk))
        return scores.cpu().numpy(), errors.cpu().numpy()

    def _pointwise(self, chunk: Chunk) -> np.ndarray:
        return self._layer.factors.log_z(self._block(chunk)).cpu().numpy()

    def _states(self, chunk: Chunk) -> np.ndarray:
        """The third of its range that each factor most likely lies in: 0, 1 or 2."""
        scores, errors = self._scores_and_errors(chunk)
        return np.where(np.isnan(errors), -1, np.digitize(scores, ndtri([1 / 3, 2 / 3])))

    def _upward(self, chunk: Chunk) -> np.ndarray:
        return self._known_scores(chunk)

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
