"""How the topics of a table's comments are linked to its factors."""

from typing import NamedTuple

import numpy as np


class TopicLinks(NamedTuple):
    """Each is by topic, through the columns of comments in order."""

    ids: list[str]  # of the topics that were measured, which an edit may have changed since
    shares: np.ndarray  # of the column's comments
    n: np.ndarray  # those comments
    factors: np.ndarray  # -1 for none
    effects: np.ndarray  # the writers' mean score less that of other writers, or NaN
    margins: np.ndarray  # half the width of the 95% interval

    def turned(self, factor: int) -> "TopicLinks":
        return self._replace(effects=np.where(self.factors == factor, -1, 1) * self.effects)
