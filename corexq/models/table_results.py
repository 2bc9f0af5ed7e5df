"""A fitted layer of a table, as tables of results."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from corexq.analysis.stability import aligned
from corexq.common.options import whole_number
from corexq.models.base import FactorModel
from corexq.models.description import Description
from corexq.models.display import TablePlots
from corexq.tree import ExtraEdge, Node

TOP_COLUMNS = 3
TOO_OLD = "This model was saved before corexq measured {}. Fit it again."


class TableResults(TablePlots, FactorModel):
    """The side of a table's layer that reads its `Description`."""

    columns_: list[Any]
    groups_: np.ndarray
    _description: Description
    _usable: np.ndarray  # the positions of the columns that were not set aside

    @property
    def factor_correlations_(self) -> np.ndarray:
        """(n_factors_, n_factors_) the factors' correlations, free of their columns' noise."""
        check_is_fitted(self)
        if self._description.relations is None:
            raise AttributeError(TOO_OLD.format("factor_correlations_"))
        return self._description.relations.between.copy()

    def cross_loadings(self) -> pd.DataFrame:
        """List the factors that tell about a column beyond what its own factor does.

        Returns
        -------
        DataFrame
            A row per extra edge, strongest first: `column`, `factor`, `factor_name`, `mi` given
            the column's own factor, and `sign`.
        """
        check_is_fitted(self)
        found = self._description.relations
        if found is None:
            raise ValueError(TOO_OLD.format("cross_loadings()"))
        table = {
            "column": np.array(self.columns_, dtype=object)[self._usable[found.extra_columns]],
            "factor": found.extra_factors,
            "factor_name": np.array(self.factor_names_, dtype=object)[found.extra_factors],
            "mi": found.extra_mis,
            "sign": found.extra_signs,
        }
        return pd.DataFrame(table).sort_values("mi", ascending=False, ignore_index=True)

    def solutions(self, n: int = 3) -> pd.DataFrame:
        """The groups at the size that "auto" chose, and at the runners-up.

        Facets and their domains are often both right. Pass a size as `n_factors` to fit it.

        Parameters
        ----------
        n : int
            The most sizes to list. A fit that was told its size has only that one.

        Returns
        -------
        DataFrame
            A row per column and a column per size, the chosen one first. A group has the number
            of the fitted factor that it matches, if any, and an unattached column has -1.
        """
        check_is_fitted(self)
        whole_number("n", n, 1)
        table = {self.n_factors_: self.groups_}
        for groups in self._description.runners_up[: n - 1]:
            table[int(groups.max()) + 1] = self._widened(
                aligned(groups, self._description.groups), -1
            )
        index = pd.Index(self.columns_, name="column")
        return pd.DataFrame(table, index=index).rename_axis(columns="n_factors")

    def summary(self) -> pd.DataFrame:
        """Describe each factor.

        Returns
        -------
        DataFrame
            A row per factor: `name`, `tc`, `n_columns`, `reliability` and `top_columns`.
        """
        members = self.tree_.children(1)
        table = {
            "name": self.factor_names_,
            "tc": self.tcs_,
            "n_columns": [len(columns) for columns in members],
            "reliability": self._description.reliabilities,
            "top_columns": [
                ", ".join(str(self.columns_[self._usable[c]]) for c in columns[:TOP_COLUMNS])
                for columns in members
            ],
        }
        return pd.DataFrame(table).rename_axis("factor")

    def loadings(self) -> pd.DataFrame:
        """Describe each column's link to its factor.

        Returns
        -------
        DataFrame
            A row per column: `factor`, `factor_name`, `mi`, `correlation`, `sign`, `second_factor`
            and `kind`.
        """
        names = np.array([*self.factor_names_, None], dtype=object)
        found = self._description
        unordered = (np.array(found.kinds) == "categorical") & ~found.directed
        correlations = np.where(unordered, abs(found.correlations), found.correlations)
        table = {
            "factor": self.groups_,
            "factor_name": names[self.groups_],
            "mi": self._widened(self._own_mis(), 0.0),
            "correlation": self._widened(correlations, 0.0),
            "sign": self._widened(self._signs(), 0),
            "second_factor": self._widened(found.second, -1),
            "kind": self._widened(np.array(found.kinds, dtype=object), "set aside"),
        }
        return pd.DataFrame(table, index=pd.Index(self.columns_, name="column"))

    def _own_mis(self) -> np.ndarray:
        found = self._description
        padded = np.vstack([found.mis, np.zeros(len(found.groups))])
        return padded[found.groups, np.arange(len(found.groups))]

    def _signs(self) -> np.ndarray:
        return np.sign(self._description.correlations).astype(np.int64) * self._description.directed

    def _widened(self, values: np.ndarray, filler: Any) -> np.ndarray:
        """Values for the usable columns, with `filler` for those set aside."""
        everywhere = np.full(len(self.columns_), filler, dtype=values.dtype)
        everywhere[self._usable] = values
        return everywhere

    def _leaves(self) -> tuple[Node, ...]:
        links = zip(
            self._usable, self._description.groups, self._own_mis(), self._signs(), strict=True
        )
        return tuple(
            Node(str(self.columns_[c]), int(parent), float(mi), int(sign))
            for c, parent, mi, sign in links
        )

    def _extra_edges(self) -> tuple[ExtraEdge, ...]:
        found = self._description.relations
        if found is None:
            return ()
        parts = found.extra_columns, found.extra_factors, found.extra_mis, found.extra_signs
        return tuple(map(ExtraEdge, *(part.tolist() for part in parts)))
