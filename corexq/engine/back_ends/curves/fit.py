"""The best curve through a group's columns, and the scale on which its places are told."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import isotonic_regression
from scipy.special import ndtri

from corexq.engine.back_ends.curves.cells import Cells
from corexq.engine.back_ends.curves.family import CurveFit
from corexq.engine.back_ends.curves.starts import first_orders, other_orders
from corexq.engine.tables.measures import standard_order

_START_ROWS = 1_000  # these show any curve that the starts can find
_HEATS = ((6, 4), (12, 2), (24, 1))  # steps of EM, and how many starts go on after them
_REPAIRS = 3
_REPAIR_GAIN = 0.003  # nats; EM alone still moves this much
_LEAST_NOISE = 0.02  # pairs from different rows can make an eigenvalue negative
_LAST_STEPS = 6
_FOLDS = 4
_OUTWEIGHS = 3  # planted curves add a hundred times what they leave, and real clouds about once
_NEARLY_AS_STRAIGHT = 0.85  # of the best correlation; a whole wave stays under 0.8 of a line's
_MONOTONE = 0.98  # the share of a column's curve that must rise throughout, for it to be the scale


def fit_curve(cells: Cells, hubs: np.ndarray, seed: int) -> CurveFit:
    """EM from many orders of the rows, which must come shuffled. Each of the `hubs` gives one."""
    few, rng = cells.head(_START_ROWS), np.random.default_rng(seed)
    fit = _best(few, [*few.values.T[hubs], *first_orders(few.values, few.weights, rng)])
    for _ in range(_REPAIRS):
        if not (orders := list(other_orders(fit.points, fit.posterior, rng))):
            break
        if _merit(rival := _best(few, orders)) < _merit(fit) + _REPAIR_GAIN:
            break
        fit = rival
    if few is not cells:
        fit = CurveFit.of(cells, fit.curve.inference(cells.matrix)[0]).continued(_LAST_STEPS)
    scales = (_standardised(scale, fit.curve.prior) for scale in _scales(fit))
    places = min(scales, key=lambda scale: _bending(fit, scale))
    return _in_standard_form(fit, places)


def beats_lines(fit: CurveFit) -> bool:
    """Whether the curve adds far more to the columns' correlations than it leaves of them.

    A curve also winds through a cloud of several dimensions, and may fit that better than a
    Gaussian does. But its one score would then stand in for several that tell more.
    """
    lines, left = (_linear_tc(fit.cells, own) for own in (fit.cells.values, fit.residuals()))
    # Held-out rows helped to order the others, which with few rows flatters the curve.
    return min(_held_out_gain(fit), fit.gain) - lines > _OUTWEIGHS * left


def _held_out_gain(fit: CurveFit) -> float:
    """The TC of rows under the curve that the other rows give."""
    cells, total = fit.cells, 0.0
    for fold in range(_FOLDS):
        is_held = np.arange(len(cells.weights)) % _FOLDS == fold
        others = Cells(cells.levels[~is_held], cells.weights[~is_held], cells.steps)
        curve = CurveFit.of(others, fit.posterior[~is_held]).continued(2).curve
        total += curve.pointwise_tc(cells.levels[is_held]) @ cells.weights[is_held]
    return total / cells.weights.sum()


def _in_standard_form(fit: CurveFit, places: np.ndarray) -> CurveFit:
    """With scores of mean 0 and variance 1, which rise with the straightest columns."""
    cells = fit.cells
    weights = cells.weights * cells.levels.any(1)
    scores, shares = fit.posterior @ places, weights / weights.sum()
    places = (places - scores @ shares) / max(
        np.sqrt((scores - scores @ shares) ** 2 @ shares), 1e-6
    )
    fit = fit._replace(curve=replace(fit.curve, places=places))
    links = fit.means @ (places * fit.curve.prior) * cells.is_ordered
    # A wave's correlation says nothing of which end is high, so only the straightest columns vote.
    links = torch.from_numpy(links * (np.abs(links) >= _NEARLY_AS_STRAIGHT * np.abs(links).max()))[
        :, None
    ]
    _, turns = standard_order(torch.zeros(1), links, torch.ones_like(links), np.empty(0))
    return fit if turns > 0 else fit.turned()


def _best(cells: Cells, orders: Iterable[np.ndarray]) -> CurveFit:
    fits = [CurveFit.of_order(cells, order) for order in orders if np.isfinite(order).any()]
    for n_steps, kept in _HEATS:
        fits = sorted((fit.continued(n_steps) for fit in fits), key=_merit, reverse=True)[:kept]
    return fits[0]


def _merit(fit: CurveFit) -> float:
    """The gain if the columns' noise may correlate.

    Otherwise a curve would win by doubling back, to take up some of a second factor.
    """
    return fit.gain + _linear_tc(fit.cells, fit.residuals())


def _linear_tc(cells: Cells, values: np.ndarray) -> float:
    variances = np.linalg.eigvalsh(cells.correlations(values)[0])
    return -float(np.log(variances.clip(min=_LEAST_NOISE)).sum()) / 2


def _scales(fit: CurveFit) -> Iterator[np.ndarray]:
    """What the hidden variable may be, since the rows fix only its order.

    It may be uniform, or normal, or the way along the curve, or what a column shows.
    """
    prior = fit.curve.prior
    ranks = prior.cumsum() - prior / 2
    yield from (ranks, ndtri(ranks), fit.lengths.cumsum() - fit.lengths / 2)
    for means in fit.means[fit.cells.is_smooth]:
        centred = means - means @ prior
        rising = isotonic_regression(centred * np.sign(centred * ranks @ prior), weights=prior).x
        if rising**2 @ prior > _MONOTONE * (centred**2 @ prior):
            yield rising + 0.05 * np.ptp(rising) * ranks  # so that no two points share a place


def _standardised(scale: np.ndarray, prior: np.ndarray) -> np.ndarray:
    centred = scale - scale @ prior
    return centred / np.sqrt(centred**2 @ prior)


def _bending(fit: CurveFit, places: np.ndarray) -> float:
    """How much the columns bend along these places. The simplest account is the one to tell."""
    slopes = np.gradient(fit.means[fit.cells.is_ordered], places, axis=1)
    return float((np.abs(np.gradient(slopes, places, axis=1)) @ fit.curve.prior).sum())
