"""History, early stopping, callbacks, seed words and `partial_fit`."""

import numpy as np
import pytest
from scipy.special import gammaln
from sklearn.callback import ProgressBar

from benchmarks.timing import Watcher
from dask_gpulda import LDA
from dask_gpulda.errors import InputError
from tests.corpora import SUBJECTS, planted, same_model, texts, zipfian

FIXED = {"doc_topic_prior": 0.3, "topic_word_prior": 0.1, "random_state": 0}


@pytest.mark.parametrize("n_shards", [1, 2])
def test_history_holds_the_joint_log_likelihood_of_a_token(device, n_shards):
    """In a corpus whose documents share no word, the model's counts give `doc_topic` too."""
    counts = np.kron(np.eye(6, dtype=int), [5, 1, 9])
    lda = LDA(4, max_iter=6, evaluate_every=3, n_shards=n_shards, device=device, **FIXED)
    word_topic = lda.fit(counts).word_topic_.toarray()

    def log_polya(rows, prior):
        total = prior * rows.shape[1]
        norms = gammaln(rows.sum(axis=1) + total) - gammaln(total)
        return (gammaln(rows + prior) - gammaln(prior)).sum() - norms.sum()

    joint = log_polya(word_topic.T, 0.1) + log_polya(word_topic.reshape(6, 3, 4).sum(axis=1), 0.3)
    assert [entry["sweep"] for entry in lda.history_] == [3, 6]
    assert lda.history_[-1]["log_likelihood"] == pytest.approx(joint / counts.sum())
    assert lda.history_[-1]["tokens_per_second"] > 0


def test_perp_tol_stops_once_the_gain_is_small():
    lda = LDA(4, evaluate_every=2, perp_tol=0.01, **FIXED).fit(planted())
    gains = -np.expm1(-np.diff([entry["log_likelihood"] for entry in lda.history_]))
    assert lda.n_iter_ == lda.history_[-1]["sweep"] < 100
    assert gains[-1] < 0.01 <= gains[:-1].min()


def test_a_callback_watches_and_stops_a_fit():
    seen = []
    watcher = Watcher(lambda progress: seen.append(progress) or progress.sweep >= 10)
    lda = LDA(4, n_init=1, evaluate_every=5, **FIXED).set_callbacks(watcher).fit(planted())
    assert lda.n_iter_ == seen[-1].sweep == 10
    assert seen[-1].log_likelihood == lda.history_[-1]["log_likelihood"]
    assert same_model(lda, LDA(4, max_iter=10, **FIXED).fit(planted()))


def test_scikit_learns_own_progress_bar_works(capsys):
    LDA(4, max_iter=3).set_callbacks(ProgressBar()).fit(planted())
    assert "LDA - fit" in capsys.readouterr().out


@pytest.mark.parametrize("n_shards", [1, 2])
@pytest.mark.parametrize("topic", [0, 1, 2])
def test_seed_words_put_their_subject_at_the_topic_asked_for(device, topic, n_shards):
    options = {"seed_words": {topic: ["NASA", "orbit"]}, "n_shards": n_shards, "device": device}
    lda = LDA(3, max_iter=30, **options, **FIXED).fit(texts())
    assert set(lda.top_words(8)[topic]) == set(SUBJECTS["space"].split())
    assert lda.word_topic_.sum() == lda.n_tokens_ == 90 * 12


@pytest.mark.filterwarnings("error:these seed words")
@pytest.mark.parametrize(
    ("seed", "terms"),
    [
        ("October", ["october"]),
        ("New York", ["new", "york"]),
        ("图书馆", ["图书", "书馆"]),
        ("ve\u0301lo", ["vélo"]),
    ],
)
def test_a_seed_word_goes_through_the_rules_of_the_text(seed, terms):
    def fit(seeds):
        documents = ["In October, New York's 图书馆 lent a vélo", "bread flour oven"] * 9
        lda = LDA(3, max_iter=2, seed_words={1: seeds}, **FIXED)
        return lda.set_params(vectorizer__stop_words=None).fit(documents)

    assert same_model(fit([seed]), fit(terms))
    assert not same_model(fit([seed]), fit(terms[1:]))


