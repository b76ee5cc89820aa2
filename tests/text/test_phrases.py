"""Phrases and lemmas: what is learned, that it is the same however it is counted, and is saved."""

import json
import pickle
import random
import sys

import dask
import dask.bag as db
import numpy as np
import pytest

from dask_gpulda.errors import InputError
from dask_gpulda.text import CountVectorizer, default_vectorizer
from dask_gpulda.text.learning import collocations
from tests.text.support import PLANTED, bags, dense, read_texts, stories, terms_in


def reloaded(vectorizer):
    config = json.loads(json.dumps(vectorizer.to_config()))
    return CountVectorizer.from_config(config, vectorizer.get_feature_names_out())


def test_phrases_are_learned_and_replace_their_words(device):
    vectorizer = default_vectorizer(phrases=True, device=device)
    counts = vectorizer.fit_transform(stories())
    assert sorted(vectorizer.phrases_) == sorted(PLANTED)
    totals = dict(zip(vectorizer.get_feature_names_out(), dense(counts).sum(axis=0), strict=True))
    assert [totals[word] for word in [*PLANTED, "salt", "diner", "北京"]] == [30] * 7
    assert not {"interest", "england", "york", "art"} & set(totals)
    for copy in (vectorizer, reloaded(vectorizer), pickle.loads(pickle.dumps(vectorizer))):
        assert np.array_equal(dense(copy.transform(stories())), dense(counts))
        assert np.array_equal(dense(copy.count_partition(stories()[:9], "cpu")), dense(counts)[:9])


def test_phrases_are_the_same_for_any_partitions_and_buckets(device):
    whole = default_vectorizer(phrases=True, device="cpu")
    expected = dense(whole.fit_transform(stories()))
    parted = default_vectorizer(phrases=True, device=device)
    with dask.config.set({"gpulda.text.bucket-terms": 2000}):
        counts = parted.fit_transform(db.from_sequence(stories(), npartitions=9))
    assert parted.to_config()["phrases"] == whole.to_config()["phrases"]
    assert np.array_equal(dense(counts), expected)


def test_two_word_phrases_are_gensims(corpus_file, monkeypatch):
    gensim = pytest.importorskip("gensim.models.phrases")
    texts = read_texts(corpus_file("20newsgroups.parquet"))[:300]
    lists = list(map(default_vectorizer().build_analyzer(), texts))
    theirs = gensim.Phrases(lists, min_count=5, threshold=0.5, scoring="npmi", delimiter=" ")
    ours = CountVectorizer(phrases=True, device="cpu")
    # gensim has the score, and no rule for extensions or stock sentences.
    monkeypatch.setattr(collocations, "_FAR_COMMONER", np.inf)
    monkeypatch.setattr(collocations, "_NEARLY_ALL", np.inf)
    found = []
    choose = collocations.choose
    monkeypatch.setattr(collocations, "choose", lambda *call: found.extend(choose(*call)) or found)
    ours.fit(lists)
    pairs = {" ".join(words) for words in found if len(words) == 2}
    assert len(pairs) > 20 and pairs == set(theirs.export_phrases())


def phrases_among_filler(sentences, device):
    """Each sentence lies between random words, as often as given."""
    rng = random.Random(0)

    def filler():
        return " ".join(f"w{rng.randrange(2000)}" for _ in range(12))

    texts = [f"{filler()} {one} {filler()}" for one, n in sentences.items() for _ in range(n)]
    return set(default_vectorizer(phrases=True, max_df=1.0, device=device).fit(texts).phrases_)


def test_a_frequent_name_is_kept_before_its_rarer_extensions(device):
    sentences = {"bank": 900, "japan": 600, "Bank of Japan": 120, "Bank of Japan governor": 30}
    assert phrases_among_filler(sentences, device) == {"bank of japan"}


def test_a_rare_phrase_does_not_break_up_a_frequent_one(device):
    sentences = {"interest rates": 200, "carry interest rates ranging": 20}
    assert phrases_among_filler(sentences, device) == {"interest rates"}


def test_the_pieces_of_a_stock_sentence_are_no_phrases(device):
    stock = "This message is intended only for the named recipient at the New York office"
    sentences = {stock: 40, "New York": 40, "named": 200, "message": 200, "office": 200}
    assert phrases_among_filler(sentences, device) == {"new york"}


@pytest.mark.parametrize("options", [{"phrases": ["kitchen parking"]}, {"ngram_range": (1, 2)}])
def test_no_term_spans_a_sentences_or_a_blocks_end(options, device):
    apart = [". ", "! ", "。", "</li><li>", "<br>", "\n\n", "\r\n \r\n", "_x000D_\n_x000D_\n"]
    together = [" ", "\n", "</b> <i>"]
    found = terms_in(
        [f"kitchen{between}parking" for between in apart + together], device, **options
    )
    assert ["kitchen parking" in terms for terms in found] == [False] * 8 + [True] * 3


def test_an_ngram_crosses_a_hyphen_and_a_comma(device):
    (terms,) = terms_in(["long-term, 2 debt"], device, ngram_range=(2, 2))
    assert terms == {"long term": 1, "term debt": 1}


