import numpy as np
import pytest
from scipy.stats import binomtest, chi2_contingency, fisher_exact

from corexq.analysis.shares import compare_shares
from corexq.inputs.design import Sample


def shares_of(found, sizes):
    present = np.concatenate([np.arange(n) < k for k, n in zip(found, sizes, strict=True)])
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return compare_shares(present[:, None], groups, Sample(np.ones(len(groups))))


def test_wilsons_interval_and_pearsons_test():
    shares = shares_of([30, 12, 20], [100, 80, 90])
    interval = binomtest(12, 80).proportion_ci(method="wilson")
    assert (shares.low[1, 0], shares.high[1, 0]) == pytest.approx(interval)
    assert shares.p_value[0] == pytest.approx(chi2_contingency([[30, 12, 20], [70, 68, 70]])[1])


def test_one_document_in_a_small_group_proves_little():
    assert chi2_contingency([[1, 10], [9, 990]], correction=False)[1] < 0.01
    exact = fisher_exact([[1, 10], [9, 990]])[1]
    assert shares_of([1, 10], [10, 1000]).p_value[0] == pytest.approx(exact, abs=0.02)


def test_no_documents_and_one_group():
    assert shares_of([0, 0], [50, 50]).p_value[0] == 1
    assert np.isnan(shares_of([5], [50]).q_value[0])


def test_weights_that_favour_a_topic_keep_the_error_rates():
    rng = np.random.default_rng(0)
    alarms, covered = [], []
    for _ in range(400):
        present = rng.random((600, 1)) < 0.1
        weights = rng.lognormal(0, 0.4, 600) * np.where(present[:, 0], 3, 1)
        shares = compare_shares(present, np.arange(600) % 2, Sample(weights, are_counts=False))
        alarms.append(shares.p_value[0] < 0.05)
        covered.append(shares.low[0, 0] < 0.25 < shares.high[0, 0])
    assert 0.02 < np.mean(alarms) < 0.08
    assert 0.92 < np.mean(covered) < 0.98
