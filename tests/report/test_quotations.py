"""Which documents the page quotes, and which parts of them."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dask_gpulda import LDA, CountVectorizer, inspection
from dask_gpulda.model.excerpts import quoted
from dask_gpulda.report import passages
from tests.report.pages import data_of, text_of

FOOTER = " ".join(f"sea{i}" for i in range(40))


@pytest.fixture(scope="module")
def letters():
    """Long documents on the sea and on land, and thirty that differ in one word."""
    rng = np.random.default_rng(0)
    varied = [
        " ".join(f"{subject}{i}" for i in rng.integers(200, size=70))
        for subject in ["sea", "land"] * 40
    ]
    return [*varied, *(f"{FOOTER} {FOOTER} sea{100 + i}" for i in range(30))]


@pytest.fixture(scope="module")
def lda(letters):
    options = {"max_iter": 40, "random_state": 0, "device": "cpu"}
    return LDA(2, vectorizer=CountVectorizer(), **options).fit(letters)


@pytest.fixture(scope="module")
def documents(lda, letters):
    return data_of(lda.report(X=letters))["documents"]


def test_near_copies_are_quoted_once_in_any_partitions(lda, letters, documents):
    typical = [quote for quotes in documents for quote in quotes if "copies" in quote]
    assert len(typical) == 6
    assert [quote["copies"] for quote in typical if quote["row"] >= 80] == [29]
    lazy = dd.from_pandas(pd.Series(letters), npartitions=11)
    assert data_of(lda.report(X=lazy))["documents"] == documents


def test_every_main_word_of_a_topic_is_in_one_of_its_passages(lda, documents):
    for words, quotes in zip(lda.top_words(180), documents, strict=True):
        said = set(re.findall(r"\w+", " ".join(map(text_of, quotes))))
        assert said >= set(words)
        assert len(quotes) < len(said) / 2


def test_words_have_the_topics_that_explain_gives_them(model):
    text = "The Rocket left its orbit, and then: bread, flour and a jury!"
    ((quote, *_), *_) = data_of(model.report(X=[text]))["documents"]
    expected = inspection.explain(model, text).dropna(subset="topic")
    coloured = [part for part in quote["parts"] if isinstance(part, list)]
    assert text_of(quote) == text
    assert coloured == [[text[row.start : row.end], row.topic] for row in expected.itertuples()]
    assert len({topic for _, topic in coloured}) > 1


def test_documents_without_words_are_never_quoted(model):
    documents = data_of(model.report(X=[None, "", "orbit moon"]))["documents"]
    assert [{quote["row"] for quote in quotes} for quotes in documents] == [{2}] * 4


def test_a_document_of_counts_shows_its_commonest_words():
    counts, words = sparse.csr_matrix([[1, 0, 0], [2, 0, 5]]), np.array(["a", "b", "c"])
    for corpus in (counts, counts.toarray(), counts.toarray().tolist()):
        assert quoted(corpus, np.array([1]), words) == ["c ×5, a ×2"]


def test_a_long_document_is_cut_between_words_if_it_has_any():
    texts = quoted(["lengthy words " * 999, "語" * 99_999], np.arange(2), None)
    assert list(map(len, texts)) == [10_001] * 2
    spaced, unspaced = (
        "".join(passages.coloured(passages.best_passage(text, []), [])) for text in texts
    )
    assert re.fullmatch("(lengthy words ){20,25}lengthy( words)?…", spaced)
    assert unspaced == "語" * 360 + "…"


def test_the_passage_is_that_with_most_of_the_topics_words():
    filler = "Nothing of note is said here. " * 30
    text = f"tide, tide, tide and tide. {filler}The ferry waits for the tide. {filler}"
    passage = passages.best_passage(text, [["tide"], ["ferry"]])
    assert re.fullmatch("Nothing.*The ferry waits for the tide.*", passage.text)
    assert passage.before == passage.after == "…"


def test_pairs_of_ideographs_that_overlap_are_shown_once():
    parts = passages.coloured(passages.Passage("と共産党の", "", ""), [(1, 3, 0), (2, 4, 0)])
    assert parts == ["と", ("共産", 0), ("党", 0), "の"]


def test_an_example_is_found_whatever_its_case_accents_or_form():
    text = f"{'partly ' * 30}the CAFÉ’s\n mice {'later ' * 30}共産党"
    found = passages.around(text, [["art"], ["cafe"], ["mouse", "mice"], ["産党"]])
    assert found[0] is None and found[3].endswith("later 共産党")
    assert all(re.fullmatch("…(partly )+the CAFÉ’s mice( later)+…", one) for one in found[1:3])
