"""Embeddings as the topics see them: centred on the corpus, on its principal axes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import chances

_MAX_AXES = 256  # later ones hold little of any embedder's variance, and each costs time
_SEARCH_AXES = 128  # enough to find near neighbours
_NEIGHBOURS = 15  # UMAP's default
# Neighbours are looked for among this many documents, which keeps the cost linear.
_REFERENCES = 8_192
_BLOCK = 256  # documents whose similarities stay in the cache
_TESTED = 1_000  # documents that show whether vectors are noise
_LANDMARK_PASSES = 3
_DOCUMENTS_PER_LANDMARK = 4  # with fewer, a landmark is one document and not a subject
# Nats per unit of cosine. Sentence embedders are trained at about 20, and centring lowers cosines.
SHARPNESS = 25.0
_CLUSTER_SHARPNESS = 30.0  # smoothed points lie closer together
STRANGE_SHARE = 0.05  # of the corpus's own documents, which are farthest from any landmark
_STRANGE_SLOPE = 5 * SHARPNESS  # steep enough to outweigh a chance likeness to some topic


class Space(NamedTuple):
    """Where a corpus lies among all embeddings. With no axes, vectors count for nothing."""

    mean: Tensor  # (n_dimensions,)
    axes: Tensor  # (n_dimensions, n_axes)
    variances: Tensor  # (n_axes,) of the points
    landmarks: Tensor  # (n_landmarks, n_dimensions) unit centres of small clusters, not centred
    reach: Tensor  # () the cosine with a landmark that nearly every document of the corpus has

    @classmethod
    def of(cls, documents: Documents) -> "Space":
        """Without landmarks, so that nothing is strange yet."""
        vectors = documents.vectors.cpu()
        weights = documents.weight.cpu() * (vectors != 0).any(1)
        weights = weights / weights.sum().clamp(min=1e-9)
        mean = weights @ vectors
        centred = normalize(vectors - mean)
        variances, axes = torch.linalg.eigh((centred.T * weights @ centred).double())
        n_axes = 0 if _is_noise(centred[weights > 0]) else _MAX_AXES
        variances, axes = variances.flip(0)[:n_axes].clamp(min=0), axes.flip(1)[:, :n_axes]
        return cls(mean, axes.float(), variances.float(), vectors[:0].clone(), torch.tensor(0.0))

    def projected(self, batch: Documents) -> Documents:
        """The documents with points in this space for their vectors."""
        if not len(self.mean):
            return batch
        own = batch.passage_vectors
        return batch.with_vectors(
            self._points(batch.vectors), own if own is None else self._points(own)
        )

    def _points(self, vectors: Tensor) -> Tensor:
        centred = normalize(vectors - self.mean.to(vectors)) * (vectors != 0).any(1, keepdim=True)
        return centred @ self.axes.to(vectors)

    def with_landmarks(self, documents: Documents, members: Tensor) -> "Space":
        """`members` is each document's small cluster."""
        vectors, weights = documents.vectors.cpu(), documents.weight.cpu()
        totals = torch.zeros(int(members.max()) + 1, vectors.shape[1])
        totals.index_add_(0, members, vectors * weights[:, None])
        landmarks = normalize(totals)
        nearness = vectors @ landmarks.T
        # A new document is no part of its landmark, so leave each one out of its own.
        others = normalize(totals[members] - vectors * weights.clamp(max=1)[:, None], eps=1e-3)
        nearness[torch.arange(len(members)), members] = (vectors * others).sum(1)
        # The model is saved, and a landmark of one document would give that document away.
        is_shared = members.bincount() > 1
        best = nearness.masked_fill_(~is_shared, -1).amax(1).numpy()
        reach = np.quantile(best, STRANGE_SHARE, weights=weights.numpy(), method="inverted_cdf")
        return self._replace(landmarks=landmarks[is_shared], reach=torch.tensor(reach))

    def extended(self, documents: Documents) -> "Space":
        """With landmarks among these documents too."""
        if not len(self.landmarks) or len(documents) < 2:
            return self
        points = normalize(self.projected(documents).vectors)
        centres = small_clusters(points, documents.weight, n_landmarks(len(points), 1))
        new = self.with_landmarks(documents, (points @ centres.T).argmax(1).cpu()).landmarks
        return self._replace(landmarks=torch.cat([self.landmarks, new]))

    def strangeness(self, batch: Documents) -> Tensor:
        """(n_documents,) the log-odds that a vector is not of this corpus."""
        nearness = (batch.vectors @ self.landmarks.to(batch.vectors).T).amax(1)
        return _STRANGE_SLOPE * (float(self.reach) - nearness) * (batch.vectors != 0).any(1)


def neighbours(points: Tensor, n_topics: int) -> Tensor:
    """(n_points, n_neighbours) the nearest of the first points, nearest first.

    Points must come in the order of their hashes, so that the first are a fair sample.
    """
    searched = normalize(points[:, :_SEARCH_AXES])
    references = searched[:_REFERENCES]
    # A neighbourhood must be well inside one topic.
    count = 1 + min(_NEIGHBOURS, len(references) // (4 * n_topics))
    return torch.cat([(block @ references.T).topk(count)[1] for block in searched.split(_BLOCK)])


def smoothed(points: Tensor, nearest: Tensor) -> Tensor:
    """Each point averaged with its neighbours, twice: its subject without its wording."""
    for _ in range(2):
        points = embedding_bag(nearest, points, mode="mean")
    return normalize(points)


def small_clusters(points: Tensor, weights: Tensor, count: int) -> Tensor:
    """(n_landmarks, n_axes) unit centres from soft k-means, which starts at the first points.

    Those come in the order of their hashes, so a few documents more or less change few starts.
    """
    centres = points[:count]
    for _ in range(_LANDMARK_PASSES):
        blocks = zip(points.split(_BLOCK), weights.split(_BLOCK), strict=True)
        totals = [memberships(p, centres).T @ (p * w[:, None]) for p, w in blocks]
        centres = normalize(sum(totals[1:], totals[0]))
    return centres


def memberships(points: Tensor, centres: Tensor) -> Tensor:
    """(n_points, n_centres) how far each smoothed point belongs to each small cluster."""
    return chances(_CLUSTER_SHARPNESS * points @ centres.T.to(points))


def n_landmarks(n_documents: int, n_topics: int) -> int:
    """Enough that each topic has several, and that broad topics are made of narrow subjects."""
    wanted = min(max(256, 4 * n_topics), n_documents // _DOCUMENTS_PER_LANDMARK)
    return min(max(wanted, n_topics), n_documents)


def _is_noise(vectors: Tensor) -> bool:
    """Whether vectors have no nearer neighbours than they do with each dimension shuffled."""
    vectors = vectors[:_TESTED]
    if len(vectors) < 2 or not vectors.std(0).sum() > 1e-3:
        return True
    shuffled = np.random.default_rng(0).permuted(vectors.numpy(), axis=0)
    real, null = (
        (each @ each.T).fill_diagonal_(-1).amax(1)
        for each in (vectors, normalize(torch.from_numpy(shuffled)))
    )
    error = ((real.var() + null.var()) / len(vectors)).sqrt()
    # Few documents cannot show either, and then the user's word that vectors matter stands.
    return len(vectors) >= 100 and bool(real.mean() - null.mean() < 4 * error)
