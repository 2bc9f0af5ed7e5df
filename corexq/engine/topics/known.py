"""What coded documents teach: a logistic regression for each of their topics.

A few hundred documents leave most words unseen. So a word also counts through the topics that the
whole corpus gives it unguided, and a document through its embedding.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from corexq.engine.topics.documents import SHORT_DOCUMENT, Documents
from corexq.engine.topics.family import Guidance, chances
from corexq.engine.topics.space import neighbours

# The spreads of the priors, in nats: for a word, for a word's weight in a topic, and for an axis.
_WORD_SPREAD, _TOPIC_SPREAD, _AXIS_SPREAD = 1.8, 0.1, 4.0
# F1 is highest where a code is given from a chance of half that F1, which is about 0.3.
_EVEN_ODDS = -0.85
# Together a topic's known documents weigh this share of a topic of average size.
_KNOWN_SHARE = 0.5
_SHARPNESS = 3.0  # the priors hold the odds of a handful of examples far too low
_HOPS = 2
_NEIGHBOURS = 9  # only the nearest, since known topics are often narrow


class Coder(NamedTuple):
    """Log-odds that are linear in a row's words and point. Guided topics are on the last axis."""

    weights: Tensor  # (n_words, n_guided)
    directions: Tensor  # (n_axes, n_guided)
    bias: Tensor  # (n_guided,)
    topics: Tensor  # (n_guided,) True for those that some coded document has

    @classmethod
    def of(cls, points: Documents, guidance: Guidance, word_topics: Tensor) -> "Coder":
        """From documents without a cut. `word_topics` is (n_words, n_unguided_topics)."""
        coded = points.take(points.beside["known"][:, 0] >= 0)
        codes, words = coded.beside["known"], sparse.diags_array(_scales(coded)) @ coded.matrix
        if not codes.any():
            raise ValueError("known gives topics only to documents that have no words.")
        used = np.flatnonzero(words.sum(0))
        # Anchors are one more topic, of whose words we know beforehand.
        through = torch.cat([_TOPIC_SPREAD * word_topics.clamp(min=0), guidance.finds], 1).numpy()
        dense = np.hstack([words @ through, _AXIS_SPREAD * coded.vectors.cpu().numpy()])
        features = sparse.hstack([_WORD_SPREAD * words[:, used], dense], format="csr")
        found = np.zeros((features.shape[1] + 1, codes.shape[1]))
        for topic, has in enumerate(codes.T):
            if has.all() or not has.any():  # nothing to tell apart
                found[-1, topic] = 1 if has.any() else -np.inf
                continue
            fit = LogisticRegression(max_iter=1_000).fit(features, has, coded.weights)
            found[:, topic] = np.append(fit.coef_, fit.intercept_ - _EVEN_ODDS)
        own, shared, axes, bias = np.split(found, [len(used), len(used) + through.shape[1], -1])
        weights = through @ shared
        weights[used] += _WORD_SPREAD * own
        is_barred = guidance.barred[:, :-1].numpy()
        parts = np.where(is_barred, weights.clip(max=0), weights), _AXIS_SPREAD * axes, bias[0]
        of_words, directions, odds = (torch.tensor(part, dtype=torch.float32) for part in parts)
        return cls(of_words, directions, odds.clamp(min=-30), odds.isfinite())

    def terms(self, points: Documents) -> tuple[Tensor, Tensor]:
        """What each entry of the matrix adds to the odds, and what each row's point adds."""
        scales = torch.tensor(_scales(points).repeat(np.diff(points.matrix.indptr))).float()
        return self.weights[points.matrix.indices] * scales[:, None], self._of_points(points)

    def odds(self, points: Documents) -> Tensor:
        """(n_rows, n_guided)"""
        words = points.times(self.weights)
        words *= torch.tensor(_scales(points)).to(words)[:, None]
        return words + self._of_points(points) + self.bias.to(words)

    def _of_points(self, points: Documents) -> Tensor:
        return points.vectors @ self.directions.to(points.vectors)


def have_one_each(known: np.ndarray) -> bool:
    """Whether known documents are examples of one topic each, as the mixture's own are.

    Otherwise they are coded in full, with codes that may overlap. Only the coder can give those.
    """
    return bool((known[known[:, 0] >= 0].sum(1) == 1).all())


def with_codes(units: Documents, documents: Documents, coder: Coder) -> Documents:
    """The units, of which the coder has coded those that people did not."""
    guessed = (coder.odds(documents) > 0).cpu().numpy()[units.beside["document"]]
    known = units.beside["known"]
    return units.with_beside(known=np.where(known < 0, guessed, known).astype(np.int8))


def with_hints(units: Documents, coder: Coder, n_topics: int) -> Documents:
    """Add "hints": (n_units, n_guided) chances from the examples alone, which then weigh more.

    Regression learns what tells their topics apart, which a centroid does not. With embeddings,
    each unit takes the mean of its neighbours' chances.
    """
    known, hints = units.beside["known"], chances(_SHARPNESS * coder.odds(units))
    is_known = known[:, 0] >= 0
    if units.vectors.shape[1]:
        nearest = neighbours(normalize(units.vectors), n_topics)[:, :_NEIGHBOURS].contiguous()
        for _ in range(_HOPS):
            hints[torch.from_numpy(is_known)] = torch.as_tensor(known[is_known]).to(hints)
            hints = embedding_bag(nearest, hints, mode="mean")
    # Unweighted, a handful of examples would be outvoted by the guesses around them.
    weights, topics = units.weights.copy(), known[is_known].argmax(1)
    wanted = _KNOWN_SHARE * weights.sum() / n_topics
    weights[is_known] *= np.maximum(wanted / np.bincount(topics, weights[is_known])[topics], 1)
    hints = (hints.cpu() + 1e-4) * coder.topics
    return units.take(slice(None), weights).with_beside(hints=hints.numpy())


def steered(batch: Documents, scores: Tensor, posterior: Tensor) -> Tensor:
    """The posterior, kept to a document's known topics, and heeding hints among those topics."""
    if "hints" in batch.beside:
        hints = torch.as_tensor(batch.beside["hints"], device=posterior.device)
        hinted = hints.any(0).nonzero()[:, 0]
        # The two see the same evidence, so the mixture's counts half.
        among = chances(hints[:, hinted].log() + scores[:, hinted] / 2)
        posterior[:, hinted] = among * posterior[:, hinted].sum(1, keepdim=True)
    if "known" in batch.beside:
        known = torch.as_tensor(batch.beside["known"], device=posterior.device)
        has, n_guided = (known > 0).any(1), known.shape[1]
        posterior[:, :n_guided] *= known != 0
        posterior[has] = 0
        own = scores[has, :n_guided].masked_fill(known[has] == 0, -torch.inf)
        posterior[has, :n_guided] = chances(own)
    return posterior


def _scales(rows: Documents) -> np.ndarray:
    """(n_rows,) what a word counts for, so that a long document is no surer than a short one."""
    return (1 + np.diff(rows.matrix.indptr) / SHORT_DOCUMENT) ** -0.5
