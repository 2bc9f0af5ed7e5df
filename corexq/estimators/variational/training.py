"""Train critics so that every reported value comes from rows they never saw.

The rows are cut into six parts. A critic trains on four. Of the other two, each chooses when to
stop for the scoring of the other. Three critics thus score every row once.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from corexq.estimators.variational.contrasts import BatchScores
from corexq.estimators.variational.objective import Objective

N_FOLDS = 3  # each critic trains on two thirds of the rows
_LARGEST_SCORED_BATCH = 1024  # its scores take memory as the square of this
_CHECK_EVERY = 10  # steps; a check can cost more than a step
_PATIENCE = 6  # checks without a gain, as the held-out value is noisy
_SLOWDOWN = 250  # the step by which the learning rate has halved, to quieten the weights
_GAIN = 0.003  # nats, or this share of a larger value; less is not worth more steps


@dataclass(frozen=True)
class Schedule:
    """How long and how fast a critic is trained."""

    batch_size: int
    learning_rate: float
    max_steps: int


@dataclass(frozen=True)
class HeldOut:
    """A stopped critic's results on one part of the rows.

    Attributes
    ----------
    shannon : ndarray
        Each row's term of the bound in nats.
    objective : float
        The bound that it was trained on, here.
    trained : float
        The bound in nats on as many of its training rows.
    batch_size : int
        The rows that each row was set against.
    """

    shannon: np.ndarray
    objective: float
    trained: float
    batch_size: int


def folds(parts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """From each row's part (0 to 5), each fold's masks: training rows and two held-out halves."""
    for fold in range(N_FOLDS):
        yield parts // 2 != fold, parts == 2 * fold, parts == 2 * fold + 1


def random_parts(n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """A part for each row, equally many of each."""
    return rng.permutation(n_rows) % (2 * N_FOLDS)


def fit_and_score(
    critic: nn.Module,
    objective: Objective,
    data: tuple[Tensor, Tensor],
    masks: tuple[np.ndarray, np.ndarray, np.ndarray],
    schedule: Schedule,
    rng: np.random.Generator,
) -> list[HeldOut]:
    """Train one critic and score both of its held-out halves."""
    training, *halves = (rng.permutation(np.flatnonzero(mask)) for mask in masks)
    x, y = data

    def contrast(model: nn.Module, rows: np.ndarray) -> BatchScores:
        scores = model(x[rows], y[rows])
        if scores.shape != (len(rows), len(rows)):
            raise ValueError(
                f"A critic must score every x against every y: for {len(rows)} rows it "
                f"returned shape {tuple(scores.shape)}, not {(len(rows), len(rows))}"
            )
        return BatchScores(objective.prepare(scores))

    checks = [half[:_LARGEST_SCORED_BATCH] for half in halves]
    stops = [_EarlyStop(), _EarlyStop()]
    optimiser = torch.optim.Adam(critic.parameters(), schedule.learning_rate, fused=True)
    # A running mean of the weights is much less noisy than the weights themselves.
    averaged = copy.deepcopy(critic).eval()
    batches = _batches(training, schedule.batch_size, rng)
    for step in range(schedule.max_steps + 1):
        if step % _CHECK_EVERY == 0 or step == schedule.max_steps:
            with torch.no_grad():
                for stop, rows in zip(stops, checks, strict=True):
                    if not stop.done:
                        stop.update(float(objective.value(contrast(averaged, rows))), averaged)
            if all(stop.done for stop in stops):
                break
        optimiser.param_groups[0]["lr"] = schedule.learning_rate / (1 + (step / _SLOWDOWN) ** 2)
        optimiser.zero_grad()
        (-objective.value(contrast(critic, next(batches)))).backward()
        nn.utils.clip_grad_norm_(critic.parameters(), 5.0, foreach=True)
        optimiser.step()
        _update_average(averaged, critic)

    results = []
    with torch.no_grad():
        for stop, validation_rows, half in zip(stops, checks, reversed(halves), strict=True):
            if stop.critic is None:
                raise ValueError("The critic's scores are not finite")
            validation = contrast(stop.critic, validation_rows)
            for rows in np.array_split(half, -(-len(half) // _LARGEST_SCORED_BATCH)):
                scored, seen = (contrast(stop.critic, r) for r in (rows, training[: len(rows)]))
                if stop.best < 0:  # worse than a constant critic, whose bound is 0
                    scored = seen = BatchScores(objective.prepare(torch.zeros_like(scored.scores)))
                both = BatchScores(torch.stack([scored.scores, seen.scores]))
                shannon, trained = objective.shannon_terms(both, validation).cpu().numpy()
                value = float(objective.value(scored))
                results.append(HeldOut(shannon, value, float(trained.mean()), len(rows)))
    return results


@dataclass
class _EarlyStop:
    """Keeps the best critic so far, until its score has stopped rising."""

    critic: nn.Module | None = None
    best: float = -np.inf
    last_gain: float = -np.inf
    stale: int = 0
    n_checks: int = 0

    @property
    def done(self) -> bool:
        return self.stale >= _PATIENCE + self.n_checks // 5

    def update(self, value: float, critic: nn.Module) -> None:
        self.n_checks += 1
        self.stale += 1
        if value > self.best:
            self.best, self.critic = value, copy.deepcopy(critic)
        if value > self.last_gain + _GAIN * max(1, abs(value)):
            self.last_gain, self.stale = value, 0


def _batches(rows: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        yield from np.array_split(rng.permutation(rows), -(-len(rows) // size))


@torch.no_grad()
def _update_average(averaged: nn.Module, critic: nn.Module) -> None:
    for mean, current in zip(averaged.parameters(), critic.parameters(), strict=True):
        mean.lerp_(current, 0.1)
    for kept, buffer in zip(averaged.buffers(), critic.buffers(), strict=True):
        kept.copy_(buffer)
