import numpy as np

from corexq.common.binning import bin_starts, bin_values, quantile_bins


def test_bins_are_equally_full_and_in_order():
    values = np.random.default_rng(0).permutation(100)
    np.testing.assert_array_equal(bin_values(values**3, 5), values // 20)


def test_equal_values_stay_together_though_bins_are_left_empty():
    assert bin_values(np.array([0] * 8 + [1, 2]), 5).tolist() == [2] * 8 + [4, 4]


def test_the_scale_of_the_weights_does_not_move_a_value_on_an_edge():
    counts = np.array([1] + [2] * 19 + [1])
    for scale in (1, 0.1, 1 / 3, 7e-5):
        assert quantile_bins(counts * scale, 20).tolist() == [*range(20), 19]


def test_many_columns_at_once_get_the_bins_of_each_alone():
    rng = np.random.default_rng(0)
    columns = [0.1 * rng.geometric(0.5, n) ** rng.integers(4) for n in rng.integers(1, 30, 200)]
    starts, shares = bin_starts(columns, 5)
    for own, first, found in zip(columns, starts, shares, strict=True):
        bins = quantile_bins(own, 5)
        assert (first - first[0]).tolist() == bins.searchsorted(range(5)).tolist()
        np.testing.assert_allclose(found, np.bincount(bins, own, 5), atol=1e-9)
