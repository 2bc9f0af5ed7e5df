"""Choosing the few columns whose scores come closest to those of all the columns."""

import numpy as np


def choose_items(
    terms: np.ndarray, groups: np.ndarray, training: np.ndarray, held_out: np.ndarray, n_items: int
) -> tuple[list[int], list[float]]:
    """Columns in order of choice, and the fidelity on held-out rows after each.

    `terms` (n_rows, n_columns) is what each cell adds to the score of its column's factor.
    `training` and `held_out` weight the rows. Fidelity is the correlation of the short scores
    with the full ones, averaged over factors; a factor with no item yet counts as 0.
    """
    factors = [np.flatnonzero(groups == factor) for factor in range(groups.max() + 1)]
    full = np.column_stack([terms[:, columns].sum(1) for columns in factors])
    short = np.zeros_like(full)
    reached, tested = np.zeros((2, len(factors)))
    prospects = np.full(len(groups), -np.inf)
    for factor, columns in enumerate(factors):
        prospects[columns] = _correlations(terms[:, columns], full[:, factor], training)

    chosen, fidelities = [], []
    for _ in range(n_items):
        column = int(np.argmax(prospects - reached[groups]))
        factor = groups[column]
        short[:, factor] += terms[:, column]
        reached[factor], prospects[column] = prospects[column], -np.inf
        tested[factor] = _correlations(short[:, [factor]], full[:, factor], held_out)[0]
        left = factors[factor] = factors[factor][factors[factor] != column]
        prospects[left] = _correlations(
            terms[:, left] + short[:, [factor]], full[:, factor], training
        )
        chosen.append(column)
        fidelities.append(float(tested.mean()))
    return chosen, fidelities


def _correlations(candidates: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    shares = weights / weights.sum()
    candidates, target = candidates - shares @ candidates, target - shares @ target
    spread = np.sqrt((shares @ candidates**2) * (shares @ target**2))
    return (shares * target) @ candidates / np.maximum(spread, 1e-300)
