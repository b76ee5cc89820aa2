"""`LabeledLDA` and `CovariateLDA`."""

from dask_gpulda import CovariateLDA, LabeledLDA, inspection
from tests.matrix.table import DOCUMENTS, WORDS, row


@row
def labels(s):
    corpus = s.corpus(keep=["subject", "author"])
    tagged = s.lda(LabeledLDA, topics_per_label=2, n_free=1, n_shards=2, evaluate_every=2)
    shares = tagged.fit_transform(corpus, "subject", normalize=False)
    return [
        tagged,
        shares,
        tagged.predict(s.text),
        tagged.predict_proba(corpus),
        tagged.score(s.text, s.frame["subject"]),
        inspection.prevalence(tagged, corpus, "author"),
    ]


@row
def labels_in_updates(s):
    tags = s.frame.map_partitions(lambda part: part["subject"].where(part["score"] > -1))
    tagged = s.lda(LabeledLDA).partial_fit(
        s.counts, tags, vocabulary=WORDS, classes=DOCUMENTS["subject"]
    )
    again = s.lda(LabeledLDA).fit(s.counts, tags, vocabulary=WORDS, start_from=tagged)
    tagged.partial_fit(s.counts, tags, decay=0.5, grow_vocabulary=False, count_again=True)
    return tagged, again, tagged.predict(s.counts)


@row
def covariates(s):
    corpus, seeds = s.corpus(keep=["subject", "day", "score"]), {"Oven": ["bread"]}
    formula = "subject * score + bs(day, df=4)"
    varied = s.lda(CovariateLDA, n_components=3, formula=formula, coef_scale=2, seed_words=seeds)
    return [
        varied.fit_transform(corpus, None, covariates=None, normalize=False),
        varied,
        varied.coef_,
        varied.prior(s.frame, names=True),
        varied.transform(s.text, 2, covariates=s.frame, names=True, normalize=True, details=True),
        inspection.effects(varied, corpus, "subject"),
    ]


@row(close=True)
def covariates_of_counts(s):
    varied = s.lda(CovariateLDA, n_components=3, formula="author + score", n_shards=2)
    varied.fit(s.counts, None, covariates=DOCUMENTS, vocabulary=WORDS, start_from=s.model)
    return [
        varied,
        varied.transform(s.counts, covariates=DOCUMENTS),
        varied.score(s.counts, None, covariates=DOCUMENTS),
        varied.perplexity(s.counts, False, covariates=DOCUMENTS),
    ]
