"""Networks that score every x of a batch against every y.

Their weights are drawn from a numpy generator, which leaves torch's global one alone.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import silu

_HIDDEN = 64  # units; small, as a critic is trained afresh for every estimate


def random_parameter(rng: np.random.Generator, scale: float, *shape: int) -> nn.Parameter:
    """Normal weights with this standard deviation."""
    return nn.Parameter(torch.tensor(scale * rng.normal(size=shape), dtype=torch.float32))


class ResidualPerceptron(nn.Module):
    """A perceptron with a linear path around it, which learns linear dependence first."""

    def __init__(self, n_in: int, n_out: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.skip = random_parameter(rng, 0.1 / n_in**0.5, n_in, n_out)
        self.first = random_parameter(rng, 2 / n_in**0.5, n_in, _HIDDEN)
        self.first_bias = random_parameter(rng, 1, _HIDDEN)
        self.second = random_parameter(rng, 1, _HIDDEN, _HIDDEN)
        self.second_bias = random_parameter(rng, 0.1, _HIDDEN)
        self.last = random_parameter(rng, 0.1, _HIDDEN, n_out)
        # With many inputs the perceptron overfits sooner, so it starts more quietly.
        self.gain = 0.25 / n_in
        self.sharpness = 1 + 2 / n_in  # few inputs can afford finer curves

    def forward(self, values: Tensor) -> Tensor:
        hidden = silu(self.sharpness * torch.addmm(self.first_bias, values, self.first))
        hidden = silu(torch.addmm(self.second_bias, hidden, self.second, alpha=_HIDDEN**-0.5))
        return torch.addmm(values @ self.skip, hidden, self.last, alpha=self.gain)


class SeparableCritic(nn.Module):
    """f(x, y) = u(x) . v(y) + a(x) + b(y): one pass per row, and a product for the pairs."""

    def __init__(self, x_width: int, y_width: int, rng: np.random.Generator) -> None:
        super().__init__()
        size = min(max(16, 2 * min(x_width, y_width)), 64)
        self.x_encoder = ResidualPerceptron(x_width, size + 1, rng)
        self.y_encoder = ResidualPerceptron(y_width, size + 1, rng)
        self.curvature = nn.Parameter(torch.full((2, size), 0.3, dtype=torch.float32))
        self.log_scale = nn.Parameter(torch.zeros((), dtype=torch.float32))
        self.offset = nn.Parameter(torch.zeros((), dtype=torch.float32))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        # Tight dependence needs large scores, which a step at a time would take long to reach.
        scale = self.log_scale.exp()
        u, v = scale * self.x_encoder(x), scale * self.y_encoder(y)
        # With these squares, the linear path alone can be the best critic for Gaussian data.
        a = u[:, 0] - u[:, 1:].square() @ self.curvature[0] + self.offset
        b = v[:, 0] - v[:, 1:].square() @ self.curvature[1]
        left = torch.column_stack([u[:, 1:], a, torch.ones_like(a)])
        return left @ torch.column_stack([v[:, 1:], torch.ones_like(b), b]).T


class JointCritic(nn.Module):
    """The separable critic plus a hidden layer that sees x and y together: a pass per pair."""

    def __init__(self, x_width: int, y_width: int, rng: np.random.Generator) -> None:
        super().__init__()
        size = 16
        self.separable = SeparableCritic(x_width, y_width, rng)
        self.x_encoder = ResidualPerceptron(x_width, size, rng)
        self.y_encoder = ResidualPerceptron(y_width, size, rng)
        self.last = random_parameter(rng, 0.1, size)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        hidden = (self.x_encoder(x)[:, None] + self.y_encoder(y)).relu_()
        return self.separable(x, y) + hidden @ self.last
