"""Optimal scaling: the category quantifications of a table of levels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.optimize import isotonic_regression
from scipy.special import chdtrc, ndtri
from torch import Tensor
from torch.nn.functional import embedding_bag

from corexq.engine.spectral import above_noise, noise_edge
from corexq.engine.tables.level_table import LevelTable
from corexq.engine.tables.quantified import Quantified, normal_density

_RARE = 5.0  # made-up rows per level, so that a rare answer gets no extreme value by chance
_GUESSES = 12  # eigenvectors that may be noise
_KEPT = 0.2  # of the old values among new rising ones, so that no two answers score alike
_POWER_STEPS = 8
_SETTLED = 0.99  # a column's correlation with its values before a step
_RESTLESS = 0.005  # in a wide table some close calls always flip; so few do not count
# A column leaves its order if its values explain under this share of what free ones do, beyond
# chance. It returns if other rising values explain nearly all.
_IN_ORDER, _CHANCE, _RISING = 0.8, 0.001, 0.9
# People who tick the ends of every scale bend a weak item too. So the loss must also be this much
# of the column's variance, unless the order keeps under the second share of a weak link.
_BENT, _NO_TRACE = 0.09, 0.3


class Order(NamedTuple):
    """What the answers' numbers and words say of their order, with any help from their values."""

    places: np.ndarray  # (n_levels,)
    has_order: np.ndarray  # (n_columns,)
    is_directed: np.ndarray  # (n_columns,) whether it is also known which end is "more"
    is_doubted: np.ndarray  # (n_columns,) numbers with uneven steps, which may be mere IDs


# From each level's learned value and its share of its column.
Ordering = Callable[[np.ndarray, np.ndarray], Order]


