"""Many surrogate tests at once, each run only as far as its decision needs.

With 200 surrogates no p-value is under 0.005, while a lone edge among 380 pairs needs 0.00013 to
survive false-discovery control. So a pair stops once a few surrogates have matched it (Besag and
Clifford's sequential test), and the pairs that none has matched go on.

References
----------
Besag and Clifford (1991). Sequential Monte Carlo p-values. Biometrika 78(2), 301-304.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy.stats import false_discovery_control

from corexq.common.permutation import permutation_p_value, reaches
from corexq.influence.series.surrogates import Surrogates
from corexq.influence.series.transfer import Link

_ENOUGH_REACHED = 5  # gives p to within about half, and stops a typical null pair in 10 draws


@dataclass
class SequentialTest:
    """One link's test in progress."""

    link: Link
    surrogates: Surrogates
    n_drawn: int = 0
    n_reached: int = 0
    total: float = 0.0

    @property
    def excess(self) -> float:
        """How far the link's value lies above the mean of its surrogates."""
        return self.link.value - self.total / self.n_drawn

    @property
    def stopped(self) -> bool:
        """Whether enough surrogates have matched the link."""
        return self.n_reached >= _ENOUGH_REACHED

    @property
    def p_value(self) -> float:
        """Valid whether the test stopped or ran out of surrogates."""
        if self.stopped:
            return self.n_reached / self.n_drawn
        return float(permutation_p_value(self.n_reached, self.n_drawn))


def run_tests(tests: Sequence[SequentialTest], n_surrogates: int) -> None:
    """Continue each test to `n_surrogates`. Neighbours with one source share its surrogates."""
    for surrogates, group in groupby(tests, lambda test: test.surrogates):
        running = list(group)
        while running := [t for t in running if not t.stopped and t.n_drawn < n_surrogates]:
            values = surrogates.draw()
            for test in running:
                value = test.link.value_with(values)
                test.n_drawn += 1
                test.total += value
                test.n_reached += bool(reaches(value, test.link.value))


def run_until_decided(tests: Sequence[SequentialTest], n_surrogates: int, fdr: float) -> None:
    """Run the tests until no pair fails at this `fdr` merely for want of surrogates."""
    while True:
        run_tests(tests, n_surrogates)
        at_best = [t.p_value if t.stopped else t.n_reached / (1 + t.n_drawn) for t in tests]
        n_hopeful = int(np.sum(false_discovery_control(at_best) <= fdr))
        if not n_hopeful:
            return
        needed = surrogates_for(fdr * n_hopeful / len(tests))
        if needed <= n_surrogates:
            return
        n_surrogates = min(needed, 2 * n_surrogates)


def surrogates_for(level: float) -> int:
    """Enough surrogates for a link to pass at `level` even if one of them matches it."""
    return math.ceil(2 / level)