@pytest.mark.parametrize("function", [{"tokenizer": str.split}, {"preprocessor": str.lower}])
def test_a_blank_line_ends_a_phrase_under_a_users_function(function):
    texts = ["new york", "new\n\nyork"]
    found = terms_in(texts, "cpu", phrases=["new york"], **function)
    assert found == [{"new york": 1}, {"new": 1, "york": 1}]


def test_a_lemma_makes_no_stop_word_but_one_that_the_user_listed():
    pytest.importorskip("simplemma")
    spanish = terms_in(["los estados y el estado"], "cpu", stop_words="es", lemmatize=True)
    assert spanish == [{"estado": 2}]
    options = {"stop_words": "english", "extra_stop_words": ["report"], "keep_words": ["united"]}
    english = terms_in(["bills reports united"], "cpu", lemmatize=True, **options)
    assert english == [{"bills": 1, "united": 1}]


def test_a_phrase_that_is_pruned_gives_its_words_back():
    filler = [f"aa w{i} bb x{i} y{i} z{i} v{i} u{i}" for i in range(4)] + ["cc dd, " * 50]
    vectorizer = CountVectorizer(phrases=True, min_df=2, device="cpu")
    counts = vectorizer.fit_transform(["aa bb, " * 9, *filler])
    assert bags(vectorizer, counts)[0] == {"aa": 9, "bb": 9}


def test_given_phrases_pass_through_the_rules_and_the_first_longest_wins(device):
    phrases = ["New York", "new york times", "Times Square", "ha ha", "图书馆", "a" * 2 + " bb" * 5]
    texts = ["NEW\nYORK Times Square", "new york. Times Square", "new", "york ha ha ha ha ha"]
    assert terms_in([*texts, "去图书馆", "aa" + " bb" * 6], device, phrases=phrases) == [
        {"new york times": 1, "square": 1},
        {"new york": 1, "times square": 1},
        {"new": 1},
        {"york": 1, "ha ha": 2, "ha": 1},
        {"去图": 1, "图书馆": 1},
        {"aa bb bb bb bb bb": 1, "bb": 1},
    ]


def test_a_phrase_that_can_match_nothing_is_named():
    with pytest.warns(UserWarning, match="match nothing.*'St. Louis', 'oil'$"):
        default_vectorizer(phrases=["oil", "St. Louis", "oil price"], device="cpu").fit(["oil"])


def test_a_given_vocabulary_gives_the_phrases():
    vectorizer = default_vectorizer(phrases=True, vocabulary=["oil price", "oil"], device="cpu")
    assert dense(vectorizer.fit_transform(["oil price, oil"])).tolist() == [[1, 1]]


@pytest.mark.parametrize("lazy", [False, True])
def test_lemmas_fold_forms_before_pruning_and_outlive_the_library(lazy, monkeypatch):
    pytest.importorskip("simplemma")
    texts = ["The mice were running", "a mouse runs", "Meetings and a meeting in Texas", "Texas"]
    vectorizer = default_vectorizer(lemmatize=True, min_df=2, device="cpu")
    counts = vectorizer.fit_transform(db.from_sequence(texts, npartitions=2) if lazy else texts)
    expected = [{"mouse": 1, "run": 1}] * 2 + [{"texas": 1}] * 2
    assert bags(vectorizer, counts) == expected
    assert vectorizer.lemmas_ == {"mice": "mouse", "running": "run", "runs": "run"}
    grown = vectorizer.grown(["cities ran", "city"])
    assert bags(grown, grown.transform(["cities ran, mice"])) == [{"city": 1, "run": 1, "mouse": 1}]
    monkeypatch.setitem(sys.modules, "simplemma", None)
    assert bags(vectorizer, reloaded(vectorizer).transform(texts)) == expected
    with pytest.raises(InputError, match=r"dask-gpulda\[lemmas\]"):
        vectorizer.fit(texts)


def test_lemmas_are_those_of_the_language_found():
    pytest.importorskip("simplemma")
    text = "Hon och han har inte sett bilen, men bilarna är där med en bil som de ska ha"
    vectorizer = default_vectorizer(lemmatize=True, device="cpu")
    assert bags(vectorizer, vectorizer.fit_transform([text]))[0]["bil"] == 3


def test_german_nouns_do_not_become_verbs():
    pytest.importorskip("simplemma")
    text = "Land Länder Krieg Kriege Markt Haus Häuser betonte betonen"
    assert terms_in([text], "cpu", stop_words="de", lemmatize=True) == [
        {"land": 2, "krieg": 2, "markt": 1, "haus": 2, "betonen": 2}
    ]


def test_phrases_with_the_same_lemmas_become_the_commonest():
    pytest.importorskip("simplemma")
    texts = stories() + [text.replace("Rate", "Rates") for text in stories()[:70:7]]
    vectorizer = default_vectorizer(phrases=True, lemmatize=True, device="cpu").fit(texts)
    assert vectorizer.terms_of("Interest rates") == ["interest rate"]
    assert "interest rates" not in vectorizer.vocabulary_
