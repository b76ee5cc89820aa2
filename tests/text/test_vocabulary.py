"""Which terms become words, however the corpus is partitioned."""

import dask
import dask.bag as db
import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer as Reference

from dask_gpulda.errors import InputError
from dask_gpulda.text import CountVectorizer, default_vectorizer
from dask_gpulda.text.learning import totals, vocabulary
from tests.text.support import dense, read_texts, words_of

GERMAN = "Der Hund und die Katze sind nicht in dem Haus, aber sie war mit ihm für eine Stunde da."
FRENCH = "Le chien et les chats ne sont pas dans la maison, mais ils étaient avec nous pour dîner."
ENGLISH = "The man and his son don't want the war, but they die for the state and its computer."


def zipf_texts(n_documents):
    numbers = np.random.default_rng(0).zipf(1.2, (n_documents, 30))
    return [" ".join(f"w{number}" for number in row) for row in numbers]


def test_ties_at_max_features_go_alphabetically():
    texts = ["zz zz yy cc", "bb xx aa"]
    assert words_of(CountVectorizer(max_features=3), texts) == ["aa", "bb", "zz"]


@pytest.mark.parametrize(("n_partitions", "bucket_terms"), [(3, 10**6), (7, 900), (20, 150)])
@pytest.mark.parametrize(
    "vectorizer",
    [
        CountVectorizer(min_df=2, max_df=0.3),
        CountVectorizer(max_features=333, ngram_range=(1, 2)),
        default_vectorizer(),
    ],
    ids=["limits", "ties", "default"],
)
def test_partitions_and_buckets_change_nothing(vectorizer, n_partitions, bucket_terms):
    texts = zipf_texts(200) + [GERMAN] * 30
    expected_words, expected = words_of(vectorizer, texts), dense(vectorizer.transform(texts))
    with dask.config.set({"gpulda.text.bucket-terms": bucket_terms}):
        counts = vectorizer.fit_transform(db.from_sequence(texts, npartitions=n_partitions))
    assert vectorizer.get_feature_names_out().tolist() == expected_words
    assert np.array_equal(dense(counts), expected)


def test_no_task_sees_more_than_a_bucket_of_the_raw_terms(monkeypatch):
    texts = [" ".join(f"id{i}x{j}" for j in range(500)) + " kept" for i in range(40)]
    rows = []

    def spy(task):
        return lambda tables, *rest: rows.append(sum(map(len, tables))) or task(tables, *rest)

    for module, name in ((totals, "sum_tables"), (vocabulary, "_shortlist")):
        monkeypatch.setattr(module, name, spy(getattr(module, name)))
    with dask.config.set({"gpulda.text.bucket-terms": 1000}):
        assert words_of(CountVectorizer(min_df=2), db.from_sequence(texts, npartitions=40)) == [
            "kept"
        ]
    assert 500 < max(rows) < 1200


def test_default_pruning_leaves_a_small_corpus_whole():
    assert words_of(default_vectorizer(), ["the apple pear", "an apple"]) == ["apple", "pear"]


def test_a_corpus_of_stop_words_is_not_emptied():
    assert words_of(default_vectorizer(), ["to be or not"]) == ["be", "not", "or", "to"]


def test_default_pruning_drops_rare_and_common_words_of_a_larger_corpus():
    texts = zipf_texts(8000)
    expected = Reference(min_df=5, max_df=0.5).fit(texts).get_feature_names_out().tolist()
    assert len(expected) > 1000 and "w1" not in expected
    assert words_of(default_vectorizer(), texts) == expected


def test_long_documents_keep_their_subject_and_lose_their_footer():
    rng = np.random.default_rng(0)
    words = [" ".join(f"w{n}" for n in rng.integers(3000, size=600)) for _ in range(60)]
    texts = [f"{text} {'congress ' * (2 + i % 5)} unsubscribe" for i, text in enumerate(words)]
    kept = words_of(default_vectorizer(), texts)
    assert len(kept) > 1000 and "congress" in kept and "unsubscribe" not in kept
    assert "congress" not in words_of(default_vectorizer(max_df=0.5), texts)


def test_english_keeps_the_words_of_a_ticket():
    kept = words_of(default_vectorizer(), ["the top up, its amount and the name on my call"])
    assert kept == ["amount", "call", "name", "top"]


@pytest.mark.parametrize("stop_words", ["auto", "english", "en", ["who", "up"]])
def test_keep_words_pass_every_list_and_limit(stop_words, device):
    texts = [f"{text} WHO" for text in zipf_texts(300)] + ["Top up once, rare"]
    limits = {"min_df": 2, "max_df": 0.5, "max_features": 10, "stop_words": stop_words}
    keep = ["WHO", "top up", "rare", "absent"]
    vectorizer = default_vectorizer(keep_words=keep, device=device, **limits)
    counts = dense(vectorizer.fit_transform(db.from_sequence(texts, npartitions=2)))
    assert len(vectorizer.vocabulary_) == 10 and "absent" not in vectorizer.vocabulary_
    saved = CountVectorizer.from_config(vectorizer.to_config(), vectorizer.get_feature_names_out())
    assert np.array_equal(dense(saved.transform(texts)), counts)
    columns = [saved.vocabulary_[word] for word in ("who", "top up", "rare")]
    assert counts[:, columns].sum(axis=0).tolist() == [300, 1, 1]
    assert "absent" in saved.grown(["absent"]).vocabulary_


def test_a_kept_word_that_is_no_token_is_named():
    with pytest.warns(UserWarning, match="keep nothing: '911'$"):
        words_of(default_vectorizer(keep_words=["911", "fine"]), ["call 911"])


