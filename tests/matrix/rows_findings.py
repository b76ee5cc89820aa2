"""The statistics of `inspection`."""

from dask_gpulda import inspection
from tests.matrix.table import DOCUMENTS, row


@row
def effects(s):
    corpus = s.corpus(keep=["subject", "day", "author"])
    return [
        inspection.effects(s.model, corpus, "subject + bs(day, df=4)", cluster="author"),
        inspection.effects(s.model, s.text, "subject * scale(score)", data=DOCUMENTS),
    ]


@row
def prevalence_trends_words_and_correlations(s):
    lda, corpus = s.model, s.corpus(keep=["subject", "day", "author"])
    dates = {"date_format": "%Y-%m-%d"}
    return [
        inspection.prevalence(lda, corpus, ["day", "subject"], "quarter", "author", **dates),
        inspection.trends(lda, s.text, s.frame["day"], cluster=s.frame["author"], **dates),
        inspection.words_by(lda, corpus, "day", "quarter", n_words=3, topics=[0, 2], **dates),
        inspection.correlations(lda, s.text),
    ]
