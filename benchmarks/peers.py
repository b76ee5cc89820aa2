"""Other programs, with the priors 50 / K and 0.01.

Each is a generator of (sweeps or passes so far, seconds so far, a function that gives the topics).
"""

import time

import numpy as np

BETA = 0.01


def _timed(step, topics, stops):
    seconds = done = 0
    for stop in stops:
        began = time.perf_counter()
        step(stop - done)
        seconds, done = seconds + time.perf_counter() - began, stop
        yield done, seconds, topics


def tomotopy(counts, n_topics, stops, threads=1, seed=0):
    import tomotopy as tp

    model = tp.LDAModel(k=n_topics, alpha=50 / n_topics, eta=BETA, seed=seed)
    model.optim_interval = 0
    names = np.arange(counts.shape[1]).astype(str).astype(object)
    for first, end in zip(counts.indptr, counts.indptr[1:], strict=False):
        if end > first:
            model.add_doc(
                np.repeat(names[counts.indices[first:end]], counts.data[first:end]).tolist()
            )
    model.train(0, workers=threads)

    def topics():
        found = np.full((n_topics, counts.shape[1]), BETA)
        rows = [model.get_topic_word_dist(topic, normalize=False) for topic in range(n_topics)]
        found[:, [int(word) for word in model.used_vocabs]] = rows
        return found

    return _timed(lambda sweeps: model.train(sweeps, workers=threads), topics, stops)


def scikit_learn(counts, n_topics, stops):
    from sklearn.decomposition import LatentDirichletAllocation

    options = {"total_samples": counts.shape[0], "batch_size": 2000, "random_state": 0}
    model = LatentDirichletAllocation(
        n_topics, doc_topic_prior=50 / n_topics, topic_word_prior=BETA, **options
    )
    return _timed(
        lambda passes: [model.partial_fit(counts) for _ in range(passes)],
        lambda: model.components_,
        stops,
    )


def gensim(counts, n_topics, stops):
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    corpus = list(Sparse2Corpus(counts, documents_columns=False))
    words = {column: str(column) for column in range(counts.shape[1])}
    options = {"alpha": 50 / n_topics, "eta": BETA, "eval_every": 0, "random_state": 0}
    models = []

    def refit(passes):  # `update` would count the corpus again, so each stop starts afresh
        models.append(LdaModel(corpus, n_topics, words, passes=passes, **options))

    for stop in stops:
        yield from _timed(refit, lambda: models[-1].state.get_lambda(), [stop])
