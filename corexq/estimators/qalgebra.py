"""Tsallis's q-deformed logarithm, exponential and arithmetic. At q = 1 they are the usual ones.

Every function takes numbers, numpy arrays or torch tensors, and is differentiable in all of its
tensor arguments, q included.

References
----------
Borges (2004). A possible deformed algebra and calculus inspired in nonextensive thermostatistics.
Physica A 340, 95-101.
"""

import math
import sys
from typing import Any

import numpy as np

# Below this size of (1 - q) x, dividing by 1 - q loses digits and a series takes over.
_NEAR_ONE = 0.01
_EXPM1_SERIES = [1 / math.factorial(n) for n in range(1, 9)]
_LOG1P_SERIES = [(-1) ** (n + 1) / n for n in range(1, 10)]


def log_q(x: Any, q: Any) -> Any:
    """(x^(1-q) - 1) / (1 - q), for x >= 0.

    Parameters
    ----------
    x, q : float, ndarray or Tensor

    Returns
    -------
    float, ndarray or Tensor

    Examples
    --------
    >>> from corexq.estimators.qalgebra import log_q
    >>> print(f"{log_q(4, q=0.5):g}")
    2
    """
    xp, x, q = _arrays(x, q)
    with np.errstate(divide="ignore"):
        return log_q_from_log(xp.log(x), q)


def log_q_from_log(log_x: Any, q: Any) -> Any:
    """log_q(x) given log(x), so that x itself cannot overflow.

    Parameters
    ----------
    log_x, q : float, ndarray or Tensor

    Returns
    -------
    float, ndarray or Tensor

    Examples
    --------
    >>> import math
    >>> from corexq.estimators.qalgebra import log_q_from_log
    >>> print(f"{log_q_from_log(math.log(4), q=0.5):g}")
    2
    """
    xp, log_x, q = _arrays(log_x, q)
    t, near, series = _expand(xp, log_x, 1 - q, _EXPM1_SERIES)
    return xp.where(near, series, xp.expm1(t) / xp.where(near, 1, 1 - q))[()]


def exp_q(x: Any, q: Any) -> Any:
    """max(1 + (1-q) x, 0)^(1/(1-q)). Outside its domain it is 0 for q < 1, infinite for q > 1.

    Parameters
    ----------
    x, q : float, ndarray or Tensor

    Returns
    -------
    float, ndarray or Tensor

    Examples
    --------
    >>> from corexq.estimators.qalgebra import exp_q
    >>> print(f"{exp_q(2, q=0.5):g}")
    4
    """
    xp, x, q = _arrays(x, q)
    t, near, series = _expand(xp, x, 1 - q, _LOG1P_SERIES)
    outside = t <= -1
    direct = xp.log1p(xp.where(outside, 0, t)) / xp.where(near, 1, 1 - q)
    value = xp.exp(xp.where(near, series, direct))
    return xp.where(outside & (q < 1), 0, xp.where(outside, math.inf, value))[()]


def q_add(x: Any, y: Any, q: Any) -> Any:
    """x + y + (1-q) x y, so that log_q(a b) = q_add(log_q a, log_q b).

    Parameters
    ----------
    x, y, q : float, ndarray or Tensor

    Returns
    -------
    float, ndarray or Tensor

    Examples
    --------
    >>> from corexq.estimators.qalgebra import q_add
    >>> print(f"{q_add(2, 4, q=0.5):g}")
    10
    """
    _, x, y, q = _arrays(x, y, q)
    return x + y + (1 - q) * x * y


def q_subtract(x: Any, y: Any, q: Any) -> Any:
    """(x - y) / (1 + (1-q) y), which undoes `q_add`.

    Parameters
    ----------
    x, y, q : float, ndarray or Tensor

    Returns
    -------
    float, ndarray or Tensor

    Examples
    --------
    >>> from corexq.estimators.qalgebra import q_subtract
    >>> print(f"{q_subtract(10, 4, q=0.5):g}")
    2
    """
    _, x, y, q = _arrays(x, y, q)
    return (x - y) / (1 + (1 - q) * y)


