"""The layers that a tree puts above topics."""

from typing import Any, Self

from corexq.models.base import Model
from corexq.models.corex import CorEx


class Branches(CorEx):
    """Above the topics of long documents: groups of topics that occur in the same documents."""

    kind = "branches"


class SubjectBranches(Model):
    """Above the topics of short texts: groups of topics that are about like things.

    A document has a branch if it has any of its topics, and scores as the best of them. Each of
    `tcs_` is what a branch's topics explain. Grouping them explains no more, so `tc_` is 0.
    """

    kind = "subjects"

    def __init__(
        self,
        n_factors: int | str = "auto",
        *,
        device: str = "cpu",
        verbose: bool = False,
        random_state: Any = 0,
    ) -> None:
        self.n_factors = n_factors
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Refused, since the scores alone do not say what topics are about."""
        raise TypeError("Fit the CorExTree that this layer belongs to.")

    @property
    def columns_(self) -> list[str]:
        return self.fitted_.column_names
