"""A table of levels as the pipeline takes it: a sample to quantify, and states for its groups."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import torch

from corexq.common.options import MAX_STATES
from corexq.engine.em import Progress
from corexq.engine.tables.hierarchy import Joined
from corexq.engine.tables.layer_fit import GUIDING_SHARE, Stopping
from corexq.engine.tables.level_table import LevelTable
from corexq.engine.tables.levels import Layout
from corexq.engine.tables.scaling import Ordering, ScaledAnswers
from corexq.engine.tables.states.classes import FEW_STATES, held_out_states, with_best_states
from corexq.engine.tables.states.family import DiscreteParams, Edges
from corexq.engine.tables.states.fit import DiscreteFit, banded_states
from corexq.engine.tables.states.growth import grown
from corexq.engine.tables.states.joint import TreeFamily, TreeFit, TreeParams, banded_branches
from corexq.engine.tables.structure import Structure
from corexq.stream.batch import MAX_BATCH_ROWS, Batch
from corexq.stream.limits import require_memory
from corexq.stream.rows import Rows
from corexq.stream.sampling import folds, sample

USUAL_STATES = 3
_MAX_ENTRIES = 20_000_000  # of the sample in memory: about 200 MB
# Early steps of EM take this many rows, or more if needed to show so many uncommon answers in all
# but the sparsest tenth of the columns.
_FEWEST_ROWS, _UNCOMMON_ANSWERS = 5_000, 1_000
_EARLY = Stopping(30, 3e-3)
# About a fit's peak, per factor and state.
_BYTES_PER_LEVEL, _BYTES_PER_ROW = 120, 30
_Start = Callable[[int], DiscreteParams]  # for a number of states


@dataclass(frozen=True)
class DiscreteRows:
    """`unit` is the most weight that one observation can have."""

    given: LevelTable
    ordering: Ordering
    # By layer from the bottom up. The last is also for any more, and None is automatic.
    n_states: tuple[int | None, ...]
    stopping: Stopping
    unit: float
    seed: int
    progress: Progress

    @cached_property
    def table(self) -> LevelTable:
        """The table, or all that it is the pilot of if its answers are too rare for a pilot."""
        given = self.given
        if given.whole and _share_needed(given) > 1:
            return LevelTable(given.whole.rows.kept(), given.layout)
        return given

    @cached_property
    def _sample(self) -> Batch:
        """In the order of the rows' hashes, so the first rows are a sample too."""
        size = self._share * self.table.weight if self._share < 1 else math.inf
        return sample(self.table.rows, size, self.seed)

    @cached_property
    def _sampled(self) -> LevelTable:
        return LevelTable(Rows.of(self._sample), self.table.layout)

    @property
    def _share(self) -> float:
        return _MAX_ENTRIES / max(self.table.n_stored, 1)

    def quantified(self) -> ScaledAnswers:
        return ScaledAnswers.of_levels(self._sampled, self.ordering, self.seed)

    def wanted_states(self, n_layers: int) -> list[int | None]:
        return [self.n_states[min(depth, len(self.n_states) - 1)] for depth in range(n_layers)]

    def fitted(self, structure: Structure, above: list[Joined]) -> TreeFit:
        """EM starts on a few rows, from bands of the scores, and ends on all."""
        wanted, few = self.wanted_states(len(above) + 1), self._few()
        table, bands = self._table_of(few), self._bands(structure)
        if structure.n_factors:
            first = self._classes(structure, bands, table, few, FEW_STATES if above else MAX_STATES)
        else:
            first = bands(wanted[0] or USUAL_STATES)
        n_states = first.log_priors.shape[1]
        start = _under(first, above, [own or n_states for own in wanted[1:]])
        if above and not wanted[0] and n_states == FEW_STATES:  # the search was cut short
            return self._grown(start, wanted)
        # The start is no distribution, so its TC has no place in the history.
        fit = TreeFit.of(table, start, self.progress, Stopping(1))
        params = TreeFamily(start).m_step(fit.run.sums)
        if self._share < 1 or self.table.whole:
            return fit.restarted(params, _EARLY).widened(self.table, self.stopping)
        if few is self._sample:
            return fit.restarted(params, self.stopping)
        return fit.restarted(params, _EARLY).widened(self._table_of(self._sample), self.stopping)

    def _bands(self, structure: Structure) -> _Start:
        data, layout = structure.data, self.table.layout
        assert isinstance(data, ScaledAnswers)
        n_states = self.n_states[0] or USUAL_STATES
        require_discrete_memory(layout, structure.n_factors, n_states, self.table.weight)
        edges = Edges.of(layout, torch.from_numpy(structure.members))
        terms = data.scores * torch.from_numpy(structure.weights)[layout.column, None]
        return partial(banded_states, edges, terms)

    def _classes(
        self, structure: Structure, bands: _Start, table: LevelTable, few: Batch, most: int
    ) -> DiscreteParams:
        """Bands of the scores, unless there is a number of states or of classes to search for."""

        def fit(count: int) -> DiscreteFit:
            return DiscreteFit.of(table, bands(count), self.progress, _EARLY)

        n_states = self.n_states[0] or self._n_states(fit(USUAL_STATES), few, most) or USUAL_STATES
        # Two states always lie on a line, and so do three of answers that keep their order.
        is_free = (structure.data.freedom[structure.parents >= 0] > 1).any()
        if n_states > (2 if is_free else USUAL_STATES):
            return with_best_states(fit(n_states), self.seed).run.params
        return bands(n_states)

    def _grown(self, start: TreeParams, wanted: list[int | None]) -> TreeFit:
        """One step on all rows ends it. More would fit what held-out rows do not share."""
        params = grown(start, self._sample, wanted, self.unit, self.seed, self.progress)
        fit = TreeFit.of(self.table, params, self.progress, Stopping(2))
        return TreeFit(fit.table, fit.run._replace(converged=True), fit.progress)

    def _few(self) -> Batch:
        """The first rows of the sample, or all of them if that would save little."""
        count = int(max(_share_needed(self._sampled) * len(self._sample), _FEWEST_ROWS))
        is_worth_it = count < GUIDING_SHARE * len(self._sample)
        return self._sample.take(slice(count)) if is_worth_it else self._sample

    def _table_of(self, batch: Batch) -> LevelTable:
        if (pieces := batch.pieces()) == [self._sample]:
            return self._sampled
        return LevelTable(Rows.of(*pieces), self.table.layout)

    def _n_states(self, fit: DiscreteFit, rows: Batch, most: int) -> int:
        """By held-out likelihood, or 0 if there are no rows to hold out."""
        parts = [
            (self._table_of(rows.reweighted(rows.weights - held)), rows.reweighted(held))
            for held in folds(rows.weights, self.seed, self.unit)
        ]
        params, once = fit.run.params, Stopping(1)
        trials = [(DiscreteFit.of(own, params, self.progress, once), held) for own, held in parts]
        return held_out_states(trials, self.seed, most) if trials else 0


