"""Putting worded answers in order, from their words and from how they behave."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from corexq.common.cells import answer_key
from corexq.common.wording import word_ranks
from corexq.engine.tables.scaling import Order
from corexq.inputs.table.encoding import Coding

# Columns share a scale if one order explains this much of how their answers behave.
_AGREEMENT = 0.7


def answer_order(codings: list[Coding], scores: np.ndarray, shares: np.ndarray) -> Order:
    """Each level's place in its column, and which columns that puts in order and directs.

    `scores` says how each level behaves, and `shares` how common it is. Columns that
    offer the same answers get one common order. Data can order a scale but cannot say which end is
    "more", so only words give a direction.
    """
    sizes = np.array([coding.n_levels + 1 for coding in codings])
    starts = np.cumsum(sizes) - sizes
    directed = np.array([coding.kind != "categorical" for coding in codings])
    values = np.where(directed.repeat(sizes), np.arange(len(scores)) - starts.repeat(sizes), scores)

    has_order = directed.copy()
    worded = {c: each.answers for c, each in enumerate(codings) if each.answers and not directed[c]}
    for answers, columns in shared_scales(worded).items():
        index = {answer: a for a, answer in enumerate(answers)}
        behaviour, commonness = np.zeros((2, len(columns), len(answers)))
        places = []
        for row, column in enumerate(columns):
            own = [index[answer_key(answer)] for answer in codings[column].answers]
            levels = starts[column] + np.array(codings[column].levels[: len(own)])
            behaviour[row, own], commonness[row, own] = scores[levels], shares[levels]
            places.append((column, levels, own))
        order, has_direction = _common_order(behaviour, commonness.mean(0), word_ranks(answers))
        if order is not None:
            has_order[columns], directed[columns] = True, has_direction
            for column, levels, own in places:
                values[levels] = order[own]
                if other := codings[column].other:  # write-ins say nothing, so they are average
                    values[starts[column] + other] = np.average(order[own], weights=shares[levels])
    return Order(values, has_order, directed, _may_be_ids(codings))


def _may_be_ids(codings: list[Coding]) -> np.ndarray:
    """Columns that share uneven codes, as a platform gives them once a choice has been retyped."""
    shared = Counter(coding.values for coding in codings if coding.kind == "ordinal")
    uneven = {
        own for own, n in shared.items() if n > 2 and len(set(np.diff(own))) > 1 and own[0] > 0
    }
    return np.array([coding.values in uneven for coding in codings])


def shared_scales(offered: Mapping[int, Sequence[str]]) -> dict[tuple[str, ...], list[int]]:
    """Columns by the keys of their answers. One that lacks one or two joins the fuller scale."""
    exact = defaultdict(list)
    for column, own in offered.items():
        exact[frozenset(map(answer_key, own))].append(column)
    scales: dict[frozenset[str], list[int]] = {}
    offering: dict[str, list[frozenset[str]]] = defaultdict(list)
    for answers in sorted(
        exact, key=lambda answers: (-len(answers), -len(exact[answers]), *sorted(answers))
    ):
        fuller = (s for s in offering[min(answers)] if answers < s and len(s) <= len(answers) + 2)
        scale = next(fuller, answers) if len(answers) > 2 else answers
        if scale is answers:
            for answer in answers:
                offering[answer].append(answers)
        scales.setdefault(scale, []).extend(exact[answers])
    return {tuple(sorted(answers)): columns for answers, columns in scales.items()}


def _common_order(
    behaviour: np.ndarray, shares: np.ndarray, ranks: np.ndarray
) -> tuple[np.ndarray | None, bool]:
    """Each answer's place on the scale, or None if there is no telling; and whether up is known."""
    root = np.sqrt(shares + 1e-9)
    _, strengths, directions = np.linalg.svd(behaviour * root, full_matrices=False)
    line = directions[0] / root
    agrees = strengths[0] ** 2 > _AGREEMENT * (strengths**2).sum()
    known = ~np.isnan(ranks)
    if not known.any():
        return (_places(line, line) if agrees and len(behaviour) > 1 else None), False
    centred = ranks[known] - np.average(ranks[known], weights=root[known] ** 2)
    line = line if (centred * shares[known]) @ line[known] >= 0 else -line
    if not known.all():
        # The data place what the words do not, if the two agree on the rest.
        if not agrees or (np.diff(ranks[known][line[known].argsort()]) < 0).any():
            return None, False
        ranks = line
    return _places(ranks, line), True


def _places(ranks: np.ndarray, tie_breaks: np.ndarray) -> np.ndarray:
    return np.lexsort((tie_breaks, ranks)).argsort() - (len(ranks) - 1) / 2
