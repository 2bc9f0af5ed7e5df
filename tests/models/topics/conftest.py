from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse

import corexq as cq

THEMES = {
    "space": "nasa orbit shuttle launch moon rocket satellite astronaut",
    "sport": "hockey team game season goal coach league playoff",
    "food": "bread cheese recipe oven butter flour sauce garlic",
    "money": "bank loan stock market price tax profit debt",
}


class Corpus(NamedTuple):
    counts: sparse.csr_array
    words: list[str]
    texts: list[str]
    truth: np.ndarray  # (n_documents, n_themes) boolean

    def themes_of(self, model):
        """For each topic, the position of the theme that its first six words share, or -1."""
        themes = [set(words.split()) for words in THEMES.values()]
        return [
            next((j for j, theme in enumerate(themes) if top and set(top) <= theme), -1)
            for top in model.topic_words(6)
        ]


def _plant(truth, seed=0):
    """Documents of very different lengths, in which a theme's words are 100 times as likely."""
    rng = np.random.default_rng(seed)
    words = " ".join(THEMES.values()).split() + [f"filler{i}" for i in range(200)]
    rates = np.hstack([np.repeat(truth, 8, 1) * 0.03 + 3e-4, np.full((len(truth), 200), 4e-3)])
    counts = rng.poisson(rates * rng.lognormal(3.7, 0.6, (len(truth), 1)))
    texts = [" ".join(rng.permutation(np.repeat(words, row))) for row in counts]
    return Corpus(sparse.csr_array(counts), words, texts, truth)


@pytest.fixture(scope="session")
def plant():
    return _plant


@pytest.fixture(scope="session")
def corpus():
    """Each document has each of the four themes with chance 1/4."""
    return _plant(np.random.default_rng(1).random((800, 4)) < 0.25)


@pytest.fixture(scope="session")
def model(corpus):
    return cq.TopicModel(4).fit(corpus.texts)