class DeepRows(DiscreteRows):
    """The same for a deep tree, whose layers all start with few states and grow together."""

    def fitted(self, structure: Structure, above: list[Joined]) -> TreeFit:
        if not structure.n_factors:
            return super().fitted(structure, above)
        wanted = self.wanted_states(len(above) + 1)
        n_states = min(wanted[0] or USUAL_STATES, USUAL_STATES)
        first = self._bands(structure)(n_states)
        return self._grown(_under(first, above, [n_states] * len(above)), wanted)


def _under(first: DiscreteParams, above: list[Joined], n_states: list[int]) -> TreeParams:
    return TreeParams(first, banded_branches(first.log_priors.softmax(1), above, n_states))


def require_discrete_memory(layout: Layout, size: int, n_states: int, n_rows: float) -> None:
    """Refuse a fit that the machine cannot hold."""
    size = min(size, layout.n_columns // 2)
    per_state = _BYTES_PER_LEVEL * layout.n_levels + _BYTES_PER_ROW * min(n_rows, MAX_BATCH_ROWS)
    what = f"Fitting {size:,} factors of {n_states} states to {layout.n_columns:,} columns"
    require_memory(per_state * size * n_states, what, "Ask for fewer factors or states.")


def _share_needed(table: LevelTable) -> float:
    uncommon = float((table.answered[:, 0] - table.commonest).quantile(0.1))
    return max(_FEWEST_ROWS / table.weight, _UNCOMMON_ANSWERS / max(uncommon, 1))
