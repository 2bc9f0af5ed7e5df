"""The search, driven by scoring functions whose answers are known."""

from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale as scale_columns

from corexq.datasets import curves, gaussian_groups, hierarchy
from corexq.engine.back_ends.pairwise.groups import parents_of
from corexq.engine.back_ends.pairwise.links import Links, joint_z, strength
from corexq.engine.back_ends.pairwise.screen import Screen
from corexq.engine.back_ends.pairwise.search import find_groups


class Correlation:
    """Squared correlations, times a scale, plus a bias per column. It counts what it is asked."""

    def __init__(self, values, scale=1.0, bias=0.0):
        self.values = scale_columns(values)
        self.scale, self.bias = scale, np.broadcast_to(bias, self.values.shape[1])
        self.rng = np.random.default_rng(0)
        self.asked = Counter()

    def __call__(self, left, right, wanted, shuffled):
        x = self.values[:, left]
        if shuffled:
            x = self.rng.permuted(x, axis=0)
        else:
            self.asked.update(frozenset((left[i], right[j])) for i, j in np.argwhere(wanted))
        squares = (x.T @ self.values[:, right] / len(x)) ** 2
        return self.scale * squares + self.bias[left, None] + self.bias[right]

    def links(self):
        return Links(self, np.ones(self.values.shape, dtype=bool), 20, seed=0)

    def parents(self, size=None):
        groups = find_groups(self.links(), Screen(self.values, 0), size or 128, size is None)
        return parents_of(groups, self.values.shape[1])


def assert_same_groups(found, truth):
    assert adjusted_rand_score(truth, found) == 1
    np.testing.assert_array_equal(found < 0, truth < 0)


def test_strength_is_the_mean_of_the_two_best():
    scores = np.array([[1, 5, np.nan, 3], [np.nan, 2, np.nan, np.nan], [np.nan] * 4])
    np.testing.assert_array_equal(strength(scores), [4, 2, 0])


def test_evidence_counts_many_weak_links_or_one_strong_link():
    weak, strong, none = joint_z(np.array([[2.0] * 4, [7, 0, 0, -1], [np.nan] * 4]))
    assert weak == 4
    assert 6.5 < strong < 7
    assert none == 0


def test_skewed_scores_of_noise_get_a_normal_upper_tail():
    noise = np.random.default_rng(0).standard_normal((200, 120))
    columns = np.arange(120)
    z = Correlation(noise, scale=40, bias=3).links().z(columns, columns)[np.triu_indices(120, 1)]
    assert 0.01 < (z > 2).mean() < 0.04
    assert z.max() < 4.5


@pytest.mark.parametrize(("scale", "bias"), [(1e-4, 0), (1e3, -7), (1, np.linspace(0, 1, 23))])
def test_scale_and_bias_change_nothing(scale, bias):
    frame, truth = gaussian_groups(3, 5, 400, n_noise=8)
    assert_same_groups(Correlation(frame, scale, bias).parents(), truth)


@pytest.mark.parametrize("seed", range(5))
def test_noise_stays_unattached_beside_near_copies(seed):
    frame, truth = gaussian_groups(3, 6, 300, signal=6, n_noise=14, random_state=seed)
    assert_same_groups(Correlation(frame).parents(), truth)


@pytest.mark.parametrize("n_columns", [2, 20, 150])
def test_noise_gives_no_group(n_columns):
    noise = np.random.default_rng(1).standard_normal((300, n_columns))
    assert (Correlation(noise).parents() == -1).all()


def test_related_groups_stay_apart_until_there_is_no_room():
    frame, (low, high, _) = hierarchy((6, 2, 1), 4, 3000)
    assert_same_groups(Correlation(frame).parents(), low)
    assert_same_groups(Correlation(frame).parents(2), high[low])


def test_the_weakest_unrelated_group_is_dropped_for_lack_of_room():
    strong, truth = gaussian_groups(2, 4, 800, signal=2)
    weak, _ = gaussian_groups(1, 4, 800, random_state=1)
    parents = Correlation(np.hstack([weak, strong])).parents(2)
    assert_same_groups(parents, np.r_[[-1] * 4, truth])


@pytest.mark.parametrize("shape", [lambda n: (5, n // 5), lambda n: (n // 10, 10)])
def test_pairs_asked_for_grow_linearly_and_never_repeat(shape):
    totals = []
    for n_columns in (100, 500):
        frame, truth = gaussian_groups(*shape(n_columns), 300, signal=1.5)
        order = np.random.default_rng(0).permutation(n_columns)
        score = Correlation(frame.iloc[:, order])
        assert_same_groups(score.parents(), truth[order])
        assert set(score.asked.values()) == {1}
        assert {len(pair) for pair in score.asked} == {2}  # no column is scored against itself
        totals.append(len(score.asked))
    assert totals[1] < 7.5 * totals[0]


def test_the_screen_puts_curves_side_by_side_among_noise():
    frame, truth = curves(300)
    values = np.hstack([frame, np.random.default_rng(1).standard_normal((300, 200))])
    (order,) = Screen(values, 0).blocks(np.arange(224), 224)
    for group in range(4):
        assert np.ptp(np.argsort(order)[:24][truth == group]) == 5