def test_words_that_lead_many_topics_are_named_as_boilerplate():
    weights = np.column_stack([np.kron(np.eye(12), np.ones(10)), np.arange(12) < 8]) * [
        *[5] * 120,
        9,
    ]
    lda = LDA.from_topic_word(weights, [*(f"word{i}" for i in range(120)), "mln"])
    assert lda.boilerplate_words_ == ["mln"]


def test_an_unknown_seed_word_is_named_in_a_warning():
    with pytest.warns(UserWarning, match=r"\['zeppelin'\]"):
        LDA(3, max_iter=1, seed_words={0: ["moon", "zeppelin"]}).fit(texts())


@pytest.mark.parametrize("n_shards", [1, 2])
def test_partial_fit_keeps_topic_numbers_and_adds_the_new_counts(device, n_shards):
    lda = LDA(3, max_iter=30, n_shards=n_shards, device=device, **FIXED).partial_fit(texts())
    before = [set(words) for words in lda.top_words(8)]
    lda.partial_fit(texts(60, seed=1))
    assert [set(words) for words in lda.top_words(8)] == before
    assert lda.word_topic_.sum() == 150 * 12
    lda.partial_fit(texts(30, seed=2), decay=0.25)
    assert lda.word_topic_.sum() == pytest.approx((150 * 0.25 + 30) * 12)
    assert lda.word_topic_.min() >= 0


def test_a_small_update_leaves_the_learned_priors_alone():
    lda = LDA(3, max_iter=30, random_state=0).fit(texts())
    alpha, beta = lda.doc_topic_prior_.copy(), lda.topic_word_prior_
    lda.partial_fit(["moon rocket"])
    assert np.array_equal(lda.doc_topic_prior_, alpha)
    assert lda.topic_word_prior_ == beta


def test_partial_fit_grows_the_vocabulary_only_when_asked(tmp_path):
    LDA(3, max_iter=30, **FIXED).fit(texts(subjects=("space", "baking"))).save(tmp_path)
    old = LDA.load(tmp_path).vocabulary_
    assert LDA.load(tmp_path).partial_fit(texts(), count_again=True).vocabulary_ == old
    with pytest.warns(UserWarning, match="changed the meaning"):
        grown = LDA.load(tmp_path).partial_fit(texts(600), grow_vocabulary=True, count_again=True)
    assert old.items() < grown.vocabulary_.items()
    assert set(SUBJECTS["hockey"].split()) in [set(words) for words in grown.top_words(8)]
    assert grown.transform(["puck goalie rink"]).max() > 0.7


def test_partial_fit_matches_named_counts_by_word():
    lda = LDA(2, max_iter=2, **FIXED).fit([[1, 2]], vocabulary=["a", "b"])
    lda.partial_fit([[10, 20]], vocabulary=["c", "a"], grow_vocabulary=True)
    assert lda.vocabulary_ == {"a": 0, "b": 1, "c": 2}
    assert lda.word_topic_.sum(axis=1).ravel().tolist() == [[21, 2, 10]]


def test_a_failed_partial_fit_leaves_the_model_as_it_was():
    lda = LDA(3, max_iter=2, **FIXED).fit(zipfian())
    before = lda.word_topic_.toarray()
    for counts, options, message in [
        (zipfian(), {"decay": 0}, "decay"),
        (-zipfian(), {"decay": 0.5}, "Negative"),
        (zipfian(n_words=9), {}, "9 features"),
    ]:
        with pytest.raises(InputError, match=message):
            lda.partial_fit(counts, **options)
    assert np.array_equal(lda.word_topic_.toarray(), before)
