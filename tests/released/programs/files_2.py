"""Follows release 2's inputs.md, text.md, other-tools.md and spgemm.md."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.pipeline import make_pipeline

from dask_gpulda import (
    LDA,
    CountVectorizer,
    LatentDirichletAllocation,
    default_vectorizer,
    read_corpus,
    write_shares,
)
from dask_gpulda.io import list_files, write_table
from dask_gpulda.spgemm import count_pairs, spgemm, transpose

texts = pd.read_parquet("news.parquet")["text"]

corpus = read_corpus("news.parquet", keep=["source"])
assert [file.url for file in list_files("news.parquet")] == [file.url for file in corpus.files]
vectorizer = default_vectorizer(phrases=True, extra_stop_words=["moon"])
lda = LDA(3, max_iter=10, vectorizer=vectorizer).fit(corpus)
assert "moon" not in lda.vocabulary_
write_shares(lda.transform(corpus, top=2), "topics.parquet", columns=corpus.columns)
assert {"source", "top_topic_1", "top_share_2"} < {*pd.read_parquet("topics.parquet")}
write_shares(lda.transform(corpus), "topics.csv")
assert [*pd.read_csv("topics.csv")] == ["top_topic", "topic_0", "topic_1", "topic_2"]
write_table(lda.topics_frame(n_words=2), "words.csv")
assert {"topic", "rank", "word", "probability", "count", "name"} <= {*pd.read_csv("words.csv")}
assert len(lda.to_mallet_keys("keys.txt").splitlines()) == 3

LDA(3, max_iter=10, vectorizer=default_vectorizer(tokenizer=str.split)).fit(texts).save("model/")
assert LDA.load("model/", tokenizer=str.split).transform(["moon rocket"]).shape == (1, 3)

counts = CountVectorizer(stop_words="english", min_df=5).fit_transform(texts)
assert LDA(n_components=3, learning_method="cvb0", max_iter=5).fit(counts).n_iter_ == 5
pipeline = make_pipeline(CountVectorizer(), LatentDirichletAllocation(3))
assert np.allclose(pipeline.fit_transform(texts).sum(axis=1), 1)
bag_of_words = LDA(2, max_iter=10).fit([[(0, 4)], [(1, 4)]] * 9, vocabulary={0: "oil", 1: "tea"})
assert bag_of_words.vocabulary_ == {"oil": 0, "tea": 1}
brought = LDA.from_topic_word([[9, 1], [1, 9]], ["oil", "tea"])
assert brought.transform(["tea tea"]).argmax() == 1

contains = csr_matrix([[1, 1, 0], [0, 1, 1]], dtype=bool)
assert spgemm(transpose(contains), contains).toarray()[1].tolist() == [1, 2, 1]
assert count_pairs(np.array([0, 0, 1]), np.array([2, 2, 0]), shape=(2, 3))[0, 2] == 2
