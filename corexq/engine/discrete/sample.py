"""The rows that the search for discrete factors reads."""

import numpy as np
import torch

from corexq.engine.discrete.fit import DiscreteFit
from corexq.engine.discrete.levels import Layout
from corexq.engine.discrete.lines import LevelLines
from corexq.engine.discrete.start import Groups
from corexq.engine.discrete.states import held_out_states, with_best_states
from corexq.engine.discrete.table import LevelTable
from corexq.engine.em import Progress
from corexq.engine.size import FIRST_SIZE
from corexq.engine.structure.layer_fit import Sample
from corexq.engine.structure.search import search
from corexq.stream.batch import MAX_BATCH_ROWS
from corexq.stream.limits import require_memory
from corexq.stream.sampling import folds, sample

_MIN_ROWS = 5_000  # these fix a correlation to within 0.015
_MAX_ENTRIES = 20_000_000  # about 200 MB
# The sample should show this many uncommon answers in all but the sparsest tenth of the columns.
_UNCOMMON_ANSWERS = 1_000
# A wide table's sizes differ clearly on one held-out part, so it is spared the others.
_SIZE_SEARCH_ENTRIES = 1_000_000
# About the search's peak, per factor and state.
_BYTES_PER_LEVEL = 120
_BYTES_PER_ROW = 30


class DiscreteSample(Sample[DiscreteFit]):
    """Enough rows to find the structure: a few thousand, or more where answers are sparse."""

    def __init__(self, table: LevelTable, n_states: int, seed: int, progress: Progress) -> None:
        if table.whole and _share_needed(table) > 1:  # too sparse for its pilot
            table = LevelTable(table.whole.rows.kept(), table.layout)
        self._table, self.n_states, self._seed, self._progress = table, n_states, seed, progress
        share = _share_needed(table)
        self._batch = sample(table.rows, share * table.weight, seed)
        self.weights, self.total_weight = self._batch.weights, table.weight
        self.is_everything = share >= 1
        self.max_folds = max(_SIZE_SEARCH_ENTRIES // max(self._batch.matrix.nnz, 1), 1)

    def blank(self, weights: np.ndarray) -> DiscreteFit:
        table = LevelTable.of(self._batch.reweighted(weights), self._table.layout)
        nothing = torch.zeros(table.layout.n_columns, 0, dtype=torch.bool)
        params = Groups.of(table, nothing, table.counts).params(table, self.n_states)
        return DiscreteFit.of(table, params, self._progress, 1)

    def pointwise_tc(self, fit: DiscreteFit, weights: np.ndarray) -> np.ndarray:
        return fit.held_out(self._batch.reweighted(weights)).cpu().double().numpy()

    def on_all_rows(self, fit: DiscreteFit) -> DiscreteFit:
        return DiscreteFit.of(self._table, fit.run.params, self._progress, 1)

    def lines_of_all_rows(self, fit: DiscreteFit) -> LevelLines:
        return LevelLines(self._table, self._table.standardised(fit.lines.scores))

    def with_best_states(self, fit: DiscreteFit) -> DiscreteFit:
        # Up to three states, the search's own restarts find the classes.
        return with_best_states(fit, self._seed) if self.n_states > 3 and fit.n_factors else fit

    def choose_states(self, size: int | None, unit: float) -> None:
        """Set `n_states` by held-out likelihood, on the groups that the present number gives."""
        fit = search(self.blank(self.weights), size or FIRST_SIZE, self._seed)
        if size == 1:  # a column may tell apart only the classes that are not yet found
            members = fit.table.varies[:, None]
            fit = fit.restarted(fit.proposal(members, members.double()), 1)
        parts = [
            (
                DiscreteFit.of(
                    self.blank(self.weights - held).table, fit.run.params, self._progress, 1
                ),
                self._batch.reweighted(held),
            )
            for held in folds(self.weights, self._seed, unit)[: self.max_folds]
        ]
        if fit.n_factors and parts:
            self.n_states = held_out_states(parts, self._seed)

    def require_memory(self, size: int) -> None:
        require_discrete_memory(self._table.layout, size, self.n_states, self.weights.sum())


def require_discrete_memory(layout: Layout, size: int, n_states: int, n_rows: float) -> None:
    """Refuse a search that the machine cannot hold."""
    size = min(size, layout.n_columns // 2)
    per_state = _BYTES_PER_LEVEL * layout.n_levels + _BYTES_PER_ROW * min(n_rows, MAX_BATCH_ROWS)
    what = f"Fitting {size:,} factors of {n_states} states to {layout.n_columns:,} columns"
    require_memory(per_state * size * n_states, what, "Ask for fewer factors or states.")


def _share_needed(table: LevelTable) -> float:
    layout = table.layout
    commonest = torch.zeros(layout.n_columns, dtype=torch.float64).scatter_reduce(
        0, layout.column, table.counts[:, 0], "amax"
    )
    uncommon = float((table.answered[:, 0] - commonest).quantile(0.1))
    stored = float((table.weight - commonest.maximum(table.weight - table.answered[:, 0])).sum())
    share = max(_MIN_ROWS / table.weight, _UNCOMMON_ANSWERS / max(uncommon, 1))
    return min(share, _MAX_ENTRIES / max(stored, 1))
