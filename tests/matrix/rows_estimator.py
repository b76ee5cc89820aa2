"""Fitting, and what `LDA` does with a model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import LatentDirichletAllocation as TheirLDA

from dask_gpulda import LDA, CountVectorizer, LatentDirichletAllocation
from tests.matrix.table import COUNTS, WORDS, row


@row
def fit_and_transform(s):
    lda = s.lda(n_shards=2)
    return lda.fit_transform(s.text, None, normalize=False), lda


@row
def methods_and_schedules(s):
    fits = [
        s.lda(learning_method="gibbs-strict", n_processors=2, n_jobs=1),
        s.lda(learning_method="cvb", n_shards=2, schedule="allreduce", max_iter=2),
        s.lda(learning_method="cvb0", n_shards=2, transport="dask", max_iter=2),
        s.lda(n_shards=4, schedule="2x2", accumulator="dense", memory_limit="2GB", max_iter=2),
    ]
    return [lda.fit(s.counts, None, vocabulary=WORDS) for lda in fits]


@row
def priors_averages_and_stopping(s):
    priors = {"doc_topic_prior": [0.1, 0.2, 0.3], "topic_word_prior": 0.05, "average": True}
    lda = s.lda(max_iter=12, evaluate_every=2, perp_tol=0.05, verbose=1, **priors).fit(s.counts)
    return lda, [entry["log_likelihood"] for entry in lda.history_]


@row
def chains_seeds_and_a_start(s):
    seeded = s.lda(n_init=2, seed_words={0: ["bread"]}).fit(s.text)
    return seeded, s.lda().fit(s.text, start_from=s.model)


@row
def a_given_vectorizer(s):
    lda = s.lda(vectorizer=CountVectorizer(stop_words=["bread"])).fit(s.text)
    assert "bread" not in list(lda.vocabulary_) and "flour" in list(lda.vocabulary_)
    return lda


@row
def checkpoints(s):
    saving = {"checkpoint_dir": s.folder, "checkpoint_every": 2, "storage_options": {}}
    s.lda(n_shards=2, max_iter=2, **saving).fit(s.counts)
    return s.lda(n_shards=2, **saving).fit(s.counts)


@row
def updates(s):
    of_text = s.model.set_params(max_iter=3)
    of_text.partial_fit(s.text + " puck wombat", None, decay=0.5, grow_vocabulary=True)
    of_counts = s.lda().partial_fit(COUNTS[:9] * 2, vocabulary=WORDS).partial_fit(s.counts)
    return of_text, of_counts


@row
def forms_of_shares(s):
    lda = s.model.set_topic_names({1: "One"})
    shares = [lda.transform(s.text, top=2, names=True), lda.transform(s.text, normalize=False)]
    return shares, lda.set_output(transform="pandas").transform(s.text.to_bag())


@row(close=True)
def measures(s):
    lda = s.model
    windowed = lda.coherence(s.text, measure="c_v", n_words=4, window=5)
    scores = lda.score(s.text, None), lda.perplexity(s.text, sub_sampling=False)
    return windowed, lda.coherence(s.text), scores


@row(close=True)
def scikit_learns_estimator(s):
    theirs = {"learning_decay": 0.6, "learning_offset": 5.0, "batch_size": 9, "total_samples": 90}
    theirs |= {"mean_change_tol": 0.1, "max_doc_update_iter": 9}
    lda = s.lda(LatentDirichletAllocation, n_components=3, max_iter=0).fit(s.counts)
    return lda, lda.bound_, s.lda(max_iter=21, **theirs).fit(s.counts)


@row
def exports(s):
    lda = s.model
    lda.to_parquet(s.folder / "topics.parquet", n_words=3, storage_options={})
    return [
        pd.read_parquet(s.folder / "topics.parquet"),
        lda.to_mallet_keys(s.folder / "keys", n_words=3, storage_options={}),
        lda.top_words(n_words=3, ranking="distinctive"),
        lda.topics_frame(n_words=2),
        lda.topic_diversity(n_words=4),
        lda.topic_shares(),
        lda.get_feature_names_out(input_features=None),
        lda.match(other=lda),
    ]


@row(close=True)
def other_tools(s):
    lda = s.model
    theirs = TheirLDA(3, max_iter=1, random_state=0).fit(COUNTS)
    from_weights = LDA.from_topic_word(
        lda.components_, list(lda.vocabulary_), doc_topic_prior=0.2, vectorizer=lda.vectorizer_
    )
    return [
        from_weights.set_params(device=s.device).transform(s.text),
        LDA.from_sklearn(theirs, vectorizer=None).set_params(device=s.device).transform(s.counts),
        np.asarray(lda.to_pyldavis(s.text)["doc_topic_dists"]),
    ]


@row
def gensim_and_mallet(s):
    pytest.importorskip("gensim")
    lines = [f"{i} NA 0 {i % 2} {['puck', 'bread'][i % 2]} {i % 2}\n" for i in range(20)]
    heading = "#doc source pos typeindex type topic\n#alpha : 0.1 0.1 \n#beta : 0.01\n"
    (s.folder / "state").write_text(heading + "".join(lines))
    models = [
        LDA.from_gensim(s.model.to_gensim(), vectorizer=None),
        LDA.from_mallet(s.folder / "state", vectorizer=None, storage_options={}),
    ]
    return [lda.set_params(device=s.device).transform(s.text) for lda in models]


@row
def saved_and_loaded(s):
    s.lda().fit(s.text).save(s.folder, overwrite=True, metadata={"a": 1}, storage_options={})
    lda = LDA.load(s.folder, tokenizer=None, storage_options={})
    return lda, lda.metadata_, lda.transform(s.text)