@dataclass(frozen=True)
class ScaledAnswers(Quantified):
    """A table of levels, with a value for each."""

    table: LevelTable  # of one batch
    scores: Tensor  # (n_levels, 1) standardised
    rising: Tensor  # (n_levels, 1) values in the order of the answers: at first, normal scores
    order: Order
    in_order: Tensor  # (n_columns,) whether `scores` are those

    @classmethod
    def of_levels(cls, table: LevelTable, ordering: Ordering, seed: int) -> Self:
        """The start: normal scores for answers in an order, and learned values for others."""
        layout = table.layout
        scores = normal_scores(table, layout.rank[:, None].double())
        if (unordered := ~layout.ordered & (table.freedom > 1)).any():
            learned = _correspondence(table, scores, table.varies, unordered, seed)
            scores = torch.where(unordered[layout.column, None], learned, scores)
        order = ordering(scores[:, 0].numpy(), table.marginal[:, 0].numpy())
        normal = normal_scores(table, torch.from_numpy(order.places)[:, None])
        # Columns that are out of order alike would hold each other there, so these start free.
        if (doubted := torch.from_numpy(order.is_doubted) & (table.freedom > 1)).any():
            learned = _correspondence(table, scores, table.varies, doubted, seed)
            scores = torch.where(doubted[layout.column, None], learned, scores)
        return cls._of(table, scores, normal, order, torch.from_numpy(order.has_order) & ~doubted)

    @classmethod
    def _of(
        cls, table: LevelTable, free: Tensor, rising: Tensor, order: Order, in_order: Tensor
    ) -> Self:
        [batch] = table.rows
        scores = torch.where(in_order[table.layout.column, None], rising, free)
        return cls(
            values=table.cells(scores),
            answered=table.answered_cells,
            weights=batch.weights.astype(np.float32),
            counts=table.answered[:, 0].clamp(min=1e-9).numpy(),
            entropies=(table.entropy * table.varies).numpy(),
            tails=(table.mean(scores**4)[:, 0] - 3).relu().sqrt().numpy(),
            freedom=torch.where(in_order, 1, table.freedom.clamp(min=1)).numpy(),
            hermite=_hermite(table, scores),
            table=table,
            scores=scores,
            rising=rising,
            order=order,
            in_order=in_order,
        )

    def without_order(self, columns: np.ndarray, seed: int) -> Self | None:
        table, chosen = self.table, torch.from_numpy(columns)
        if not (free := chosen & (table.freedom > 1)).any():
            return None
        learned = _correspondence(table, self.scores, chosen, free, seed)
        scores = torch.where(free[table.layout.column, None], learned, self.scores)
        order = self.order._replace(has_order=self.order.has_order & ~free.numpy())
        return self._of(table, scores, self.rising, order, self.in_order & ~free)

    def with_values_of(self, trial: Self, explained: np.ndarray) -> Self:
        in_order = torch.where(torch.from_numpy(explained), trial.in_order, self.in_order)
        if in_order.all():
            return self
        return self._of(self.table, trial.scores, self.rising, self.order, in_order)

    def rescaled(self, weights: np.ndarray, allowed: np.ndarray, is_final: bool = True) -> Self:
        table, column = self.table, self.table.layout.column
        is_open = torch.from_numpy(allowed.any(1)) & (table.freedom > 1)
        if not weights.shape[1] or not is_open.any():
            return self
        profiles = self._profiles(weights) * torch.from_numpy(allowed)[column]
        free = _best_direction(table, profiles, self.scores, 0 if is_final else _POWER_STEPS)
        n_scores = np.broadcast_to(allowed > 0, weights.shape).sum(1)
        rising, will_do = self._within_order(profiles, free, n_scores, is_final)
        in_order = torch.where(is_open, will_do, self.in_order)
        free, rising = (
            torch.where(is_open[column, None], new, old)
            for new, old in ((free, self.scores), (rising, self.rising))
        )
        scores = torch.where(in_order[column, None], rising, free)
        has_moved = (table.mean(scores * self.scores)[:, 0] < _SETTLED) | (
            in_order != self.in_order
        )
        if has_moved[is_open].double().mean() < _RESTLESS:
            return self
        return self._of(table, free, rising, self.order, in_order)

    def _profiles(self, weights: np.ndarray) -> Tensor:
        """(n_levels, n_scores) each level's share in its column's correlation with each score.

        The column's own term is left out of the score.
        """
        [batch], table, layout = self.table.rows, self.table, self.table.layout
        own, scores = torch.from_numpy(weights), torch.from_numpy(self.values.times(weights))
        weighted = scores * batch.weight[:, None].cpu()
        totals = batch.transposed_times(weighted).cpu().double()
        totals = layout.completed(totals, weighted.sum(0).double()) * layout.observed
        cross = layout.per_column(totals * self.scores)
        whole = torch.from_numpy(self.where_answered((weighted * scores).numpy())).double()
        variances = (whole - own * (2 * cross - own * table.answered)).maximum(1e-4 * whole + 1e-12)
        totals -= table.counts * self.scores * own[layout.column]
        totals -= table.marginal * layout.per_column(totals)[layout.column]
        return totals * (variances * table.answered.clamp(min=1e-9)).rsqrt()[layout.column]

    def _within_order(
        self, profiles: Tensor, free: Tensor, n_scores: np.ndarray, is_final: bool
    ) -> tuple[Tensor, Tensor]:
        """The best rising values that are worth having, and the columns for which those will do."""
        table, nearest = self.table, _nearest_monotone(self.table, free, self.rising)
        best, present, monotone = (
            table.layout.per_column(profiles * scores).square().sum(1)
            for scores in (free, self.rising, nearest)
        )
        statistics = ((best - present).relu() * table.answered[:, 0]).numpy()
        freedom = ((table.freedom.numpy() - 1) * n_scores).clip(min=1)
        is_real = torch.from_numpy(chdtrc(freedom, statistics) < _CHANCE)
        # Columns that are out of order alike hold each other there, so at first they leave easily.
        strictness = 1 if is_final else 1 / 3
        matters = (best - present > strictness * _BENT) | (present < strictness * _NO_TRACE * best)
        leaves = torch.where(self.in_order, is_real & matters, matters | (not is_final))
        is_poor = leaves & (present < _IN_ORDER * best)
        returns = is_poor & ~self.in_order & (monotone >= _RISING * best)
        blended = table.standardised(torch.lerp(nearest, self.rising, _KEPT))
        rising = torch.where(returns[table.layout.column, None], blended, self.rising)
        return rising, (returns | ~is_poor) & torch.from_numpy(self.order.has_order)


def normal_scores(table: LevelTable, places: Tensor) -> Tensor:
    """(n_levels, 1) the mean of a normal variable over each level's band, in order of `places`."""
    low, high = _bands(table, places)
    shares = table.marginal[:, 0].numpy()
    means = (normal_density(low) - normal_density(high)) / shares.clip(min=1e-12)
    return table.standardised(torch.from_numpy(np.where(shares > 1e-9, means, low))[:, None])


def _bands(table: LevelTable, places: Tensor) -> np.ndarray:
    """(2, n_levels) the ends of each level's share of a normal variable."""
    column, shares = table.layout.column.numpy(), table.marginal[:, 0].numpy()
    order = np.lexsort((places[:, 0].numpy(), column))
    tops = np.cumsum(shares[order])
    tops -= (tops - shares[order])[table.layout.starts.numpy()][column]
    tops[order] = tops.copy()
    least = 0.1 / table.weight  # an answer that these rows lack lies just past their last
    return np.where(
        shares > 1e-9, *(ndtri(np.clip([tops - shares, tops], e, 1 - e)) for e in (1e-12, least))
    )


