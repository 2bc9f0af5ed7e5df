"""How far a topic keeps its documents when the model is fitted to other documents."""

from collections.abc import Callable

import numpy as np

from corexq.analysis.stability import Draws, aligned


def topic_support(
    refit: Callable[[np.ndarray], np.ndarray],
    fitted: np.ndarray,
    owners: np.ndarray,
    draws: Draws,
    n_resamples: int,
    seed: int,
) -> np.ndarray:
    """(n_topics,) the mean Dice overlap of a topic's documents with those of its match in a refit.

    `fitted` and `refit(counts)` give each document's main part, or -1, and `owners` each part's
    topic. This is Hennig's (2007) cluster-wise stability, with parts matched one to one.
    """
    topic_of = np.append(owners, -1)
    topics, n_topics = topic_of[fitted], owners.max(initial=-1) + 1

    def sizes(labels: np.ndarray) -> np.ndarray:
        return np.bincount(labels + 1, draws.counts, n_topics + 1)[1:]

    overlaps = []
    for half in draws.halves(n_resamples, seed):
        parts = aligned(refit(half), fitted)
        found = topic_of[np.where(parts <= fitted.max(), parts, -1)]
        both = sizes(np.where(found == topics, topics, -1))
        overlaps.append(2 * both / np.maximum(sizes(found) + sizes(topics), 1))
    return np.mean(overlaps, axis=0)
