"""Follows release 2's README, topics.md, tuning.md and report.md."""

import pandas as pd
from sklearn.callback import FitCallback

from dask_gpulda import LDA, choose_topics, read_corpus

frame = pd.read_parquet("news.parquet")
texts, today = frame["text"][:60].tolist(), frame["text"][60:].tolist()

news = read_corpus("news.parquet", keep=["published", "source"])
lda = LDA(n_components=3, max_iter=30, random_state=0).fit(news)
lda.set_topic_names({2: "Oil"}).save("model/", metadata={"owner": "desk"})
assert lda.topic_names_[2] == "Oil" and isinstance(lda.boilerplate_words_, list)
assert lda.components_.shape == (3, lda.n_features_in_) == lda.word_topic_.shape[::-1]

monthly = lda.shares_by(news, "published", period="month", names=True)
assert monthly["documents"].sum() == len(frame) and {"Oil", "without_topic"} < {*monthly}
assert len(lda.shares_by(news, ["published", "source"], period="quarter")) == 2
assert lda.shares_by(frame["text"], frame["source"]).index.tolist() == ["desk", "wire"]

assert lda.transform(texts).dtype == "float32" and lda.transform(texts, top=2).nnz == 120
assert [*lda.transform(frame["text"])] == ["topic_0", "topic_1", "topic_2"]
assert {"top_topic_1", "top_share_1", "top_name_1"} <= {*lda.transform(texts, top=1, names=True)}
typical = lda.typical_documents(texts, n=2, quote=True)
assert {"topic", "rank", "document", "share", "name", "row", "text"} <= {*typical}
assert {"rank", "document", "similarity", "row"} <= {*lda.similar_documents("moon", texts, n=2)}
assert lda.coherence(texts, "u_mass").shape == (3,) and 0 < lda.topic_diversity() <= 1
assert lda.perplexity(texts) > 1 > lda.score(texts)
assert "Oil" in lda.report("report.html", frame.text, groups=frame.source, dates=frame.published)

assert lda.drift(["violin sonata moon"] * 9).unknown_share > 0.1
new = LDA(3, max_iter=30, random_state=0).fit(today, start_from=lda)
assert new.match(lda)["other_topic"].tolist() == [0, 1, 2]

seeded = LDA(n_components=3, max_iter=30, random_state=0, seed_words={0: ["nasa", "orbit"]}).fit(
    texts
)
assert "nasa" in seeded.top_words(8)[0]
seeded.save("seeded/")
LDA.load("seeded/").partial_fit(today, decay=0.9, grow_vocabulary=True).save("seeded/")
assert LDA.load("model/").metadata_ == {"owner": "desk"}

assert (LDA(3, max_iter=20, n_init=2).fit(texts).stability_ >= 0.75).shape == (3,)
table, chosen = choose_topics(texts, candidates=[2, 3], max_iter=20)
assert len(table) == 2 and chosen.n_components in (2, 3)


class Deadline(FitCallback):
    def setup(self, estimator, context): ...
    def teardown(self, estimator, context): ...
    def on_fit_task_begin(self, estimator, context): ...

    def on_fit_task_end(self, estimator, context):
        return hasattr(context, "progress") and context.progress.seconds > 0


stopped = LDA(3, evaluate_every=5).set_callbacks(Deadline()).fit(texts)
assert stopped.n_iter_ < 100 and stopped.transform(today).shape == (30, 3)
