import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.special import logsumexp
from scipy.stats import bernoulli, poisson

from corexq.engine.em import run_em
from corexq.engine.topics.family import Guidance, TopicFamily, TopicStats
from corexq.stream.batch import Batch
from corexq.stream.rows import Rows


def corpus():
    rng = np.random.default_rng(0)
    states = rng.random((400, 2)) < 0.3
    chances = np.hstack([0.03 + 0.5 * np.repeat(states, 5, axis=1), np.full((400, 30), 0.3)])
    present = rng.random(chances.shape) < chances
    assert present.any(axis=1).all()
    return present, torch.tensor(states, dtype=torch.float32)


def batch_of(present, weights=None):
    return Batch(sparse.csr_array(present), np.ones(len(present)) if weights is None else weights)


def family_of(given_length, strengths=None):
    strengths = torch.zeros(40, 0) if strengths is None else strengths
    barred = torch.zeros(40, strengths.shape[1] + 1, dtype=torch.bool)
    return TopicFamily(Guidance(strengths, barred, strengths.sign()), given_length)


@pytest.mark.parametrize("given_length", [True, False])
def test_pointwise_tc_is_the_likelihood_gain_of_the_mixture(given_length):
    present, states = corpus()
    family, batch = family_of(given_length), batch_of(present)
    topics = family.m_step(TopicStats.of(batch, states))
    assert topics.parents[:10].tolist() == [0] * 5 + [1] * 5

    exposure = present.sum(1) if given_length else np.ones(400)
    law = poisson if given_length else bernoulli
    expected = np.zeros((400, 2))
    for topic in range(2):
        words = present[:, topics.parents.numpy() == topic].astype(int)
        overall = words.sum(0) / exposure.sum()
        terms = []
        for member in (states[:, topic].numpy() == 0, states[:, topic].numpy() == 1):
            rate = (words[member].sum(0) + 0.5) / (exposure[member].sum() + 0.5 / overall)
            prior = (member.sum() + 0.5) / 401
            terms.append(np.log(prior) + law.logpmf(words, np.outer(exposure, rate)).sum(1))
        alone = law.logpmf(words, np.outer(exposure, overall)).sum(1)
        expected[:, topic] = logsumexp(terms, axis=0) - alone

    np.testing.assert_allclose(topics.pointwise_tc(batch), expected, atol=1e-4)
    np.testing.assert_allclose(family.e_step(batch, topics).tcs, expected.sum(0), rtol=1e-4)


@pytest.mark.parametrize("given_length", [True, False])
def test_em_raises_tc_from_a_poor_start(given_length):
    present, states = corpus()
    family, batch = family_of(given_length), batch_of(present)
    states[::2] = 0
    history = run_em(Rows.of(batch), family, family.m_step(TopicStats.of(batch, states)), 6).history
    assert history[-1] > history[0] + 0.05
    assert np.diff(history).min() > -1e-3


def test_sums_add_over_batches_and_skip_blank_documents():
    present, states = corpus()
    family, whole = family_of(True), batch_of(present)
    topics = family.m_step(TopicStats.of(whole, states))
    halves = batch_of(present[:150], np.full(150, 0.5))
    parts = Rows.of(halves, halves, batch_of(np.zeros((9, 40), bool)), batch_of(present[150:]))
    sums = parts.sum(family.e_step, topics)
    for added, direct in zip(sums, family.e_step(whole, topics), strict=True):
        np.testing.assert_allclose(added, direct, rtol=1e-4, atol=1e-4)


def test_a_word_anchored_twice_steers_both_topics_and_counts_once():
    present, states = corpus()
    batch, strengths = batch_of(present), torch.zeros(40, 2)
    strengths[0] = 5.0
    plain = family_of(True).m_step(TopicStats.of(batch, states))
    anchored = family_of(True, strengths).m_step(TopicStats.of(batch, states))
    assert (anchored.boosts[0] > 5).all()
    torch.testing.assert_close(anchored.pointwise_tc(batch), plain.pointwise_tc(batch))
