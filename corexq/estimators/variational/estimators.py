"""The variational estimators: one training procedure, and a bound each."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from corexq.common.options import check_range, whole_number
from corexq.estimators.base import Estimator, TooFewRowsError, standard_error
from corexq.estimators.columns import Variable, chain_rule, features
from corexq.estimators.mixture.estimator import Mixture
from corexq.estimators.result import Estimate
from corexq.estimators.variational import terms
from corexq.estimators.variational.bounds import check_alpha, check_q
from corexq.estimators.variational.critics import JointCritic, SeparableCritic
from corexq.estimators.variational.objective import Objective
from corexq.estimators.variational.pairs import score_pairs
from corexq.estimators.variational.training import (
    N_FOLDS,
    HeldOut,
    Schedule,
    fit_and_score,
    folds,
    random_parts,
)
from corexq.stream.threads import threads_for

_CRITICS = {"separable": SeparableCritic, "joint": JointCritic}
# Bounds with exp(score) in them are at the mercy of one large score. A capped critic is still a
# critic, so they stay bounds.
_SCORE_CAP = 12.0


@dataclass(frozen=True, kw_only=True)
class Variational(Estimator):
    """A lower bound from a trained critic, measured on rows that it never saw.

    Parameters
    ----------
    critic : str, Module or callable, default="separable"
        "separable", "joint", a module, or a function of the widths of x and y that returns one. A
        module maps x (K, dx) and y (K, dy) to scores (K, K), and is copied before training. It sees
        each ordered column as normal scores of its ranks and each unordered one as one-hot columns;
        constant columns are left out.
    batch_size : int, default=256
        Rows per training step.
    learning_rate : float, default=0.02
        Adam's first step size; it falls as training goes on.
    max_steps : int, default=1200
        The most steps per critic. Early stopping usually comes first.
    n_folds : int, default=N_FOLDS
        How many thirds of the rows are held out in turn, each by a critic of its own. 1 is three
        times as fast as 3, with a larger standard error.
    device : str or torch.device, default="cpu"
        Where to train, as torch names it.
    """

    critic: str | nn.Module | Callable[[int, int], nn.Module] = "separable"
    batch_size: int = 256
    learning_rate: float = 0.02
    max_steps: int = 1200
    n_folds: int = N_FOLDS
    device: str | torch.device = "cpu"

    min_rows = 60  # ten in each of the six parts

    def __post_init__(self) -> None:
        if not callable(self.critic) and self.critic not in _CRITICS:
            raise ValueError(
                f"critic must be 'separable', 'joint' or a module, not {self.critic!r}"
            )
        whole_number("batch_size", self.batch_size, 4)
        whole_number("max_steps", self.max_steps, 1)
        whole_number("n_folds", self.n_folds, 1, N_FOLDS)
        check_range("learning_rate", self.learning_rate, above=0)
        try:
            torch.empty(0, device=self.device)
        except (AssertionError, ImportError, RuntimeError) as error:
            raise ValueError(
                f"device={self.device!r} is not available to torch here; use device='cpu'"
            ) from error
        self.objective()

    @abstractmethod
    def objective(self) -> Objective:
        """The bound that the critic is trained on. Refuses settings that make none."""

    def ceiling(self, batch_size: int) -> float:
        """The largest value that batches of this size allow."""
        return math.log(batch_size)

    def measure(
        self, variables: Sequence[Variable], given: Variable, rng: np.random.Generator
    ) -> Estimate:
        links = [self._held_out(x, y, rng) for x, y in chain_rule(variables)]
        pointwise = [np.concatenate([part.shannon for part in link]) for link in links]
        values = [float(link.mean(dtype=float)) for link in pointwise]
        batch_size = max(part.batch_size for part in links[0])
        single = len(links) == 1
        objective = float(np.mean([part.objective for part in links[0]]))
        # Past log K, mismatched pairs that look true are too rare to be seen in a batch.
        at_ceiling = max(values) > math.log(batch_size) - 1 or any(
            _linear_information(x, y, rng) > value + 1
            for (x, y), value in zip(chain_rule(variables), values, strict=True)
        )
        return Estimate(
            sum(values),
            self.name,
            stderr=standard_error(pointwise[0]) if single and not at_ceiling else None,
            ceiling=len(links) * self.ceiling(batch_size),
            at_ceiling=at_ceiling,
            lower_bound=True,
            q_value=objective if single and isinstance(self, NES | QNWJ) else None,
            train_value=float(sum(np.mean([part.trained for part in link]) for link in links)),
        )

    def measure_pairs(
        self, left: Variable, right: Variable, symmetric: bool, rng: np.random.Generator
    ) -> np.ndarray:
        if self.critic != "separable":
            return super().measure_pairs(left, right, symmetric, rng)
        device = torch.device(self.device)
        with _training(device, rng):
            table = score_pairs(left, right, self.objective(), self.min_rows, device, rng)
        return (table + table.T) / 2 if symmetric else table

    def _held_out(self, x: Variable, y: Variable, rng: np.random.Generator) -> list[HeldOut]:
        device = torch.device(self.device)
        schedule = Schedule(self.batch_size, self.learning_rate, self.max_steps)
        results = []
        with _training(device, rng):
            left, right = (torch.tensor(features(v), dtype=torch.float32) for v in (x, y))
            data = left.to(device), right.to(device)
            for masks in islice(folds(random_parts(len(data[0]), rng)), self.n_folds):
                critic = self._new_critic(data[0].shape[1], data[1].shape[1], rng)
                critic.to(device, torch.float32).train()
                with threads_for(self.batch_size * sum(p.numel() for p in critic.parameters())):
                    results += fit_and_score(critic, self.objective(), data, masks, schedule, rng)
        return results

    def _new_critic(self, x_width: int, y_width: int, rng: np.random.Generator) -> nn.Module:
        if isinstance(self.critic, str):
            return _CRITICS[self.critic](x_width, y_width, rng)
        if isinstance(self.critic, nn.Module):
            return copy.deepcopy(self.critic)
        return self.critic(x_width, y_width)


@dataclass(frozen=True)
class NCE(Variational):
    """InfoNCE: low variance, and at most the log of the rows in a scored batch.

    Parameters
    ----------
    critic, batch_size, learning_rate, max_steps, n_folds, device
        Keywords only; see `Variational`.

    References
    ----------
    van den Oord, Li and Vinyals (2018). Representation learning with contrastive predictive coding.
    arXiv:1807.03748.

    Examples
    --------
    >>> import corexq as cq
    >>> x, y, truth = cq.estimators.samplers.correlated_gaussians(600, rho=0.8)
    >>> abs(cq.estimators.NCE(n_folds=1, max_steps=60).estimate(x, y).value - truth) < 0.2
    True
    """

    name = "nce"

    def objective(self) -> Objective:
        return Objective(terms.nce)


@dataclass(frozen=True)
class NWJ(Variational):
    """Nguyen, Wainwright and Jordan's bound. Its variance grows quickly with the information.

    Parameters
    ----------
    critic, batch_size, learning_rate, max_steps, n_folds, device
        Keywords only; see `Variational`.

    References
    ----------
    Nguyen, Wainwright and Jordan (2010). Estimating divergence functionals and the likelihood ratio
    by convex risk minimization. IEEE Transactions on Information Theory 56(11).

    Examples
    --------
    >>> import corexq as cq
    >>> x, y, truth = cq.estimators.samplers.correlated_gaussians(600, rho=0.8)
    >>> abs(cq.estimators.NWJ(n_folds=1, max_steps=60).estimate(x, y).value - truth) < 0.2
    True
    """

    name = "nwj"

    def objective(self) -> Objective:
        return Objective(terms.nwj, lambda scores: _capped(scores) + 1)

    def ceiling(self, batch_size: int) -> float:
        return _SCORE_CAP + 1


@dataclass(frozen=True)
class MINE(Variational):
    """Donsker and Varadhan's bound.

    Parameters
    ----------
    critic, batch_size, learning_rate, max_steps, n_folds, device
        Keywords only; see `Variational`.

    References
    ----------
    Belghazi et al. (2018). MINE: mutual information neural estimation. arXiv:1801.04062.

    Examples
    --------
    >>> import corexq as cq
    >>> x, y, truth = cq.estimators.samplers.correlated_gaussians(600, rho=0.8)
    >>> abs(cq.estimators.MINE(n_folds=1, max_steps=60).estimate(x, y).value - truth) < 0.2
    True
    """

    name = "mine"

    def objective(self) -> Objective:
        return Objective(terms.mine)

    def ceiling(self, batch_size: int) -> float:
        return math.inf


@dataclass(frozen=True)
class Interpolated(Variational):
    """Poole's I_alpha, between NWJ (alpha = 0) and NCE (alpha = 1).

    Parameters
    ----------
    alpha : float, default=0.01
        The weight of NCE's normaliser. Less raises the ceiling and the variance.
    critic, batch_size, learning_rate, max_steps, n_folds, device
        Keywords only; see `Variational`.

    References
    ----------
    Poole, Ozair, van den Oord, Alemi and Tucker (2018). On variational lower bounds of mutual
    information. NeurIPS Workshop on Bayesian Deep Learning.

    Examples
    --------
    >>> import corexq as cq
    >>> x, y, truth = cq.estimators.samplers.correlated_gaussians(600, rho=0.8)
    >>> abs(cq.estimators.Interpolated(n_folds=1, max_steps=60).estimate(x, y).value - truth) < 0.2
    True
    """

    alpha: float = 0.01

    name = "interpolated"

    def objective(self) -> Objective:
        check_alpha(self.alpha)
        return Objective(partial(terms.interpolated, alpha=self.alpha), _capped)

    def ceiling(self, batch_size: int) -> float:
        return 1 + min(_SCORE_CAP, math.log(batch_size / self.alpha) if self.alpha else math.inf)


@dataclass(frozen=True)
class QNWJ(Variational):
    """The corrected q-NWJ. `q_value` bounds I_q, and `value` is NCE with the same critic.

    Parameters
    ----------
    q : float, default=0.8
        Above 0 and below 2. At 1 the objective is NWJ's.
    critic, batch_size, learning_rate, max_steps, n_folds, device
        Keywords only; see `Variational`.

    References
    ----------
    Anonymous. Variational lower bounds on mutual information based on nonextensive statistical
    mechanics. docs/how-it-works.md lists the corrections made to it.

    Examples
    --------
    >>> import corexq as cq
    >>> x, y, truth = cq.estimators.samplers.correlated_gaussians(600, rho=0.8)
    >>> abs(cq.estimators.QNWJ(n_folds=1, max_steps=60).estimate(x, y).value - truth) < 0.2
    True
    """

    q: float = 0.8

    name = "qnwj"

    def objective(self) -> Objective:
        check_q("q", self.q, below=2)
        return Objective(partial(terms.q_nwj, q=self.q), _capped, temperature=1.0)


@dataclass(frozen=True)
class NES(Variational):
    """NCE with Tsallis's log_q and exp_q. The critic trains on that objective alone.

    `q_value` is the objective on held-out rows; it bounds neither Shannon's information nor I_q.
    `value` is a Shannon bound: NCE on the same critic's log-weights times a fitted temperature.

    Parameters
    ----------
    q_log, q_exp : float, default=0.6 and 2.0
        The positive q of the logarithm and of the exponential. With both at 1 it is NCE.
    critic, batch_size, learning_rate, max_steps, n_folds, device
        Keywords only; see `Variational`.

    References
    ----------
    Anonymous. Variational lower bounds on mutual information based on nonextensive statistical
    mechanics. docs/how-it-works.md lists the corrections made to it.

    Examples
    --------
    >>> import corexq as cq
    >>> x, y, truth = cq.estimators.samplers.correlated_gaussians(600, rho=0.8)
    >>> abs(cq.estimators.NES(n_folds=1, max_steps=60).estimate(x, y).value - truth) < 0.2
    True
    """

    q_log: float = 0.6
    q_exp: float = 2.0

    name = "nes"

    def objective(self) -> Objective:
        check_q("q_log", self.q_log)
        check_q("q_exp", self.q_exp)
        return Objective(
            partial(terms.nes, q_log=self.q_log),
            partial(terms.squashed_log_weights, q_exp=self.q_exp),
            temperature=None if self.q_log == 1 else self.q_log,
        )


def _capped(scores: Tensor) -> Tensor:
    return scores.clamp(max=_SCORE_CAP)


def _linear_information(x: Variable, y: Variable, rng: np.random.Generator) -> float:
    """What one elliptical density of the continuous columns shows, to hold a critic against."""
    pair = [[column for column in variable if not column.discrete] for variable in (x, y)]
    if all(pair):
        with suppress(TooFewRowsError):
            return Mixture(n_components=1).measure(pair, [], rng).value
    return 0.0


@contextmanager
def _training(device: torch.device, rng: np.random.Generator) -> Iterator[None]:
    """Gradients on, one thread, and a seeded stand-in for the global generator."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        seed = int(rng.integers(2**63))
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        with torch.inference_mode(False), torch.enable_grad(), threads_for(0):
            yield
