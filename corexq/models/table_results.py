"""A fitted layer of a table, as tables of results."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from corexq.analysis.stability import aligned
from corexq.common.options import whole_number
from corexq.inputs.table.screening import PASSIVE
from corexq.models.base import FactorModel
from corexq.models.description import Description
from corexq.models.display import TablePlots
from corexq.models.screened import PassiveLinks
from corexq.tree import ExtraEdge, Node

TOP_COLUMNS = 3
TOO_OLD = "This model was saved before corexq measured {}. Fit it again."


class TableResults(TablePlots, FactorModel):
    """The side of a table's layer that reads its `Description`."""

    columns_: list[Any]
    groups_: np.ndarray
    set_aside_: dict[Any, str]
    _description: Description
    _passive: PassiveLinks
    _usable: np.ndarray  # the positions of the columns that were not set aside

    @property
    def factor_correlations_(self) -> np.ndarray:
        """(n_factors_, n_factors_) the factors' correlations, free of their columns' noise."""
        check_is_fitted(self)
        if self._description.relations is None:
            raise AttributeError(TOO_OLD.format("factor_correlations_"))
        return self._description.relations.between.copy()

    @property
    def passive_(self) -> pd.DataFrame:
        """A row per passive column: `reason`, `ordered`, and its correlation with each factor.

        That is the correlation of its ranks with the scores, or the correlation ratio if it is
        not `ordered`.
        """
        check_is_fitted(self)
        index = pd.Index([self.columns_[c] for c in self._passive.positions], object, name="column")
        reasons = [self.set_aside_[name].removeprefix(PASSIVE) for name in index]
        about = pd.DataFrame({"reason": reasons, "ordered": self._passive.ordered}, index)
        found = pd.DataFrame(self._passive.correlations, index, self.factor_names_)
        return pd.concat([about, found], axis=1)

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
            A row per column: `factor`, `factor_name`, `mi`, `correlation`, `sign`, `second_factor`,
            `kind`, and the answers that go with a `low` and a `high` score. A passive column has
            its closest factor as `second_factor`, and its `correlation` with that.
        """
        names = np.array([*self.factor_names_, None], dtype=object)
        found = self._description
        unordered = (np.array(found.kinds) == "categorical") & ~found.directed
        poles = self._poles()
        correlations = np.where(unordered, abs(found.correlations), found.correlations)
        table = {
            "factor": self.groups_,
            "factor_name": names[self.groups_],
            "mi": self._widened(self._own_mis(), 0.0),
            "correlation": self._widened(correlations, 0.0),
            "sign": self._widened(self._signs(), 0),
            "second_factor": self._widened(found.second, -1),
            "kind": self._widened(np.array(found.kinds, dtype=object), "set aside"),
            "low": self._widened(poles[0], None),
            "high": self._widened(poles[1], None),
        }
        places, _, links = self._passive
        table["kind"][places] = "passive"
        if links.size:
            table["second_factor"][places] = closest = abs(links).argmax(1)
            table["correlation"][places] = links[np.arange(len(links)), closest]
        return pd.DataFrame(table, index=pd.Index(self.columns_, name="column"))

    def _poles(self) -> np.ndarray:
        """(2, n_usable) each column's answers at its factor's low and high end, or None."""
        return np.full((2, len(self._usable)), None)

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
        found, signs = self._description, self._signs()
        # Only a sign says which way a column runs. Without one, its answer at the high end does.
        poles = [None if sign else high for sign, high in zip(signs, self._poles()[1], strict=True)]
        links = zip(self._usable, found.groups, self._own_mis(), signs, poles, strict=True)
        return tuple(
            Node(str(self.columns_[c]), int(parent), float(mi), int(sign), pole=pole)
            for c, parent, mi, sign, pole in links
        )

    def _extra_edges(self) -> tuple[ExtraEdge, ...]:
        found = self._description.relations
        if found is None:
            return ()
        parts = found.extra_columns, found.extra_factors, found.extra_mis, found.extra_signs
        return tuple(map(ExtraEdge, *(part.tolist() for part in parts)))
