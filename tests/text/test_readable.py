"""Terms that people read: clean text, the spelling of each language, and the user's own lists."""

import warnings
from collections import Counter

import dask.bag as db
import dask.dataframe as dd
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer as Reference

from dask_gpulda.text import CountVectorizer, boilerplate, default_vectorizer, markup
from tests.text.support import bags, terms_in, words_of

TURKISH = (
    "Ankara'nın ışık ve IŞIK için bir Işık ile çok daha İyi bu KADIN gibi kadın Bursa’daki ama"
)


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("see http://bit.ly/a_b?c=d&amp;e, HTTPS://T.CO/xyz now", "see now"),
        ("at www.example.org or bit.ly/3xYz and pic.twitter.com/ab", "at or and"),
        ("wait...http://x.io awww.nice Amazon.com and/or", "wait awww nice amazon and or"),
        ("cs.cmu.edu, bbc.co.uk. ASP.NET end.coming", "cs cmu bbc asp net end coming"),
        ("s3://bucket/key file:///tmp/ab Www.Example.io checkhttp://t.co/ab", "check"),
        ("http://de.example/Größe_(Maß) http://пример.рф/путь josé@bücher.de ende", "ende"),
        ("<SCRIPT>if (aa<bb) go()</SCRIPT>one<style type='x'>.red{}</style>two", "one two"),
        ("the <script> tag, <style>.red{}</style> &ccaron;esky &AMP;", "the tag česky"),
        ("don´t it´s ½cup ①first за́мок رَحِيمٍۢ", "don it cup first замок رحيم"),
        ("write...jo.ann+tag@mail.example.com. [mailto:jo@example.com] @jo", "write jo"),
        ("访问https://example.cn/ab了解", "访问 了解"),
        ("good<br />bad<BR>ugly</p><!-- note --><?xml v?>", "good bad ugly"),
        ('<a\nhref="x y">link</a> <input checked type="box"> <td width=5>', "link"),
        ("if aa < bb and cc > dd, or ee<ff and gg>hh", "if aa bb and cc dd or ee ff gg hh and"),
        ("caf&eacute; &#x63;af&#233; fish&amp;amp;chips&nbsp;AT&T", "café café fish chips at"),
        ("&lt;stdio&gt; &bogus; &#138;koda", "stdio bogus škoda"),
        ("U.S. U.S (u.s.) U.S.A. Ph.D. U.S.-made", "u.s. u.s. u.s. u.s.a. ph.d. u.s. made"),
        ("J.K.Rowling end.Next С.Ш.А.", "j.k. rowling end next с.ш.а."),
        ("Wash™ Wash℠ Wash® №five note² CO₂", "wash wash wash five note co2"),
        ("كتاب كِتَاب كتـــاب שָׁלוֹם", "كتاب كتاب كتاب שלום"),
        (
            "inter-\nnational Grö- \r\n  ße co\xad\nop стра\u2010\nна",
            "international größe coop страна",
        ),
        ("anti-\nNato pre-\n\nwar 19-\nyear - \nend", "anti nato pre war year end"),
        ("annual (cid:3) budget(cid:12)(cid:127) (cid)", "annual budget cid"),
        ("late_x000D_\nbox_x000d__x000A_ agree-_x000D_\nment my_x0_", "late box agreement my_x0_"),
        ("hòa hoà THỦY thuỷ khỏe, quý hoàn põe Zoé", "hoà hoà thuỷ thuỷ khoẻ quý hoàn põe zoé"),
    ],
)
def test_default_terms(text, terms, device):
    assert terms_in([text], device) == [Counter(terms.split())]


def test_without_clean_markup_is_text():
    (terms,) = terms_in(["<br> U.S. bit.ly/ab &amp; Wash™"], "cpu", clean=False)
    assert set(terms) == {"br", "bit", "ly", "ab", "amp", "washtm"}


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a.",
        "<a ",
        "<a b ",
        "&amp",
        "<style>",
        "<style <",
        "a@",
        "www.",
        " ",
        "a-",
        "\n ",
        "_x000D",
        "(cid:1",
    ],
)
def test_cleaning_does_not_backtrack(unit):
    # Quadratic work would take many minutes, and so meet pytest's timeout.
    assert markup.Cleaning(True, True, True)("<a " + unit * 100_000 + " // @ end").endswith("end")


@pytest.mark.parametrize(
    ("language", "stop_words", "word"),
    [
        ("el", "ότι ήταν αλλά αυτό έχει όπως επίσης ΕΊΝΑΙ εδώ δηλαδή", "λιμάνι"),
        ("ro", "și şi ți același însă decât decît așa aşa încă își atât", "țară"),
        ("pl", "tą którą się", "miasto"),
        ("ur", "میں سے کا نہیں", "ملک"),
        ("it", "né poiché", "città"),
        ("vi", "của và", "hoà"),
        ("lt", "iš į dėl prieš jį šį yra", "miestas"),
        ("ru", "ещё еще её всё т.е.", "гавань"),
        ("ru", "это был", "москва"),
        ("uk", "або якщо щоб", "місто"),
        ("fr", "aujourd'hui quelqu’un lorsqu'elle", "état"),
        ("ar", "إلى الى فِي أيضا الآن", "كتاب"),
        ("en", "e.g. i.e.", "u.s."),
    ],
)
def test_a_stop_list_matches_todays_spelling(language, stop_words, word):
    assert words_of(default_vectorizer(stop_words=language), [f"{stop_words} {word}"]) == [word]


