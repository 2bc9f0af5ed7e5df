"""What describes a finished layer of either family."""

from typing import NamedTuple

from torch import Tensor


class Measures(NamedTuple):
    mis: Tensor  # (n_factors, n_columns)
    correlations: Tensor  # (n_columns,) with the parent's score
    directed: Tensor  # (n_columns,) whether that correlation's sign means anything
    second: Tensor  # (n_columns,) a close second-best factor, or -1
    reliabilities: Tensor  # (n_factors,) Cronbach's alpha of the standardised columns


def cronbach_alpha(products: Tensor, pairs: Tensor, sizes: Tensor) -> Tensor:
    """From the sum of a group's products of two standardised cells, and the number of them."""
    mean = (products / pairs.clamp(min=1e-9)).clamp(0, 1)
    return sizes * mean / (1 + (sizes - 1) * mean)
