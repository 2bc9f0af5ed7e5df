"""Spreading what a few known documents say, so that EM keeps to their meaning."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, one_hot

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import chances

# Together a topic's known documents weigh this share of a topic of average size.
_KNOWN_SHARE = 0.5
_MOST_KNOWN = 2_000  # the solve is cubic, and with this many the centroids need no help
_KERNEL_WIDTH = 1.5  # per unit of cosine: nearly linear, and a little in favour of the nearest
_RIDGE = 0.1
_SHARPNESS = 30.0  # a lead of a tenth in the regression is then decisive
_HOPS = 2
_NEIGHBOURS = 9  # only the nearest, since known topics are often narrow


def with_known_weighted(documents: Documents, n_topics: int) -> Documents:
    """Unweighted, a handful of known documents would be outvoted by the guesses around them."""
    known = documents.beside["known"]
    weights, is_known = documents.weights.copy(), known >= 0
    totals = np.bincount(known[is_known], weights[is_known])
    wanted = _KNOWN_SHARE * weights.sum() / n_topics
    weights[is_known] *= np.maximum(wanted / totals[known[is_known]], 1)
    return documents.take(slice(None), weights)


def with_hints(documents: Documents, nearest: Tensor, n_guided: int) -> Documents:
    """Add "hints": (n_documents, n_guided) chances from the known documents alone.

    Kernel ridge regression learns what tells their topics apart, which a centroid does not. Each
    document then takes the mean of its `nearest` neighbours' chances.
    """
    points, known = documents.vectors, torch.as_tensor(documents.beside["known"]).long()
    known = known.to(points.device)
    examples = (known >= 0).nonzero()[:_MOST_KNOWN, 0]

    def kernel(block: Tensor) -> Tensor:
        return (_KERNEL_WIDTH * (block @ points[examples].T - 1)).exp()

    targets = one_hot(known[examples], n_guided).float()
    gram = kernel(points[examples]) + _RIDGE * torch.eye(len(examples), device=points.device)
    weights = torch.linalg.solve(gram, targets)
    hints = chances(_SHARPNESS * torch.cat([kernel(b) @ weights for b in points.split(4_096)]))
    nearest = nearest[:, :_NEIGHBOURS].contiguous()
    for _ in range(_HOPS):
        hints[examples] = targets
        hints = embedding_bag(nearest, hints, mode="mean")
    hints = (hints + 1e-4) * targets.any(0)
    return documents.with_beside(hints=hints.cpu().numpy())


def steered(batch: Documents, scores: Tensor, posterior: Tensor) -> Tensor:
    """The posterior, certain where a topic is known, and heeding hints among the known topics."""
    if "hints" in batch.beside:
        hints = torch.as_tensor(batch.beside["hints"], device=posterior.device)
        hinted = hints.any(0).nonzero()[:, 0]
        # The two see the same embedding, so the mixture's evidence counts half.
        among = chances(hints[:, hinted].log() + scores[:, hinted] / 2)
        posterior[:, hinted] = among * posterior[:, hinted].sum(1, keepdim=True)
    if "known" in batch.beside:
        known = torch.as_tensor(batch.beside["known"], device=posterior.device).long()
        posterior[known >= 0] = one_hot(known[known >= 0], posterior.shape[1]).to(posterior)
    return posterior