def _hermite(table: LevelTable, scores: Tensor) -> np.ndarray:
    cuts, column = _bands(table, scores), table.layout.column.numpy()
    density, values = normal_density(cuts), scores[:, 0].numpy()
    terms = density, density * cuts / np.sqrt(2)
    return np.stack([np.bincount(column, values * (low - high)) for low, high in terms])


def _best_direction(table: LevelTable, profiles: Tensor, present: Tensor, n_steps: int) -> Tensor:
    """For each column, the values that correlate most with the scores of (n_levels, n) `profiles`.

    That is the leading singular vector of its block, on the side of its `present` values. With no
    power step, it is the direction of the one score that the column follows best.
    """
    layout = table.layout
    unit = (table.counts + _RARE).rsqrt()
    blocks = profiles * unit
    heaviest = layout.per_column(blocks.square()).argmax(1)
    direction = blocks.gather(1, heaviest[layout.column, None])
    levels = torch.arange(layout.n_levels)
    for _ in range(n_steps):
        pull = embedding_bag(
            levels, blocks, layout.starts, mode="sum", per_sample_weights=direction[:, 0]
        )
        pull /= pull.norm(dim=1, keepdim=True).clamp(min=1e-300)
        direction = layout.per_level(pull).mul_(blocks).sum(1, keepdim=True)
    length = layout.per_column(direction.square()).sqrt()[layout.column]
    scores = table.standardised(torch.where(length > 1e-100, direction * unit / length, present))
    return scores * torch.where(table.mean(scores * present) < 0, -1, 1)[layout.column]


def _nearest_monotone(table: LevelTable, scores: Tensor, normal: Tensor) -> Tensor:
    """The standardised values closest to `scores` that rise or fall as `normal` does."""
    layout = table.layout
    turned = scores * torch.where(table.mean(normal * scores) < 0, -1, 1)[layout.column]
    rising, column = turned[:, 0].numpy(), layout.column.numpy()
    # Every column's answers in order, and each column lifted above the last, make one problem.
    levels = np.lexsort((normal[:, 0].numpy(), column))
    lift, shares = column * (np.ptp(rising) + 1), table.marginal[:, 0].numpy()[levels]
    rising[levels] = isotonic_regression(rising[levels] + lift, weights=shares + 1e-12).x - lift
    return table.standardised(turned)


def _correspondence(
    table: LevelTable, scores: Tensor, columns: Tensor, free: Tensor, seed: int
) -> Tensor:
    """Values for the `free` columns, from the eigenvectors of their one-hot correlations.

    The other `columns` take part through their `scores`.
    """
    [batch], layout = table.rows, table.layout
    levels = (free[layout.column] & (table.counts[:, 0] > 0)).nonzero()[:, 0]
    whole = (columns & ~free).nonzero()[:, 0]
    # Rare answers, and columns with gaps, are scaled so that their noise is no more than others'.
    shares = (table.answered / table.weight).pow(0.25)[layout.column]
    unit = shares * (table.counts + _RARE).rsqrt()
    fixed = scores * shares * (table.answered[layout.column] + _RARE).rsqrt()

    def on_levels(vectors: Tensor) -> Tensor:
        spread = vectors.new_zeros(layout.n_levels, vectors.shape[1])
        return spread.index_copy_(0, levels, vectors[: len(levels)])

    def times(vectors: np.ndarray) -> np.ndarray:
        given = torch.from_numpy(vectors).double()
        slopes = given.new_zeros(layout.n_columns, given.shape[1])
        slopes[whole] = given[len(levels) :]
        terms = table.centred(on_levels(given) * unit + fixed * slopes[layout.column])
        changes, base = layout.stored(terms)
        sums = (batch.times(changes) + base.sum(0).to(batch.weight)) * batch.weight[:, None]
        totals = batch.transposed_times(sums).cpu().double()
        totals = layout.completed(totals, sums.sum(0).cpu().double()) - table.counts * terms
        totals *= layout.observed
        totals -= table.marginal * layout.per_column(totals)[layout.column]
        return torch.cat(
            [(totals * unit)[levels], layout.per_column(totals * fixed)[whole]]
        ).numpy()

    size = len(levels) + len(whole)
    kurtosis = table.weight / float(table.counts[levels].median())
    edge = noise_edge(size - int(free.sum()), table.weight, kurtosis)
    values, vectors = above_noise(times, size, edge, seed)
    # The edge is cautious, and the first vectors under it are still the best guess.
    strengths = (values - min(edge, max(values[:_GUESSES][-1], values[0] / 2))).clip(min=0)
    count = max(np.count_nonzero(strengths), 1)
    scales = strengths / np.sqrt(1 + values.clip(min=0))
    loadings = on_levels(torch.from_numpy(vectors[:, :count] * scales[:count]))
    return _best_direction(table, loadings * (table.counts + _RARE).sqrt(), scores, _POWER_STEPS)
