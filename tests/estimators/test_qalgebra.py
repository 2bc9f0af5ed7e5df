import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import entropy

from corexq.estimators import qalgebra as qa

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
qs = st.one_of(st.floats(0.1, 1.9), st.floats(1 - 1e-9, 1 + 1e-9), st.just(1.0))
small = st.floats(-0.3, 0.3)
positive = st.floats(0.75, 1.4)


def close(value):
    return pytest.approx(value, rel=1e-10, abs=1e-12)


@quick
@given(small, small, qs)
def test_identities_of_the_exponential(x, y, q):
    a, b = qa.exp_q(x, q), qa.exp_q(y, q)
    assert qa.exp_q(0, q) == 1
    assert qa.log_q(a, q) == close(x)
    assert qa.exp_q(x + y, q) == close(qa.q_multiply(a, b, q))
    assert qa.exp_q(qa.q_add(x, y, q), q) == close(a * b)
    assert qa.q_subtract(qa.q_add(x, y, q), y, q) == close(x)
    assert qa.q_add(x, 0, q) == qa.q_subtract(x, 0, q) == x


@quick
@given(positive, positive, qs)
def test_identities_of_the_logarithm(x, y, q):
    a, b = qa.log_q(x, q), qa.log_q(y, q)
    assert qa.log_q(1, q) == 0
    assert qa.exp_q(a, q) == close(x)
    assert qa.log_q(x * y, q) == close(qa.q_add(a, b, q))
    assert qa.log_q(x / y, q) == close(qa.q_subtract(a, b, q))
    assert qa.log_q(qa.q_multiply(x, y, q), q) == close(a + b)
    assert qa.q_divide(qa.q_multiply(x, y, q), y, q) == close(x)
    assert qa.q_multiply(x, 1, q) == qa.q_divide(x, 1, q) == close(x)


@quick
@given(st.floats(0, 1), st.floats(0, 1), qs)
def test_tsallis_entropy_of_independent_coins_q_adds(a, b, q):
    first, second = np.array([a, 1 - a]), np.array([b, 1 - b])
    parts = qa.tsallis_entropy(first, q), qa.tsallis_entropy(second, q)
    assert qa.tsallis_entropy(np.outer(first, second).ravel(), q) == close(qa.q_add(*parts, q))


def test_closed_forms_and_edges():
    assert qa.log_q(4, 0.5) == close(2)
    assert qa.exp_q([-1, 0.5, 1, 3], 2).tolist() == [close(0.5), close(2), np.inf, np.inf]
    assert qa.exp_q(-3, 0.5) == 0
    assert qa.log_q(0, [0.5, 1, 2]).tolist() == [-2, -np.inf, -np.inf]
    assert qa.q_partition([1, 2, 3], 0) == close(3)
    assert qa.tsallis_entropy([0.2, 0.8, 0], 1) == close(entropy([0.2, 0.8]))
    assert qa.tsallis_entropy([0.2, 0.8, 0], 2) == close(1 - 0.04 - 0.64)
    with pytest.raises(ValueError, match="probabilities"):
        qa.tsallis_entropy([2, 3], 2)


@pytest.mark.parametrize("q", [1 - 1e-7, 1, 1 + 1e-7])
def test_single_precision_is_stable_near_one(q):
    x = torch.linspace(0.1, 5, 20)
    torch.testing.assert_close(qa.log_q(x, q), x.log())
    torch.testing.assert_close(qa.exp_q(x, q), x.exp(), rtol=1e-5, atol=0)


@pytest.mark.parametrize("q", [0.5, 1 - 1e-9, 1.0, 1.001, 2.0])
def test_gradients_in_both_arguments(q):
    def leaf(values):
        return torch.tensor(values, dtype=torch.float64, requires_grad=True)

    assert torch.autograd.gradcheck(qa.log_q, (leaf([0.2, 1.0, 7.0]), leaf(q)))
    assert torch.autograd.gradcheck(qa.exp_q, (leaf([-5.0, 0.0, 0.7]), leaf(q)))
    assert torch.autograd.gradcheck(qa.tsallis_entropy, (leaf([0.3, 0.7]), leaf(q)))
