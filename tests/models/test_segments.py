"""One factor's states as segments, against planted latent classes."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score as ari

import corexq as cq


def latent_classes(n_classes, seed=0, n_rows=3000, n_columns=20):
    """The answers, each row's class, and the class that the true parameters make likeliest."""
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.full(4, 0.8), (n_classes, n_columns))
    priors = rng.dirichlet(np.full(n_classes, 10))
    classes = rng.choice(n_classes, n_rows, p=priors)
    answers = (rng.random((n_rows, n_columns, 1)) > chances[classes].cumsum(2)).sum(2)
    evidence = np.log(chances[:, np.arange(n_columns), answers]).sum(2).T + np.log(priors)
    return pd.DataFrame(answers + 1), classes, evidence.argmax(1)


@pytest.mark.parametrize("n_classes", [2, 3, 5, 8])
def test_the_number_of_classes_and_each_rows_class(n_classes):
    table, classes, best = latent_classes(n_classes)
    layer = cq.CorEx(1, n_states="auto").fit(table)
    assert layer.n_states_ == n_classes
    assert ari(classes, layer.predict(table)[:, 0]) > ari(classes, best) - 0.015
    segments = layer.segments(table)
    np.testing.assert_allclose(
        sorted(segments["share"]), sorted(np.bincount(classes) / 3000), atol=0.01
    )
    assert (segments["separation"] > 0.9).all() and (segments["certainty"] > 0.9).all()