def q_multiply(x: Any, y: Any, q: Any) -> Any:
    """max(x^(1-q) + y^(1-q) - 1, 0)^(1/(1-q)), which makes exp_q a and exp_q b exp_q(a+b).

    Parameters
    ----------
    x, y, q : float, ndarray or Tensor

    Returns
    -------
    float, ndarray or Tensor

    Examples
    --------
    >>> from corexq.estimators.qalgebra import q_multiply
    >>> print(f"{q_multiply(4, 9, q=0.5):g}")
    16
    """
    _, x, y, q = _arrays(x, y, q)
    return exp_q(log_q(x, q) + log_q(y, q), q)


def q_divide(x: Any, y: Any, q: Any) -> Any:
    """max(x^(1-q) - y^(1-q) + 1, 0)^(1/(1-q)), which undoes `q_multiply`.

    Parameters
    ----------
    x, y, q : float, ndarray or Tensor

    Returns
    -------
    float, ndarray or Tensor

    Examples
    --------
    >>> from corexq.estimators.qalgebra import q_divide
    >>> print(f"{q_divide(16, 9, q=0.5):g}")
    4
    """
    _, x, y, q = _arrays(x, y, q)
    return exp_q(log_q(x, q) - log_q(y, q), q)


def q_partition(x: Any, q: Any, axis: int = -1) -> Any:
    """The q-partition function: the mean of exp_q(x) along an axis.

    Parameters
    ----------
    x, q : float, ndarray or Tensor
    axis : int, default=-1

    Returns
    -------
    float, ndarray or Tensor

    Examples
    --------
    >>> from corexq.estimators.qalgebra import q_partition
    >>> print(f"{q_partition([0, 2], q=0.5):g}")
    2.5
    """
    return exp_q(x, q).mean(axis)


def tsallis_entropy(p: Any, q: Any, axis: int = -1) -> Any:
    """The sum of p log_q(1/p) over probabilities along an axis; Shannon's entropy at q = 1.

    Parameters
    ----------
    p, q : float, ndarray or Tensor
    axis : int, default=-1

    Returns
    -------
    float, ndarray or Tensor

    Examples
    --------
    >>> from corexq.estimators.qalgebra import tsallis_entropy
    >>> print(f"{tsallis_entropy([0.5, 0.5], q=2):g}")
    0.5
    """
    xp, p, q = _arrays(p, q)
    if (p < 0).any() or (abs(p.sum(axis) - 1) > 1e-4).any():
        raise ValueError("p must hold probabilities: none negative, adding up to 1")
    return (p * log_q_from_log(-xp.log(xp.where(p > 0, p, 1)), q)).sum(axis)


def _arrays(*values: Any) -> tuple[Any, ...]:
    """The array library in use, then the values as its floating-point arrays."""
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported it
    tensors = [value for value in values if torch and isinstance(value, torch.Tensor)]
    if not (torch and tensors):
        return np, *(np.asarray(value, dtype=float) for value in values)
    dtype, device = torch.result_type(tensors[0], 1.0), tensors[0].device
    return torch, *(torch.as_tensor(value, dtype=dtype, device=device) for value in values)


def _expand(xp: Any, x: Any, s: Any, coefficients: list[float]) -> tuple[Any, Any, Any]:
    """t = s x, where t is small, and there x times a power series in t.

    Each branch is fed only values that are safe for it: an unused NaN still spoils a gradient.
    """
    t = s * xp.where(xp.isinf(x) & (s == 0), 0, x)
    near = abs(t) < _NEAR_ONE
    small, total = xp.where(near, t, 0), 0
    for coefficient in reversed(coefficients):
        total = total * small + coefficient
    return t, near, xp.where(near, x, 0) * total