def test_default_pruning_relaxes_to_the_commonest_rare_words():
    texts = zipf_texts(500)
    kept = words_of(default_vectorizer(), texts)
    assert len(kept) == 1000
    assert set(Reference(min_df=2, max_df=0.5).fit(texts).vocabulary_) < set(kept)


def test_a_limit_that_the_user_gives_is_never_relaxed():
    assert words_of(default_vectorizer(min_df=2), ["apple pear", "apple"]) == ["apple"]
    with pytest.raises(InputError, match="min_df=3"):
        words_of(default_vectorizer(min_df=3), ["apple pear", "apple"])


def test_english_keeps_words_that_other_languages_stop():
    vectorizer = default_vectorizer()
    assert words_of(vectorizer, [ENGLISH]) == [
        "computer",
        "die",
        "man",
        "son",
        "state",
        "want",
        "war",
    ]
    assert vectorizer.languages_ == ["en"]


def test_a_mixed_corpus_loses_the_stop_words_of_each_language():
    vectorizer = default_vectorizer()
    kept = words_of(vectorizer, [GERMAN, FRENCH])
    assert kept == ["chats", "chien", "dîner", "haus", "hund", "katze", "maison", "stunde"]
    assert sorted(vectorizer.languages_) == ["de", "en", "fr"]


def test_hindi_words_keep_their_marks_and_lose_the_stop_words():
    kept = words_of(default_vectorizer(), ["भारत एक देश है और इसकी राजधानी दिल्ली में है, लेकिन मुंबई भी"])
    assert kept == ["दिल्ली", "देश", "भारत", "मुंबई", "राजधानी"]


def test_a_few_chinese_sentences_lose_the_pairs_with_a_particle():
    kept = words_of(default_vectorizer(), ["北京是中国的首都", "他们的目的是了解历史"])
    assert kept == ["中国", "了解", "北京", "历史", "目的", "解历", "首都"]


def test_extra_stop_words_go_beside_those_of_the_language():
    vectorizer = default_vectorizer(extra_stop_words=["Mr", "HTTP"])
    assert words_of(vectorizer, ["the http link of MR Smith"]) == ["link", "smith"]
    assert {"the", "mr"} <= vectorizer.get_stop_words()


def test_named_languages_follow_the_other_settings():
    vectorizer = CountVectorizer(stop_words="de", strip_accents="unicode", lowercase=False)
    assert words_of(vectorizer, [GERMAN]) == ["Haus", "Hund", "Katze", "Stunde"]


def test_ngrams_that_hold_a_languages_stop_word_are_dropped():
    vectorizer = default_vectorizer(ngram_range=(2, 2))
    assert words_of(vectorizer, ["the space shuttle and orbit"]) == ["space shuttle"]


@pytest.mark.parametrize(
    ("name", "language", "wanted", "unwanted"),
    [
        ("de_10kgnad.csv.gz", "de", {"österreich", "regierung", "euro"}, {"und", "für", "2015"}),
        ("zh_xquad.parquet", "zh", {"美国", "大学", "政府"}, {"的一", "一个", "可以"}),
        ("ja_jsquad.parquet", "ja", {"日本", "政府", "アメリカ"}, {"して", "れた", "の日"}),
    ],
)
def test_real_corpora_get_content_words(name, language, wanted, unwanted, corpus_file):
    texts = read_texts(corpus_file(name))
    vectorizer = default_vectorizer()
    kept = set(words_of(vectorizer, texts))
    assert vectorizer.languages_ == ["en", language]
    assert wanted <= kept and not unwanted & kept
    assert np.median([len(word) for word in kept]) < 10
    assert vectorizer.transform(texts).getnnz(axis=1).min() > 0


@pytest.mark.parametrize("lazy", [False, True])
def test_grown_appends_new_words_that_pass_the_pruning(lazy, device):
    old = CountVectorizer(min_df=2, device=device).fit(["pear plum", "pear plum"])
    texts = ["apple plum once", "apple plum plum"]
    new = old.grown(db.from_sequence(texts, npartitions=2) if lazy else texts)
    assert old.vocabulary_ == {"pear": 0, "plum": 1}
    assert new.vocabulary_ == {"pear": 0, "plum": 1, "apple": 2}
    counts = new.transform(texts)
    assert dense(counts).tolist() == [[0, 1, 1], [0, 2, 1]]
    assert counts.indices.tolist() == [1, 2, 1, 2]


@pytest.mark.parametrize("limits", [{}, {"min_df": 0.002, "max_df": 0.5}], ids=["auto", "shares"])
def test_a_small_update_prunes_as_the_first_fit_did(limits):
    first = default_vectorizer(device="cpu", **limits)
    first.fit([f"w{i % 300} x{i % 301} y{i % 302} z{i % 303} newswire" for i in range(2000)])
    saved = CountVectorizer.from_config(first.to_config(), first.get_feature_names_out())
    day = ["blockade newswire"] * 6 + ["blockade"] * 20 + ["harbuor"] * 1 + ["w1"] * 3
    for old in (first, saved):
        assert set(old.grown(day).vocabulary_) - set(old.vocabulary_) == {"blockade"}


def test_grown_remembers_the_language_and_may_add_nothing():
    old = default_vectorizer(device="cpu").fit([GERMAN])
    assert old.grown(["und die"]).vocabulary_ == old.grown([]).vocabulary_ == old.vocabulary_
    assert set(old.grown([FRENCH]).languages_) == {"en", "de", "fr"}
    assert old.languages_ == ["en", "de"]
