"""A fitted layer of a table, as tables of results."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from corexq.analysis import items
from corexq.analysis.stability import aligned
from corexq.common.options import whole_number
from corexq.inputs.table.screening import PASSIVE
from corexq.models.base import FactorModel
from corexq.models.description import Description
from corexq.models.display import TablePlots
from corexq.models.norms import Norms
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
    _norms: Norms | None  # none for a very wide table, an upper layer or a model of format 1
    _above: "TableResults | None" = None  # the next layer of its tree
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
            A row per factor: `name`, `tc`, `n_columns`, `reliability` and `top_columns`; then
            `alpha` and `omega` of the answers on their own scale, each with its 95% interval
            from `_low` to `_high`.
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
        return pd.concat([pd.DataFrame(table), self._coefficients()], axis=1).rename_axis("factor")

    def key(self) -> dict[str, list[Any]]:
        """The model's own scoring key, as `groups` and `corexq.check_key` take it.

        Returns
        -------
        dict
            Each factor's columns by its name, led by the strongest that rises with it. If none
            does, the first has a minus in front.
        """
        names = np.array(self.columns_, dtype=object)[self._usable]
        order = np.lexsort((-self._own_mis(), self._description.correlations < 0))
        groups = self._description.groups[order]
        key = {}
        for j, name in enumerate(self.factor_names_):
            first, *others = names[own := order[groups == j]].tolist()
            key[name] = [
                f"-{first}" if self._description.correlations[own[0]] < 0 else first,
                *others,
            ]
        return key

    def flip(self, factor: int | str) -> Self:
        """Turn a factor round, in every score, table, drawing and saved model.

        Parameters
        ----------
        factor : int or str
            A position or a name.

        Returns
        -------
        self
        """
        j = self._position(factor)
        top = self._turn_factor(j)
        is_turned = np.arange(self.n_factors_) == j
        self._description = self._description.turned(np.zeros(len(self._usable), bool), is_turned)
        turns = np.where(self._passive.ordered[:, None] & is_turned, -1, 1)
        self._passive = self._passive._replace(correlations=self._passive.correlations * turns)
        if self._above is not None and j in self._above._usable:
            self._above._follow(j, top)
        return self

    def _follow(self, column: int, top: float) -> None:
        """Read a factor of the layer below as before, now that its values are taken from `top`."""
        is_turned, parent = self._usable == column, self.groups_[column]
        self._mirror_column(int(is_turned.argmax()), top)
        self._description = self._description.turned(is_turned, np.zeros(self.n_factors_, bool))
        if parent >= 0 and (self.groups_ == parent).sum() == 1:  # it only passes its child upward
            self.flip(int(parent))

    @abstractmethod
    def _turn_factor(self, factor: int) -> float:
        """Turn its parameters round. Returns the sum of its old and new value in the next layer."""

    @abstractmethod
    def _mirror_column(self, place: int, top: float) -> None:
        """Change the parameters for a usable column whose values are now taken from `top`."""

    def _keyed(self, moments: items.Moments, factor: int) -> tuple[np.ndarray, np.ndarray]:
        """The places of a factor's columns, and their covariance with reversed ones turned."""
        places = np.flatnonzero(self._description.groups == factor)
        return places, moments.keyed(places, self._turns()[places])

    def _turns(self) -> np.ndarray:
        """(n_usable,) -1 for a column whose numbers fall as its factor rises, and else 1."""
        return np.where(self._description.correlations < 0, -1, 1)

    def _usable_index(self) -> pd.Index:
        return pd.Index([self.columns_[c] for c in self._usable], name="column")

    def _training_items(self: Any) -> pd.DataFrame:
        """The first columns of `item_table` for the rows of the fit, if the model has norms."""
        index = self._usable_index()
        if self._norms is None:
            return pd.DataFrame(index=index)
        moments, statistics = self._norms.moments, np.full((2, len(index)), np.nan)
        for j in range(self.n_factors_):
            places, covariance = self._keyed(moments, j)
            statistics[:, places] = items.item_statistics(covariance)
        table = {
            "effective_n": moments.counts.diagonal().round(),
            "mean": np.where(self._unordered(), np.nan, moments.means),
            "sd": np.where(self._unordered(), np.nan, moments.spreads),
        }
        return pd.DataFrame(
            table | {"item_rest": statistics[0], "alpha_if_deleted": statistics[1]}, index
        )

    def _coefficients(self) -> pd.DataFrame:
        found = np.full((self.n_factors_, 2, 3), np.nan)
        for j in range(self.n_factors_ if self._norms else 0):
            assert self._norms is not None
            places, covariance = self._keyed(self._norms.moments, j)
            n_rows = self._norms.moments.counts[np.ix_(places, places)].mean()
            values = items.alpha(covariance), items.omega(covariance)
            found[j] = [(value, *items.interval(value, len(places), n_rows)) for value in values]
        names = [f"{name}{end}" for name in ("alpha", "omega") for end in ("", "_low", "_high")]
        return pd.DataFrame(found.reshape(-1, 6), columns=names)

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
