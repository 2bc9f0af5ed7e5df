"""What the mixture learns from: whole sections where passages share a subject, else the passages.

Words of neighbouring passages teach which go together, but two subjects in one unit would fuse.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from corexq.engine.topics.documents import SHORT_DOCUMENT, Documents
from corexq.stream.sampling import merged

_MOST_CUT = 0.7  # of a list, whose items of one word would show nothing of what goes together
_ITEM = 3  # words on average, in the passages of a list such as "jobs, health care and the war"
# The start takes lists apart, so that each item finds a topic. After that, what people name
# together is mostly evidence of what their rarer words mean.
_LISTS_AFTER_START = 0.15
_FEW_LISTS = 0.1  # of the words. Then their items would only be many more rows to search.
_NEGLIGIBLE = 0.2  # a share that is not worth the time that its passages would take


class Grain(NamedTuple):
    """How a corpus's documents divide into units."""

    apart: float = 1.0  # how far a section's passages are about unrelated things, from 0 to 1
    sections: float = 1.0  # of a usual document, and the most that any counts for

    @classmethod
    def of(cls, documents: Documents) -> "Grain":
        """Passages on one subject repeat each other's words, and unrelated ones only by chance."""
        sections, passages = documents.sections, documents.passages
        if len(sections) == len(documents):
            return cls(0.0)
        weights = passages.weights * (np.bincount(sections)[sections] > 1)
        members = sparse.csr_array((np.ones(len(sections)), (sections, np.arange(len(sections)))))
        counts, lengths = members @ passages.matrix, np.diff(passages.matrix.indptr)
        counts.data *= counts.data - 1
        repeats = counts.T @ (members @ weights / members.sum(1))
        pairs = weights @ (lengths * ((members @ lengths)[sections] - lengths))
        shares = passages.matrix.T @ weights + 1e-9
        shares /= shares.sum()
        # A rare word's return says more. Three made-up repeats stand for the usual, related case.
        chance = pairs * (shares**1.5).sum()
        made_up = 3 * shares.max() ** -0.5
        apart = min(chance / (repeats @ shares**-0.5 + made_up), 1) ** 2
        voters = documents.weights * documents.is_filled.cpu().numpy()
        usual = np.quantile(
            np.bincount(_firsts(documents)), 0.5, weights=voters, method="inverted_cdf"
        )
        return cls(float(apart) * (apart > _NEGLIGIBLE), float(usual))

    def units(self, batch: Documents) -> Documents:
        """Weighted rows without a cut. "document" and "share" say what each is part of."""
        return self._units(batch, _LISTS_AFTER_START)

    def searched_units(self, batch: Documents) -> tuple[Documents, Documents]:
        """Those of the start and those of EM, in the order of their hashes."""
        n_words, is_list = _lists(batch)
        n_words *= batch.by_section.weights
        has_lists = n_words @ is_list > _FEW_LISTS * n_words.sum()
        later = merged(self._units(batch, _LISTS_AFTER_START * has_lists), 0).filled
        if not batch.vectors.shape[1]:
            return merged(self._units(batch, 1.0), 0).filled if has_lists else later, later
        # Vectors need no help to tell subjects apart, and are the better for more words. Copies
        # of a document's own would only be each other's neighbours.
        if batch.passage_vectors is None:
            return batch.with_beside(document=np.arange(len(batch))).whole, later
        return merged(self._units(batch, 0.0), 0).filled, later

    def by_document(self, values: Tensor, units: Documents, n_documents: int) -> Tensor:
        """The totals of (n_units, width) values."""
        rows, shares = (torch.as_tensor(units.beside[key]) for key in ("document", "share"))
        totals = values.new_zeros(n_documents, values.shape[1])
        return totals.index_add_(0, rows.to(values.device), values * shares.to(values)[:, None])

    def _units(self, batch: Documents, lists: float) -> Documents:
        sections, owners = batch.sections, _firsts(batch)
        cut = np.where(_lists(batch)[1], min(max(self.apart, lists), _MOST_CUT), self.apart)
        cut = cut * (np.bincount(sections) > 1)
        # A few very long documents, such as manuals and dumps, must not outvote the rest.
        votes = np.minimum(self.sections / np.bincount(owners), 1)[owners]
        kinds = [_weighted(batch.by_section.with_beside(document=owners), votes * (1 - cut))]
        if cut.any():
            is_cut = np.bincount(owners, cut) > 0
            some = batch.take(is_cut).with_beside(document=np.flatnonzero(is_cut))
            shares = (votes * cut)[sections][is_cut[batch.owners]]
            kinds.append(_weighted(some.joined(np.arange(len(shares))), shares))
        return Documents.stack(kinds)


def _lists(batch: Documents) -> tuple[np.ndarray, np.ndarray]:
    """(n_sections,) each one's number of words, and whether it is a list of short items."""
    n_items = np.bincount(batch.sections)
    n_words = np.bincount(batch.sections, np.diff(batch.passages.matrix.indptr))
    return n_words, (n_items > 1) & (n_words <= np.minimum(_ITEM * n_items, SHORT_DOCUMENT))


def _firsts(batch: Documents) -> np.ndarray:
    """(n_sections,) each one's document."""
    return batch.owners[np.flatnonzero(np.diff(batch.sections, prepend=-1))].astype(np.int64)


def _weighted(rows: Documents, shares: np.ndarray) -> Documents:
    rows, kept = rows.with_beside(share=shares), shares > 0
    return rows if (shares == 1).all() else rows.take(kept, (rows.weights * shares)[kept])
