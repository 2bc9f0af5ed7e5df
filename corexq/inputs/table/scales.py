"""Putting worded answers in order, from how they behave in a fitted model."""

import re
from collections import defaultdict

import numpy as np

from corexq.common.cells import answer_key
from corexq.inputs.table.encoding import Coding

# Data can order a scale but cannot say which end is "more". These model-labelled English words do.
_LOW = re.compile(
    r"\b(no|not|never|none|false|rarely|seldom|oppose|against|inaccurate|terrible|awful"
    r"|(low|poor|weak|small|few|slow|hard)(er|est)?|bad|worse|worst|less|least"
    r"|difficult|negative|decreased?|minor|mild|yearly|annually"
    r"|dis(agree|satisfied|like|approve|trust|interested)"
    r"|un(likely|favou?rabl[ey]|important|happy|true|familiar|comfortable|clear|helpful|safe))\b"
)
_HIGH = re.compile(
    r"\b(yes|true|always|often|frequently|good|excellent|support|agree|satisfied|like|approve"
    r"|likely|favou?rabl[ey]|important|happy|accurate|extremely|completely|definitely|very"
    r"|(high|strong|large|great|fast)(er|est)?|better|best|more|most|much|lot|easy|easier"
    r"|positive|increased?|major|severe|daily|every day|trust|interested|familiar|safe)\b"
)
# Columns share a scale if one order explains this much of how their answers behave.
_AGREEMENT = 0.7


def level_values(
    codings: list[Coding], scores: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each level's place on its column's line, and whether each column's line has a direction.

    `scores` says where each level lies on its factor, and `shares` how common it is. Columns that
    offer the same answers get one common order, so that a reversed item can be told.
    """
    sizes = np.array([coding.n_levels + 1 for coding in codings])
    starts = np.cumsum(sizes) - sizes
    directed = np.array([coding.kind != "categorical" for coding in codings])
    values = np.where(directed.repeat(sizes), np.arange(len(scores)) - starts.repeat(sizes), scores)

    for answers, columns in _scales(codings).items():
        index = {answer: a for a, answer in enumerate(answers)}
        behaviour, commonness = np.zeros((2, len(columns), len(answers)))
        places = []
        for row, column in enumerate(columns):
            own = [index[answer_key(answer)] for answer in codings[column].answers]
            levels = starts[column] + np.array(codings[column].levels)
            behaviour[row, own], commonness[row, own] = scores[levels], shares[levels]
            places.append((levels, own))
        polarity = np.array([-1 if _LOW.search(a) else int(bool(_HIGH.search(a))) for a in answers])
        order = _common_order(behaviour, commonness.mean(0), polarity)
        if order is not None:
            directed[columns] = True
            for levels, own in places:
                values[levels] = order[own]
    return values, directed


def _scales(codings: list[Coding]) -> dict[tuple[str, ...], list[int]]:
    """Unordered columns by their answers. One that lacks one or two joins the fuller scale."""
    exact = defaultdict(list)
    for column, coding in enumerate(codings):
        if coding.kind == "categorical" and not coding.other:
            exact[frozenset(map(answer_key, coding.answers))].append(column)
    scales: dict[frozenset[str], list[int]] = {}
    offering: dict[str, list[frozenset[str]]] = defaultdict(list)
    for answers in sorted(exact, key=len, reverse=True):
        fuller = (s for s in offering[min(answers)] if answers < s and len(s) <= len(answers) + 2)
        scale = next(fuller, answers) if len(answers) > 2 else answers
        if scale is answers:
            for answer in answers:
                offering[answer].append(answers)
        scales.setdefault(scale, []).extend(exact[answers])
    return {tuple(sorted(answers)): columns for answers, columns in scales.items()}


def _common_order(
    behaviour: np.ndarray, shares: np.ndarray, polarity: np.ndarray
) -> np.ndarray | None:
    """Each answer's rank on the scale, or None if there is no telling."""
    root = np.sqrt(shares + 1e-9)
    _, strengths, directions = np.linalg.svd(behaviour * root, full_matrices=False)
    has_words = np.ptp(polarity) > 0
    if strengths[0] ** 2 <= _AGREEMENT * (strengths**2).sum() or not (
        has_words or len(behaviour) > 1
    ):
        return None
    ranks = np.argsort(np.argsort(directions[0] / root)) - (len(shares) - 1) / 2
    lean = ranks @ polarity or ranks @ np.arange(len(ranks))
    return ranks if lean >= 0 else -ranks