@pytest.mark.parametrize("stop_words", ["tr", "auto"])
def test_turkish_has_a_dotless_i_and_endings_after_an_apostrophe(stop_words, device):
    vectorizer = default_vectorizer(stop_words=stop_words, device=device)
    expected = [{"ankara": 1, "bursa": 1, "ışık": 3, "kadın": 2}]
    assert bags(vectorizer, vectorizer.fit_transform([TURKISH])) == expected
    saved = CountVectorizer.from_config(vectorizer.to_config(), vectorizer.get_feature_names_out())
    assert bags(saved, saved.transform([TURKISH])) == expected


def test_whatever_is_typed_for_an_apostrophe_opens_a_turkish_ending(device):
    text = " ".join(f"Muş{mark}taki" for mark in "'’‘`´ʼ")
    assert terms_in([text], device, stop_words="tr") == [{"muş": 6}]


def test_english_with_some_turkish_keeps_its_capital_i():
    english = "It is the one and only Internet that we have, and it is in the air for all of us"
    vectorizer = default_vectorizer()
    assert "internet" in words_of(vectorizer, [english, TURKISH])
    assert vectorizer.languages_ == ["en", "tr"]


@pytest.mark.parametrize("option", ["stop_words", "extra_stop_words"])
def test_listed_stop_words_mean_what_their_writer_meant(option, device):
    text = "October: we'll ride a new VE\u0301LO to New York, U.S., 图书馆。图书 york"
    listed = ["October", "we'll", "New York", "图书馆", "vélo", "U.S", "to"]
    with warnings.catch_warnings(action="error"):
        terms = terms_in([text], device, **{option: listed})
    assert terms == [{"ride": 1, "new": 1, "图书": 1, "york": 1}]


def test_a_stop_word_that_can_match_nothing_is_named():
    with pytest.warns(UserWarning, match=r"remove nothing: '1984', 'C\+\+'$"):
        default_vectorizer(extra_stop_words=["C++", "1984", "fine"], device="cpu").fit(["ab"])


def test_scikit_learns_settings_keep_its_stop_words_and_its_warning():
    results = []
    for make in (Reference, CountVectorizer):
        with pytest.warns(UserWarning, match="Your stop_words may be inconsistent"):
            results.append(make(stop_words=["The", "we'll"]).fit(["The end, we'll"]).vocabulary_)
    assert results[0] == results[1] == {"end": 0, "ll": 1, "the": 2, "we": 3}
    with warnings.catch_warnings(action="error"):
        CountVectorizer(stop_words=["the", "a", "we'll", "we", "ll"]).fit(["The end"])


def test_a_users_word_is_found_through_the_rules():
    vectorizer = default_vectorizer(phrases=["New York"], device="cpu")
    vectorizer.fit(["October in New York, by vélo", "图书馆 oil price"])
    meant = {"OCTOBER": ["october"], "New York": ["new york"], "ve\u0301lo": ["vélo"], "x": []}
    meant |= {"图书馆": ["图书", "书馆"], "the Oil price": ["oil", "price"]}
    assert {word: vectorizer.terms_of(word) for word in meant} == meant


@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 2)])
def test_ready_made_tokens_may_hold_stop_words(ngram_range):
    found = words_of(
        default_vectorizer(ngram_range=ngram_range), [["quality of life", "of", "aid"]]
    )
    assert found == ["aid", "quality of life"]


def test_token_lists_that_dask_made_strings_of_draw_a_warning():
    lists = [["back pain", "aid"], [], ["sensor"]]
    with pytest.warns(UserWarning, match="lists of tokens that were turned into strings"):
        CountVectorizer(device="cpu").fit(dd.from_pandas(pd.Series(lists), npartitions=1))
    with warnings.catch_warnings(action="error"):
        CountVectorizer(device="cpu").fit(db.from_sequence(lists, npartitions=1))
        CountVectorizer(device="cpu").fit(["['quoted'] and then prose", "[1] a citation"])


def test_boilerplate_is_in_a_quarter_of_the_topics():
    topics = [
        [f"own{i}"] + ["mln"] * (i < 18) + ["pct"] * (i < 8) + ["oil"] * (i < 7) for i in range(30)
    ]
    assert boilerplate(topics) == ["mln", "pct"]
    assert boilerplate([["oil"], ["oil"], ["gold"]]) == []
