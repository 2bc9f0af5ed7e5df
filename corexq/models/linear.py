"""LinearCorEx: one layer of continuous factors for a table of numbers."""

from typing import Any

import numpy as np

from corexq.analysis import covariance
from corexq.models.tabular import TableModel


class LinearCorEx(TableModel):
    """Finds continuous latent factors that explain the dependence among numeric columns.

    It suits wide, short tables. Columns are turned into normal scores by their ranks in the
    training rows, so scale, skew and outliers do no harm.

    Parameters
    ----------
    n_factors : int or "auto"
        How many factors to find. Fewer come back, with a warning, only if that many cannot be told
        from chance. "auto" chooses the number, and `solutions` gives the runners-up.
    column_types : dict
        "ignore" leaves a column out; "continuous" keeps one that looks like an ID or a date.
    missing, passive, given, groups, design, infer, max_parents, remainder
        As in `CorEx`.
    max_iter, tol, device, verbose, random_state
        As in `CorEx`.

    Attributes
    ----------
    n_factors_, tc_, tcs_, groups_, mis_, size_curve_
    codebook_, columns_, set_aside_, missing_, passive_
        As in `CorEx`.
    pattern_, factor_correlations_, fitted_
        As in `CorEx`.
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

    kind = "gaussian"

    def __init__(
        self,
        n_factors: int | str = "auto",
        *,
        missing: Any = None,
        column_types: Any = None,
        passive: Any = None,
        given: Any = None,
        groups: Any = None,
        design: Any = None,
        infer: bool = True,
        max_parents: int | None = 1,
        remainder: str = "drop",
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
        self.design = design
        self.infer = infer
        self.max_parents = max_parents
        self.remainder = remainder
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    @property
    def mean_(self) -> np.ndarray:
        return self.fitted_.factors.reader.mean

    @property
    def scale_(self) -> np.ndarray:
        return self.fitted_.factors.reader.scale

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
        passed = self._remainder.positions if self._remainder else []
        return covariance.typical_cells(self.fitted_, X, passed)

    def get_covariance(self) -> np.ndarray:
        """The model's covariance, in the input's units.

        Returns
        -------
        ndarray of shape (n_columns, n_columns)
        """
        return covariance.covariance(self.fitted_)

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance()`. Both are 0 for a constant or ignored column.

        Returns
        -------
        ndarray of shape (n_columns, n_columns)
        """
        return covariance.precision(self.fitted_)
