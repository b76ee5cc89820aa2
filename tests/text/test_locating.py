"""Each term's place in the text that the caller gave."""

import re

import pytest

from dask_gpulda.errors import InputError
from dask_gpulda.text import default_vectorizer


def places(text, **options):
    vectorizer = default_vectorizer(device="cpu", **options).fit([text])
    return [(text[t.start : t.end], t.term) for t in vectorizer.locate(text) if t.status == "known"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            '<a href="x">Caf&eacute;</a> x.org/oven ﬁne Wash™ U.S inter-\n national (cid:3)end',
            {},
            ["Caf&eacute;=café", "ﬁne=fine", "Wash=wash", "U.S=u.s."]
            + ["inter-\n national=international", "end=end"],
        ),
        (
            "İzmir ½ Straße cafe\u0301, ΟΔΟΣ co\xadop كِتَابٌ 😀 hòa",
            {},
            ["İzmir=izmir", "Straße=straße", "cafe\u0301=café", "ΟΔΟΣ=οδος", "co\xadop=coop"]
            + ["كِتَابٌ=كتاب", "hòa=hoà"],
        ),
        ("㈱ｺﾝﾋﾟｭｰﾀ東京都、猫", {}, ["ｺﾝﾋﾟｭｰﾀ=コンピュータ", "東京=東京", "京都=京都", "猫=猫"]),
        ("Ankara'nın IŞIK", {"stop_words": "tr"}, ["Ankara=ankara", "IŞIK=ışık"]),
        (
            "in New <b>York</b>, New. York",
            {"phrases": ["new york"]},
            ["New <b>York=new york", "New=new", "York=york"],
        ),
        ("Oil 12 prices. Gold", {"ngram_range": (2, 2)}, ["Oil 12 prices=oil prices"]),
        ("Red,Fox", {"tokenizer": re.compile(r"\w+").findall}, ["Red=red", "Fox=fox"]),
        (
            "Studies of ponies",
            {"tokenizer": lambda text: [w.replace("ies", "y") for w in text.split() if w != "of"]},
            ["Studies=study", "ponies=pony"],
        ),
        (
            "RE: Rocket fuel",
            {"preprocessor": lambda text: text[4:].lower()},
            ["Rocket=rocket", "fuel=fuel"],
        ),
    ],
)
def test_a_term_lies_where_it_was_written(text, options, expected):
    assert ["=".join(pair) for pair in places(text, **options)] == expected


def test_a_lemma_lies_where_its_form_does():
    pytest.importorskip("simplemma")
    assert places("The Mice ran", lemmatize=True) == [("Mice", "mouse"), ("ran", "run")]


def test_terms_that_are_not_counted_say_why():
    vectorizer = default_vectorizer(max_df=0.5, extra_stop_words=["mln"], device="cpu")
    vectorizer.fit(["wire oil", "wire gold"])
    assert [term.status for term in vectorizer.locate("the mln wire oil \ud800 zinc")] == [
        *["stop word"] * 2,
        *["too common", "known", "unknown"],
    ]
    assert vectorizer.locate("") == []


def test_ngrams_of_characters_are_refused():
    with pytest.raises(InputError, match="no words to locate"):
        default_vectorizer(analyzer="char", device="cpu").fit(["ab"]).locate("ab")
