"""The chains that a fit chooses, the number of topics, and distinctive words."""

import warnings

from benchmarks.timing import Watcher
from dask_gpulda import choose_topics
from tests.matrix.table import WORDS, row


@row
def chosen_chains(s):
    lda = s.lda(n_init="auto", max_iter="auto").fit(s.text)
    return lda, lda.n_init_, lda.top_words(3, ranking="distinctive")


@row
def chosen_topics(s):
    options = {"max_iter": 4, "n_shards": 1, "random_state": 0, "device": s.device}
    callbacks = [Watcher(lambda progress: False)]
    with warnings.catch_warnings(action="ignore"):  # so few sweeps leave the choice in doubt
        found = choose_topics(s.counts, [3], vocabulary=WORDS, callbacks=callbacks, **options)
    return found.table.round(3), found.best
