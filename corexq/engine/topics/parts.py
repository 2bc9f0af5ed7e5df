"""What both solvers give. A topic is made of parts, and has just one until it is edited."""

from typing import ClassVar, NamedTuple, Protocol, Self

from torch import Tensor

from corexq.engine.topics.documents import Documents
from corexq.engine.topics.family import Guidance, TopicStats


class Terms(NamedTuple):
    """What makes up one document's scores. Parts are on the last axis."""

    words: Tensor  # (n_words_of_the_document, n_parts)
    embedding: Tensor | None  # (n_parts,)
    strangeness: Tensor  # (n_parts,) or (1,), taken off the scores
    bias: Tensor  # (n_parts,)


class Parts(Protocol):
    """Fitted topics, the guided ones first."""

    is_mixture: ClassVar[bool]  # whether a document mainly has one part

    @property
    def guidance(self) -> Guidance: ...

    @property
    def sums(self) -> TopicStats | None:
        """The words of each part's documents. Files of format 1 lack them."""

    @property
    def parents(self) -> Tensor:
        """(n_words,) the part that says most about each word, or -1."""

    @property
    def members(self) -> Tensor:
        """(n_words, n_parts) True for a part's own words, and those that it shares with others."""

    @property
    def mis(self) -> Tensor:
        """(n_words, n_parts)"""

    @property
    def n_dimensions(self) -> int:
        """The length of the vectors that documents must come with, or 0."""

    @property
    def rests_on_words(self) -> bool:
        """False if vectors or known documents may show topics where words do not."""

    @property
    def points(self) -> Tensor:
        """(n_parts, n_coordinates) what each is about."""

    def scores(self, batch: Documents) -> Tensor:
        """(n_documents, n_parts) above 0 where a document has the part."""

    def passage_scores(self, batch: Documents) -> Tensor:
        """(n_passages, n_parts). A document has the parts that its passages have."""

    def terms(self, document: Documents) -> Terms: ...

    def pointwise_tc(self, batch: Documents) -> Tensor:
        """(n_documents, n_parts)"""

    def take(self, order: Tensor) -> Self:
        """The parts at the positions in `order`, which must leave guided ones in place."""

    def divided(self, part: int, members: Documents, sides: Tensor) -> Self:
        """With `part` shared between itself and a new last one.

        `sides` (n_members, 2) says how far each of its documents belongs to either.
        """
