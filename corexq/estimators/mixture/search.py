"""Choose a mixture's size, its covariances and the scale of the columns on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial.distance import cdist

from corexq.estimators.mixture.density import Density, fit_density

# A component too many costs little, so the sizes need not be close.
SIZES = (1, 2, 3, 5, 8, 12, 18, 27, 40)
_PATIENCE = 2  # sizes without a gain, as one fit can be unlucky
_MOST_JOINED = 1000  # rows in Ward's tree, whose time grows as the square
_ROWS_PER_COLUMN = 1.5  # for a covariance; near 1 its error on new rows has no bound


@dataclass(frozen=True)
class Shape:
    """How many components there are, and whether they share one covariance."""

    size: int
    tied: bool

    def rows_per_covariance(self, n_rows: int) -> float:
        """The degrees of freedom that each covariance is estimated from."""
        return n_rows - self.size if self.tied else n_rows / self.size - 1

    def suits(self, n_rows: int, width: int) -> bool:
        """Whether this many rows can fit it, with a few for each mean."""
        enough = self.rows_per_covariance(n_rows) >= _ROWS_PER_COLUMN * width + 3
        return enough and n_rows >= 4 * self.size


class Fitter:
    """Fits mixtures to one set of rows, each from a cut of the same Ward's tree."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self._tree: np.ndarray | None = None

    def fit(self, shape: Shape) -> Density:
        """The mixture of this shape."""
        if shape.size == 1:
            return fit_density(self.points, np.zeros(len(self.points)), True)
        # Far rows are drawn in, or each would start a component of its own.
        drawn_in = np.clip(self.points, *np.quantile(self.points, [0.01, 0.99], axis=0))
        joined = drawn_in[:_MOST_JOINED]
        if self._tree is None:
            self._tree = ward(joined)
        labels = fcluster(self._tree, shape.size, "maxclust")
        centres = [joined[labels == label].mean(axis=0) for label in np.unique(labels)]
        return fit_density(self.points, cdist(drawn_in, centres).argmin(axis=1), shape.tied)


@dataclass(frozen=True)
class Choice:
    """A fitted shape, with the log density of each held-out row."""

    shape: Shape
    density: Density
    held_out: np.ndarray

    def beats(self, other: "Choice") -> bool:
        """By more than a standard error, so that the simpler model wins a tie."""
        gains = self.held_out - other.held_out
        return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))


def best_shape(
    training: np.ndarray, held_out: np.ndarray, sizes: Sequence[int], ties: Sequence[bool]
) -> Choice:
    """Grow each kind of mixture while the held-out rows gain. The first shape must suit."""
    fitter = Fitter(training)

    def tried(shape: Shape) -> Choice:
        density = fitter.fit(shape)
        return Choice(shape, density, density.log_density(held_out))

    first = best = tried(Shape(sizes[0], ties[0]))
    for tied in ties:
        leader, stale = first, 0
        for shape in (Shape(size, tied) for size in sizes):
            if stale == _PATIENCE or not shape.suits(*training.shape):
                break
            if shape != first.shape and shape.size > 1:
                choice = tried(shape)
                leader, stale = (choice, 0) if choice.beats(leader) else (leader, stale + 1)
        if leader.beats(best):
            best = leader
    return best
