from corexq.common.permutation import permutation_p_value, reaches


def test_a_tie_lost_to_rounding_still_counts():
    assert reaches([0.3, 0.29, 0.4], 0.1 + 0.2).tolist() == [True, False, True]


def test_the_observed_value_counts_as_a_shuffle():
    assert permutation_p_value([0, 4, 99], 99).tolist() == [0.01, 0.05, 1]
