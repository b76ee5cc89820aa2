"""Each LDA program with its default priors on 20 Newsgroups: ``python -m benchmarks.defaults``.

All get the same training counts and one thread, and all are scored by the same code: held-out
perplexity under the model's own document prior, NPMI of the top ten words in the training
documents, and the NMI between each training document's top topic and its newsgroup.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import normalized_mutual_info_score
from threadpoolctl import threadpool_limits

from benchmarks import corpora, heldout
from dask_gpulda.model import quality

SWEEPS = 200


class Fitted(NamedTuple):
    topic_word: np.ndarray
    doc_topic_prior: np.ndarray | float
    #: Gives the training documents' topic shares; called after the clock has stopped.
    doc_topic: Callable[[], np.ndarray]


def fit_ours(train: sparse.csr_matrix, n_topics: int, seed: int, device: str) -> Fitted:
    from dask_gpulda import LDA

    lda = LDA(n_topics, max_iter=SWEEPS, random_state=seed, device=device, n_jobs=1).fit(train)
    return Fitted(lda.components_, lda.doc_topic_prior_, lambda: lda.transform(train))


def fit_tomotopy(
    train: sparse.csr_matrix, n_topics: int, seed: int, sweeps: int = SWEEPS
) -> Fitted:
    import tomotopy

    model = tomotopy.LDAModel(k=n_topics, seed=seed)
    for row in train:
        model.add_doc([str(column) for column in np.repeat(row.indices, row.data)])
    model.train(sweeps, workers=1)
    topic_word = np.full((n_topics, train.shape[1]), model.eta)
    columns = [int(word) for word in model.used_vocabs]
    topic_word[:, columns] = [model.get_topic_word_dist(k, False) for k in range(n_topics)]
    return Fitted(topic_word, model.alpha, lambda: [doc.get_topic_dist() for doc in model.docs])


def fit_gensim(train: sparse.csr_matrix, n_topics: int, seed: int, **options: int) -> Fitted:
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    corpus = list(Sparse2Corpus(train, documents_columns=False))
    words = {column: str(column) for column in range(train.shape[1])}
    model = LdaModel(corpus, n_topics, words, random_state=seed, **options)
    return Fitted(model.state.get_lambda(), model.alpha, lambda: model.inference(corpus)[0])


def fit_scikit_learn(train: sparse.csr_matrix, n_topics: int, seed: int) -> Fitted:
    from sklearn.decomposition import LatentDirichletAllocation

    model = LatentDirichletAllocation(n_topics, random_state=seed).fit(train)
    return Fitted(model.components_, model.doc_topic_prior_, lambda: model.transform(train))


PROGRAMS = {
    "ours-cpu": functools.partial(fit_ours, device="cpu"),
    "ours-cuda": functools.partial(fit_ours, device="cuda"),
    "tomotopy": fit_tomotopy,
    "gensim": fit_gensim,
    "gensim-10-passes": functools.partial(fit_gensim, passes=10, eval_every=0),
    "scikit-learn": fit_scikit_learn,
}


def labelled_split() -> tuple[heldout.Split, np.ndarray]:
    """The split of 20 Newsgroups, and the group of each training document."""
    groups, data = corpora.newsgroups()["group"], heldout.split(corpora.newsgroups_counts())
    # The split depends on the number of documents alone, so it deals row numbers in the same way.
    rows = heldout.split(np.arange(len(groups))[:, None]).train.toarray().ravel()
    kept = np.diff(data.train.indptr) > 0  # tomotopy drops empty documents
    return data._replace(train=data.train[kept]), groups.to_numpy()[rows][kept]


def measure(
    program: str, data: heldout.Split, groups: np.ndarray, n_topics: int, seed: int
) -> dict[str, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    fitted = PROGRAMS[program](data.train, n_topics, seed)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    top_columns = np.argsort(-fitted.topic_word, axis=1, kind="stable")[:, :10]
    prior = np.asarray(fitted.doc_topic_prior, dtype=np.float64)
    return {
        "perplexity": data.perplexity(fitted.topic_word, prior),
        "NPMI": quality.coherence(data.train, top_columns).mean(),
        "NMI": normalized_mutual_info_score(groups, np.argmax(fitted.doc_topic(), axis=1)),
        "CPU s": cpu,
        "wall s": wall,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    on_cpu = [name for name in PROGRAMS if name != "ours-cuda"]
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=on_cpu)
    parser.add_argument("--topics", type=int, default=128)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()

    (data, groups), results = labelled_split(), []
    for program in options.programs:
        PROGRAMS[program](data.train[:200], options.topics, 0)  # imports and compilation
        for seed in options.seeds:
            with threadpool_limits(1):
                figures = measure(program, data, groups, options.topics, seed)
            shown = ", ".join(f"{name} {value:.4g}" for name, value in figures.items())
            print(f"{program}, seed {seed}: {shown}", flush=True)
            results.append({"program": program, **figures})
    print(pd.DataFrame(results).groupby("program", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
