"""Ward's clustering (1963) of points that have weights, which scipy's cannot have."""

import numpy as np
import torch
from torch import Tensor

_VOTES = 10  # with more, the consensus hardly changes


def ward(points: Tensor, weights: Tensor, count: int) -> Tensor:
    """(n_points,) each point's group, numbered from 0, among `count` groups at most."""
    return _cut(points @ points.T, weights, count)


def consensus(varied: Tensor, fixed: Tensor, weights: Tensor, count: int) -> Tensor:
    """`ward` on both kinds of coordinate, agreed among random weightings of the `varied` ones.

    One near tie can change a whole tree. It changes only a few of the votes.
    """
    rng, together = np.random.default_rng(0), torch.zeros(len(weights), len(weights))
    shared = fixed @ fixed.T
    for scales in torch.from_numpy(rng.exponential(size=(_VOTES, varied.shape[1]))).float():
        groups = _cut(shared + varied * scales @ varied.T, weights, count)
        together += groups[:, None] == groups
    return ward(torch.nn.functional.normalize(together * weights.sqrt().float()), weights, count)


def _cut(products: Tensor, weights: Tensor, count: int) -> Tensor:
    groups = np.arange(len(weights))
    for _, a, b in merges(products, weights)[: max(len(weights) - count, 0)]:
        groups[groups == groups[b]] = groups[a]
    return torch.from_numpy(np.unique(groups, return_inverse=True)[1])


def merges(products: Tensor, weights: Tensor) -> list[tuple[float, int, int]]:
    """From the points' inner products: each merge's cost and a point of each side, cheapest first.

    Chains of nearest neighbours (Murtagh, 1983) find them all in quadratic time.
    """
    inner, sizes = products.double().numpy(), weights.double().numpy() + 1e-9
    squares = inner.diagonal()
    costs = (squares[:, None] + squares - (inner + inner.T)) / (1 / sizes[:, None] + 1 / sizes)
    np.fill_diagonal(costs, np.inf)
    found: list[tuple[float, int, int]] = []
    chain = [0]
    while len(found) < len(sizes) - 1:
        a, b = chain[-1], int(costs[chain[-1]].argmin())
        if len(chain) < 2 or costs[a, b] < costs[a, chain[-2]]:
            chain.append(b)
            continue
        b, cost = chain[-2], costs[a, chain[-2]]
        joined = (sizes[a] + sizes) * costs[a] + (sizes[b] + sizes) * costs[b] - sizes * cost
        costs[a] = costs[:, a] = joined / (sizes[a] + sizes[b] + sizes)
        costs[b] = costs[:, b] = np.inf
        sizes[a] += sizes[b]
        found.append((float(cost), a, b))
        chain = chain[:-2] or [a]
    return sorted(found)
