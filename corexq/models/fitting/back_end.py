"""The search with a back end: its groups, and their curves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from corexq.engine.curves.family import CurveFit
from corexq.engine.curves.fit import beats_lines, fit_curve
from corexq.engine.curves.followers import followed
from corexq.engine.discrete.fit import DiscreteFit
from corexq.engine.pairwise.division import BackEnd, corrected, curved_groups
from corexq.engine.pairwise.groups import Group, parents_of
from corexq.engine.pairwise.search import find_groups
from corexq.engine.size import MAX_AUTOMATIC_SIZE
from corexq.engine.structure.layer_fit import Sizing
from corexq.fitted.curves import CurvedFactor, Curves
from corexq.inputs.sources import Chunk, Source
from corexq.inputs.table.fine_levels import FineSample

# The fit without a back end to some of the usable columns, of a size or of an automatic one.
OrdinaryFit = Callable[[np.ndarray, int | None], tuple[DiscreteFit, Sizing]]


class Structure(NamedTuple):
    groups: list[Group]
    ordinary: tuple[DiscreteFit | None, Sizing]  # the fit, if its groups stand as they are


@dataclass
class BackEndSearch:
    """The back end finds the curved groups, and the ordinary search groups the other columns."""

    back_end: BackEnd
    fine: FineSample
    ordinary_fit: OrdinaryFit
    seed: int
    _fits: dict[bytes, CurveFit] = field(default_factory=dict)

    def structure(self, size: int | None) -> Structure:
        links, screen, bends, _ = self.back_end
        if bends is not None or size is None:
            found = find_groups(links, screen, MAX_AUTOMATIC_SIZE, True)
            curved = curved_groups(self.back_end, found, self._curve_of)
            if size is None or len(curved) <= size:
                structure = self._completed(found, curved, size)
                if not curved or size in (None, len(structure.groups)):
                    return structure
        assert size is not None
        found = find_groups(links, screen, size, False)
        return self._completed(found, curved_groups(self.back_end, found, self._curve_of), size)

    def curves(self, groups: list[Group], fit: DiscreteFit) -> Curves:
        """A curve for each group that has a bend, if it explains more than `fit` and than lines."""
        factors = {}
        for group in filter(self.back_end.has_bend, groups):
            j, found = int(fit.parents[group.members[0]]), self._curve_of(group)
            if found.gain > fit.run.tcs[j] and beats_lines(found):
                factors[j] = CurvedFactor(
                    group.members, self.fine.encoder(group.members), found.curve
                )
        return Curves(factors)

    def _completed(self, found: list[Group], curved: list[Group], size: int | None) -> Structure:
        n_columns = self.back_end.links.n_columns
        rest = np.flatnonzero(parents_of(curved, n_columns) < 0)
        straight, ordinary = self._straight(rest, size and size - len(curved), found)
        groups = corrected(self.back_end, curved + straight, found)
        before = parents_of(curved + straight, n_columns)
        if len(groups) < len(curved + straight):  # one was only the bent columns of others
            kept = [np.bincount(before[group.members] + 1).argmax() - 1 for group in groups]
            rest = rest[np.isin(before[rest], np.array([-1, *kept]))]
            straight = self._straight(rest, size and size - len(curved), found)[0]
            groups = corrected(self.back_end, curved + straight, found)
        groups = self._with_followers(groups)
        is_ordinary = not curved and np.array_equal(before, parents_of(groups, n_columns))
        return Structure(groups, ordinary if is_ordinary else (None, Sizing()))

    def _straight(self, columns: np.ndarray, size: int | None, found: list[Group]) -> Structure:
        """The ordinary search's groups among some columns."""
        if self.back_end.bends is None or len(columns) < 2 or size == 0:
            return Structure([], (None, Sizing()))
        fit, sizing = self.ordinary_fit(columns, size)
        # The pairs of the back end's own landmarks are scored already.
        is_known = np.isin(columns, [column for group in found for column in group.landmarks])
        order = np.argsort(
            -is_known.astype(float) - fit.loadings.sum(1).abs().numpy(), kind="stable"
        )
        members = fit.members.numpy()[order].T
        groups = [Group.of(self.back_end.links, columns[order][own]) for own in members]
        return Structure(groups, (fit, sizing))

    def _with_followers(self, groups: list[Group]) -> list[Group]:
        """Give the curves the loose columns that follow them. Each makes its curve more exact."""
        links, groups = self.back_end.links, list(groups)
        if self.back_end.bends is None:  # its user means a kind of dependence of their own
            return groups
        curved = [j for j, group in enumerate(groups) if self.back_end.has_bend(group)]
        while curved and len(loose := np.flatnonzero(parents_of(groups, links.n_columns) < 0)):
            best = followed([self._curve_of(groups[j]) for j in curved], self.fine.cells(loose))
            if (best < 0).all():
                break
            for place in np.unique(best[best >= 0]):
                group = groups[curved[place]]
                members = np.union1d(group.members, loose[best == place])
                groups[curved[place]] = group.with_members(links, members)
        return groups

    def _curve_of(self, group: Group) -> CurveFit:
        if (key := group.members.tobytes()) not in self._fits:
            hubs = np.searchsorted(group.members, group.landmarks)
            self._fits[key] = fit_curve(self.fine.cells(group.members), hubs, self.seed)
        return self._fits[key]


def with_tcs_of(curves: Curves, fit: DiscreteFit, source: Source) -> DiscreteFit:
    """The fit, in which a curved factor explains what its curve does on all rows."""
    if not curves.factors:
        return fit
    sums, factors = fit.run.sums, list(curves.factors)
    tcs = sums.tcs.clone()
    tcs[factors] = torch.from_numpy(source.chunks.sum(_tcs, curves, fit.n_factors)[factors])
    history = [*fit.run.history[:-1], float(tcs.sum() / sums.weight)]
    run = fit.run._replace(sums=sums._replace(tcs=tcs), history=history)
    return DiscreteFit(fit.table, run, fit.progress)


def _tcs(chunk: Chunk, curves: Curves, n_factors: int) -> np.ndarray:
    return chunk.weights @ curves.pointwise(chunk, np.zeros((len(chunk.weights), n_factors)))
