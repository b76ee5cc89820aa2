import numpy as np
import pytest

from dask_gpulda import LDA

SUBJECTS = {
    "space": "rocket orbit launch nasa moon satellite shuttle planet",
    "baking": "bread flour oven dough yeast butter sugar crust",
    "hockey": "puck goalie skate rink penalty playoff referee stick",
    "footer": "unsubscribe mailing preferences confidential recipient",
}


def mails(n_docs=240, seed=0, footers=True):
    """Each is on one of three subjects, and half have some words of a footer."""
    rng = np.random.default_rng(seed)
    *subjects, footer = (words.split() for words in SUBJECTS.values())
    return [
        " ".join([*rng.choice(subjects[doc % 3], 20), *rng.choice(footer, doc % 2 * 10 * footers)])
        for doc in range(n_docs)
    ]


@pytest.fixture(scope="session")
def fitted():
    """The topics are those of `SUBJECTS`, in order and by name. Shared: do not change it."""
    seeds = {name: words.split() for name, words in SUBJECTS.items()}
    settings = {"max_iter": 40, "n_init": 1, "average": True, "random_state": 0, "device": "cpu"}
    lda = LDA(4, doc_topic_prior=0.1, seed_words=seeds, **settings).fit(mails())
    assert lda.topic_names_ == list(SUBJECTS)
    return lda
