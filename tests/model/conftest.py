import numpy as np
import pytest

from dask_gpulda import LDA, CountVectorizer

SUBJECTS = [
    "orbit rocket launch moon satellite shuttle crew lunar probe comet",
    "goal match league coach season player score referee stadium trophy",
    "bread flour oven yeast butter dough crust sugar knead bake",
    "court judge jury trial verdict lawyer appeal witness statute plea",
]


@pytest.fixture(scope="session")
def texts():
    """240 documents, each mostly on one subject, then two that hold no word."""
    rng = np.random.default_rng(0)
    weights = 1 / np.arange(2, 12)
    weights /= weights.sum()

    def document(number):
        own = rng.choice(SUBJECTS[number % 4].split(), rng.integers(5, 30), p=weights)
        other = rng.choice(SUBJECTS[rng.integers(4)].split(), rng.integers(4), p=weights)
        return " ".join([*own, *other])

    return [document(number) for number in range(240)] + ["", "?"]


def fit(texts, device="cpu"):
    options = {"max_iter": 60, "evaluate_every": 10, "random_state": 0, "device": device}
    return LDA(
        4, doc_topic_prior=[0.1, 0.2, 0.3, 0.4], vectorizer=CountVectorizer(), **options
    ).fit(texts)


@pytest.fixture(scope="session")
def model(texts):
    """Shared by the tests: do not change it."""
    return fit(texts)


@pytest.fixture
def model_on_device(model, texts, device):
    return model if device == "cpu" else fit(texts, device)


@pytest.fixture(scope="session")
def counts(model, texts):
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(vocabulary=model.vocabulary_).transform(texts)
