"""`LabeledLDA` keeps each document to its labels' topics, and suggests labels for new text."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.model_selection import cross_val_score

from dask_gpulda import LDA, LabeledLDA, read_corpus
from dask_gpulda.errors import InputError
from dask_gpulda.sampling import row_learning
from dask_gpulda.variants import labeled
from tests.corpora import SUBJECTS, lazy, same_model, texts, zipfian

pytestmark = pytest.mark.filterwarnings("ignore:.*topics are empty")

NAMES = sorted(SUBJECTS)
TEXTS, LABELS = texts(90), list(SUBJECTS) * 30
NEW = ["the goalie and the puck", "flour, yeast and a rocket", "moon"]


def make(*topics, **options):
    return LabeledLDA(*topics, **{"max_iter": 10, "random_state": 0, "device": "cpu", **options})


@pytest.fixture(scope="module")
def tagged():
    return make(2, 1).fit(TEXTS, LABELS)


def test_a_label_is_the_same_as_a_number_and_as_text():
    numbers = [7, 10, 2] * 30
    lda = make().fit(TEXTS, numbers).partial_fit(texts(90, seed=1), list(map(str, numbers)))
    assert lda.classes_.tolist() == [2, 7, 10]
    assert lda.score(TEXTS, list(map(str, numbers))) == 1


def test_topics_belong_to_their_labels_and_bear_their_names(tagged):
    assert tagged.classes_.tolist() == NAMES
    assert tagged.topic_labels_ == [name for name in NAMES for _ in range(2)] + [None]
    assert tagged.topic_names_[:3] == ["baking 1", "baking 2", "hockey 1"]
    assert tagged.n_components == 7
    for label, words in zip(tagged.topic_labels_[:-1], tagged.top_words(20), strict=False):
        assert set(words) <= set(SUBJECTS[label].split())


def test_it_predicts_the_label_whose_topics_have_the_largest_share(tagged):
    shares = tagged.transform(NEW)[:, :6].reshape(3, 3, 2).sum(axis=2)
    assert tagged.predict_proba(NEW) == pytest.approx(shares / shares.sum(axis=1, keepdims=True))
    assert tagged.predict(NEW).tolist() == ["hockey", "baking", "space"]
    assert tagged.predict_proba([]).shape == (0, 3)
    assert tagged.score(NEW, [["hockey", "space"], "space", None]) == 0.5
    assert tagged.score(TEXTS) == -np.log(tagged.perplexity(TEXTS))


def test_predictions_come_in_the_container_of_the_documents(tagged):
    series = pd.Series(NEW, index=[7, 8, 9])
    for documents in (series, dd.from_pandas(series, 2)):
        labels, odds = tagged.predict(documents), tagged.predict_proba(documents)
        labels, odds = (one.compute() if documents is not series else one for one in (labels, odds))
        assert labels.to_dict() == {7: "hockey", 8: "baking", 9: "space"}
        assert odds.idxmax(axis=1).tolist() == labels.tolist()
    counts = lazy(tagged.vectorizer_.transform(NEW), [1])
    assert tagged.predict(counts).compute().tolist() == labels.tolist()
    assert tagged.predict_proba(counts).compute() == pytest.approx(odds.to_numpy())


@pytest.mark.parametrize(("n_labels", "n_free"), [(6, 0), (6, 20), (150, 2)])
@pytest.mark.parametrize("options", [{}, {"n_shards": 2, "doc_topic_prior": 1e-20}])
def test_no_token_is_ever_in_a_forbidden_topic(device, n_labels, n_free, options):
    """Each document has words of its own, which so show its topics. One is very long."""
    rng, n_docs = np.random.default_rng(0), 2 * n_labels
    counts = sparse.kron(sparse.eye(n_docs, dtype=int), [[3, 5, 2]], "lil").astype(int)
    counts[0, 0] = 5000
    tags = [[doc % n_labels, *rng.integers(n_labels, size=doc % 3 + 1)] for doc in range(n_docs)]
    tags[1] = None
    lda = make(1, n_free, max_iter=175, device=device, **options).fit(counts.tocsr(), tags)
    used = lda.model_.word_topic.toarray().reshape(n_docs, 3, -1).sum(axis=1)
    assert used.sum() == pytest.approx(counts.sum())
    for own, doc_topic in zip(tags, used, strict=True):
        assert own is None or set(np.flatnonzero(doc_topic[:n_labels])) <= set(own)


def test_a_few_labels_lead_the_unlabelled_documents_to_their_topics():
    lda = make(max_iter=30).fit(TEXTS, LABELS[:9] + [None, "", [], np.nan] * 20 + [pd.NA])
    assert lda.score(TEXTS, LABELS) == 1
    assert lda.topic_shares() == pytest.approx(1 / 3, abs=0.03)


def test_the_prior_of_labelled_documents_is_learned(device, monkeypatch):
    """Each label has one word. Most documents have both labels, in shares from Beta(2, 0.5)."""
    rng, learned, finish = np.random.default_rng(0), [], labeled._finished
    monkeypatch.setattr(row_learning.TableUpdate, "next_sweep", lambda _, sweep: sweep + 1)
    monkeypatch.setattr(labeled, "_finished", lambda *a: learned.append(a[-1]) or finish(*a))
    counts = np.vstack(
        [np.eye(2, dtype=int) * 900, rng.multinomial(9, rng.dirichlet([2, 0.5], 600))]
    )
    lda = make(max_iter=260, topic_word_prior=1e-3, device=device)
    lda.fit(counts, ["a", "b"] + [["a", "b"]] * 600)
    assert learned[0].coefficients == pytest.approx([2, 0.5], rel=0.25)


def test_it_holds_ten_thousand_labels(monkeypatch):
    monkeypatch.setattr("dask_gpulda.base.sample._MOST", 200)  # the baseline's documents
    counts = sparse.csr_matrix((np.full(10_000, 3), (range(10_000), np.arange(10_000) % 20)))
    lda = make(1, 1, max_iter=2).fit(counts, np.arange(10_000))
    assert lda.n_components == 10_001
    assert (lda.predict(counts[:20]) % 20).tolist() == list(range(20))


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        pd.Categorical,
        lambda labels: pd.Series(labels, dtype="string"),
        lambda labels: [{label} for label in labels],
        lambda labels: [(label, label, None) for label in labels],
        lambda labels: pa.array([[label] for label in labels]),
        lambda labels: pd.Series(
            [[label] for label in labels], dtype=pd.ArrowDtype(pa.list_(pa.string()))
        ),
        # Dask turns these lists into their text.
        lambda labels: dd.from_pandas(pd.Series([[label] for label in labels]), 4),
    ],
)
def test_labels_mean_the_same_in_any_container(tagged, form):
    assert same_model(make(2, 1).fit(TEXTS, form(LABELS)), tagged)


def test_whole_numbers_stay_whole_beside_a_null():
    lda = make().fit(TEXTS, pd.Series([10, 9, None] * 30))
    assert (lda.classes_.tolist(), lda.topic_names_) == ([9, 10], ["9", "10"])


def test_labels_may_be_a_kept_column(tagged, tmp_path):
    pd.DataFrame({"text": TEXTS, "tags": LABELS}).to_csv(tmp_path / "posts.csv", index=False)
    corpus = read_corpus(tmp_path / "posts.csv", keep=["tags"])
    assert same_model(make(2, 1).fit(corpus, "tags"), tagged)
    assert tagged.score(corpus, "tags") == 1


def test_labels_stay_with_their_documents_through_a_shuffle():
    frame = dd.from_pandas(pd.DataFrame({"text": TEXTS, "tag": LABELS, "key": range(90)}), 6)
    frame = frame.shuffle("key", ignore_index=True)
    lda = make().fit(frame["text"], frame["tag"])
    assert [len(words) for words in lda.top_words(20)] == [8, 8, 8]
    with pytest.raises(InputError, match="shuffles the documents or their labels"):
        make().fit(TEXTS, frame["tag"])


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (None, {}, "requires y"),
        (LABELS[:-1], {}, "90 documents, but labels.* for 89"),
        (pd.Series(LABELS)[::-1], {}, "two orders"),
        ([None] * 90, {}, "no document has a label"),
        ([0.5] * 90, {}, "whole number"),
        ([[1, 0], [0, 1]] * 45, {}, "not a matrix"),
        (["a", 1] * 45, {}, "mix text and numbers"),
        (pd.get_dummies(LABELS), {}, "one column"),
        (pd.get_dummies(LABELS, dtype=int).to_numpy().tolist(), {}, "not a matrix"),
        ("tags", {}, "no kept column"),
        (LABELS, {"topics_per_label": 20_000}, "60,000 topics"),
        (LABELS, {"n_free": -1}, "n_free"),
        (LABELS, {"learning_method": "cvb0"}, "'gibbs'"),
        (LABELS, {"seed_words": {"Oil": ["moon"]}}, "allow more topics"),
    ],
)
def test_bad_labels_are_refused_by_name(y, options, message):
    with pytest.raises(InputError, match=message):
        make(**options).fit(pd.Series(TEXTS), y)


def test_seed_words_go_to_a_label_or_name_a_free_topic():
    seeds = {"Rink": ["puck", "goalie", "skate", "rink"], "all": ["bread", "flour", "oven"]}
    lda = make(1, 2, max_iter=40, seed_words=seeds).fit(TEXTS, ["all"] * 90)
    assert lda.topic_names_[:2] == ["all", "Rink"]
    assert "bread" in lda.top_words(8)[0] and "puck" in lda.top_words(8)[1]


def test_an_update_keeps_the_labels_and_refuses_a_new_one():
    lda = make().partial_fit(TEXTS[::3], LABELS[::3], classes=NAMES)
    lda.set_topic_names({"space": "Sky"})
    lda.partial_fit([f"{text} moon" for text in TEXTS[::3]], LABELS[::3])
    assert lda.topic_names_ == ["baking", "hockey", "Sky"]
    assert lda.word_topic_.sum(axis=0).tolist() == [[0, 0, 30 * 25]]
    with pytest.raises(InputError, match="no topic for the label 'golf'"):
        lda.partial_fit(["moon"], ["golf"])
    with pytest.raises(InputError, match="same labels, topics_per_label"):
        lda.set_params(topics_per_label=2).partial_fit(["moon"], ["space"])


def test_it_starts_only_from_a_model_with_the_same_labels(tagged):
    assert make(2, 1).fit(TEXTS, LABELS, start_from=tagged).topic_labels_ == tagged.topic_labels_
    with pytest.raises(InputError, match="start_from must be a LabeledLDA"):
        make().fit(TEXTS, LABELS, start_from=LDA(3, max_iter=1).fit(zipfian()))


def test_scikit_learn_takes_it_for_a_classifier():
    order = np.argsort(LABELS)
    assert cross_val_score(make(), np.array(TEXTS)[order], np.array(LABELS)[order], cv=3).min() == 1
