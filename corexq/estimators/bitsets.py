"""How many points lie in a box around each point, in any number of columns.

In one column, a box holds a run of ranks. Take a block of points, and for each rank the set of
those below it, a bit per point. Two such sets give the points of a run, and the runs' intersection
those of the box, 64 points to an operation. The blocks follow one column's order, so that most
boxes miss most blocks.
"""

from collections.abc import Sequence
from functools import reduce
from operator import iand
from typing import NamedTuple

import numpy as np

from corexq.estimators.axes import Line
from corexq.stream.threads import in_parallel

_POINTS = 1024  # in a block; the sets of a column take its square, in bits
_BOXES = 2048  # at a time, whose sets stay in the processor's cache
_ONES = np.ones(_POINTS // 64, dtype=np.float32)  # a product adds short rows faster than `sum`


def count_in_boxes(lines: Sequence[Line]) -> np.ndarray:
    """How many points lie in each point's box: (n,)."""
    sweep = min(lines, key=lambda line: np.sum(line.runs[1] - line.runs[0]))
    ranks = [line.places.take(sweep.order) for line in lines]
    runs = [line.runs.take(own, axis=1) for line, own in zip(lines, ranks, strict=True)]
    counts = np.zeros(len(sweep.order), dtype=np.int64)

    def count(first: int) -> tuple[np.ndarray, np.ndarray]:
        boxes = np.flatnonzero((sweep.runs[0] < first + _POINTS) & (sweep.runs[1] > first))
        blocks = [_Block.of(own[first : first + _POINTS], len(counts)) for own in ranks]
        found = []
        for part in np.array_split(boxes, len(boxes) // _BOXES + 1):
            sets = (b.within(run.take(part, axis=1)) for b, run in zip(blocks, runs, strict=True))
            inside = reduce(iand, sets)
            found.append(np.bitwise_count(inside) @ _ONES)
        return boxes, np.concatenate(found).astype(np.int64)

    for boxes, found in in_parallel(count, range(0, len(counts), _POINTS)):
        counts[boxes] += found
    return counts.take(sweep.places)


class _Block(NamedTuple):
    """In one column: the sets of the 0, 1, 2... lowest points, and how many lie below each rank."""

    sets: np.ndarray
    n_below: np.ndarray

    @classmethod
    def of(cls, ranks: np.ndarray, n_rows: int) -> "_Block":
        order = ranks.argsort()
        sets = np.zeros((len(order) + 1, len(_ONES)), dtype=np.uint64)
        sets[np.arange(1, len(sets)), order >> 6] = 1 << (order & 63).astype(np.uint64)
        edges = np.concatenate([[-1], ranks.take(order), [n_rows]])
        n_below = np.arange(len(sets), dtype=np.int16).repeat(edges[1:] - edges[:-1])
        return cls(sets.cumsum(axis=0, out=sets), n_below)

    def within(self, runs: np.ndarray) -> np.ndarray:
        """The set of the points in each run of ranks."""
        low, high = self.sets.take(self.n_below.take(runs), axis=0)
        return np.bitwise_xor(low, high, out=low)
