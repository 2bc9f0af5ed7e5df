"""Topics as users see them: each is one part of a fit, or several, or none."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import Guidance, chances
from corexq.engine.topics.mixture_fit import search_mixture
from corexq.engine.topics.parts import Parts
from corexq.engine.topics.ward import ward


@dataclass(frozen=True)
class TopicLayer:
    """Merging and dropping only change the owners of parts, so no other topic's score moves."""

    parts: Parts
    owners: Tensor  # (n_parts,) each part's topic, or -1 if it has been dropped
    n_topics: int

    @classmethod
    def of(cls, parts: Parts, n_topics: int) -> "TopicLayer":
        """Parts beyond `n_topics` join the free topics that they resemble, or else no topic."""
        owners, n_guided = torch.arange(parts.mis.shape[1]), parts.guidance.n_anchored
        if len(owners) > n_topics > n_guided:
            free = slice(n_guided, None)
            groups = ward(parts.points[free], _sizes(parts)[free], n_topics - n_guided)
            owners[free] = n_guided + groups
        return cls(parts, owners.where(owners < n_topics, -1), n_topics)

    @property
    def parents(self) -> Tensor:
        """(n_words,) each word's topic, or -1."""
        return pad(self.owners, (0, 1), value=-1)[self.parts.parents]

    @property
    def members(self) -> Tensor:
        """(n_words, n_topics) True for the words that describe a topic."""
        return self.totals(self.parts.members.float()) > 0

    @property
    def mis(self) -> Tensor:
        """(n_words, n_topics) a word's most information about any part of the topic."""
        return self._most(self.parts.mis, torch.zeros(len(self.parts.mis), 1))

    @property
    def anchors(self) -> Tensor:
        """(n_anchors, 2) a word and its topic."""
        pairs = self.parts.guidance.strengths.nonzero()
        pairs[:, 1] = self.owners[pairs[:, 1]]
        return pairs[pairs[:, 1] >= 0].unique(dim=0) if len(pairs) else pairs

    def subjects(self) -> tuple[Tensor, Tensor]:
        """A unit row for what each topic is about, and its share of the documents."""
        sizes = _sizes(self.parts).float()
        points = normalize(self.totals(self.parts.points.T * sizes).T)
        return points, self.totals(sizes[None])[0] / sizes.sum()

    def scores(self, batch: Documents) -> Tensor:
        """(n_documents, n_topics). One with no part scores below 0 and below all others."""
        return self._by_topic(self.parts.scores(batch))

    def passage_scores(self, batch: Documents) -> Tensor:
        """(n_passages, n_topics)"""
        return self._by_topic(self.parts.passage_scores(batch))

    def pointwise_tc(self, batch: Documents) -> Tensor:
        return self.totals(self.parts.pointwise_tc(batch))

    def totals(self, values: Tensor) -> Tensor:
        """(n_rows, n_parts) values, added up by topic."""
        totals = values.new_zeros(len(values), self.n_topics + 1)
        return totals.index_add_(1, self.owners.to(values.device) + 1, values)[:, 1:]

    def renumbered(self, places: Tensor) -> "TopicLayer":
        """`places` gives each topic its new position, or -1."""
        owners = pad(places, (0, 1), value=-1)[self.owners]
        return replace(self, owners=owners, n_topics=int(pad(places, (0, 1), value=-1).max()) + 1)

    def split(self, topic: int, members: Documents, phrases: Tensor) -> "TopicLayer | None":
        """With a new last topic for some of its documents, or None if they are all alike."""
        own = (self.owners == topic).nonzero()[:, 0]
        if len(own) > 1:  # undo a merge
            groups = ward(self.parts.points[own], torch.ones(len(own)), 2)
            owners = self.owners.clone()
            owners[own[groups != groups[0]]] = self.n_topics
            return TopicLayer(self.parts, owners, self.n_topics + 1)
        free = Guidance.none(len(phrases))
        halves = search_mixture(members.filled, free, phrases, 2, lambda: None)[0]
        sides = chances(halves.scores(members))
        if sides.shape[1] < 2 or not one_hot(sides.argmax(1), 2).any(0).all():
            return None
        # The topic stays with its anchors, and otherwise with most of its documents.
        part, claims = int(own), members.weight
        if (anchors := self.parts.guidance.strengths[:, part : part + 1]).any():
            claims = claims * (1 + 1e3 * members.times(anchors).sum(1)) @ sides
        else:
            scores = self.parts.divided(part, members, sides).scores(members)[:, [part, -1]]
            claims = claims @ (scores > 0).float()
        parts = self.parts.divided(part, members, sides[:, (-claims).argsort(stable=True)])
        return TopicLayer(parts, pad(self.owners, (0, 1), value=self.n_topics), self.n_topics + 1)

    def _by_topic(self, scores: Tensor) -> Tensor:
        if torch.equal(self.owners, torch.arange(self.n_topics)):
            return scores
        return self._most(scores, pad(scores, (0, 1)).amin(1, keepdim=True) - 1)

    def _most(self, values: Tensor, floor: Tensor) -> Tensor:
        most = floor.repeat(1, self.n_topics + 1)
        places = (self.owners.to(values.device) + 1).expand_as(values)
        return most.scatter_reduce_(1, places, values, "amax")[:, 1:]


def _sizes(parts: Parts) -> Tensor:
    assert parts.sums is not None  # only files of format 1 lack them, and those are no mixtures
    return parts.sums.documents
