"""In bulk, each twin finds the terms that the rules give in plain Python, whatever the text."""

import random
import shutil
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from dask_gpulda.base.devices import to_host
from dask_gpulda.text import CountVectorizer, counting, default_vectorizer, markup, settings
from dask_gpulda.text.config import Learned
from dask_gpulda.text.documents import to_arrow
from dask_gpulda.text.locating import locate
from dask_gpulda.text.phrases import BIN_MULTIPLIER, PhraseMembers
from dask_gpulda.text.terms import from_lists
from dask_gpulda.text.twins import twin_for
from tests.text.emulation import emulated_twin
from tests.text.support import AWKWARD, BULK_PATTERNS

SWITCHES = ["clean", "lowercase", "normalize", "keep_marks", "cjk_bigrams", "drop_numbers"]
MARKUP = (
    '< > </ /> <b <!- <? = =" " x=1 & &amp; amp; ; &#39; &#x4E2D; &#138; &#9; &# &eacute; &lt; '
    "&nbsp; &no; &#x1D400; &#55296; http:// HTTPS:// ftp:/ www. WWW. mailto: @ .com/ .ly .co/ "
    "<script> <STYLE </script> </Style> .com .co.uk s3:// Www. é ж × &ccaron; &Tab; &Afr; ` ´ ½ "
    "\u0301 - _ % : . . . . / U.S U.S. Ph.D. т.е a b I ab cd ef 42 ' ’ ™ ² 。 。 ． Ｕ 〇 "
    "<p> </LI> <i> <br/> <a- (cid: (cid:12) ) _x000D_ x001f_ _x00 \xad \u2010 ! ? … hò ÚY õ e y ａ "
    "\u064e \u0651 \u0640 \u0e31 \u0e49 \u0e39 \u05b8 \u0307 \u0323 \u1100 \u1161"
)
FRAGMENTS = [
    *MARKUP.split() * 3,
    *sorted(set("".join(AWKWARD))),
    *" ".join(AWKWARD[:-2]).split(),
    *" " * 150,
    *["\n", "-\n", "\r\n", "\x1e"] * 9,
]
PHRASES = ["ab cd", "cd ef", "ab cd ef ab", "ab ab", "U.S. ab", "中国人"]


@pytest.fixture(
    scope="module", params=["cpu", "kernels", pytest.param("cuda", marks=pytest.mark.gpu)]
)
def twin(request, tmp_path_factory):
    if request.param != "kernels":
        return twin_for(request.param)
    if not shutil.which("g++"):
        pytest.skip("g++ is needed to run the kernels on the host")
    return emulated_twin(tmp_path_factory.mktemp("kernels"))


def assert_bulk_equals_python(texts, rules, twin):
    expected = [Counter(rules.terms_of(text)) for text in texts]
    (lists,) = counting.tokenize(texts, rules, twin)
    table = counting.term_totals(counting.to_terms(lists, rules, twin), twin)
    words = table["term"].combine_chunks()
    counts = to_host(counting.count_portions([lists], rules, words, twin, "float32"))
    cells = list(zip(words.take(counts.indices).to_pylist(), counts.data.tolist(), strict=True))
    for text, wanted, first, end in zip(
        texts, expected, counts.indptr, counts.indptr[1:], strict=False
    ):
        assert dict(cells[first:end]) == wanted, text
    assert table["tokens"].to_pylist() == counts.sum(axis=0).A1.tolist()
    assert table["documents"].to_pylist() == counts.getnnz(axis=0).tolist()


def random_case(seed):
    """Texts of awkward fragments, and rules with most switches on."""
    rng = random.Random(seed)
    vectorizer = CountVectorizer(
        **{name: rng.random() < 0.75 for name in SWITCHES},
        token_pattern=rng.choice([r"(?u)\b\w\w+\b"] * 14 + BULK_PATTERNS),
        strip_accents=rng.choice([None] * 6 + ["unicode", "ascii"]),
        ngram_range=rng.choice([(1, 1), (1, 1), (1, 2), (2, 3)]),
        phrases=rng.choice([False, PHRASES]),
        extra_stop_words=rng.choice([None, ["ef", "cd ab"]]),
    )
    learned = Learned(version=rng.choice([1, 2, 3, 3, 3, 3]), turkish=rng.random() < 0.2)
    pools = [
        FRAGMENTS,
        [*MARKUP.split(), *" " * 8, *"\n" * 3],
        [
            "ab",
            "Cd",
            "é",
            "ж",
            "-",
            "-\n",
            "\n",
            " ",
            "\r",
            "\xad",
            "<b>",
            "<p>",
            "_x000D_",
            "\u2010",
        ],
        [*"のが東京都カー、，。Σa1'", "\u3099", "\u3040", "\u3080"],
        ["h", "th", "ò", "Ó", "ủ", "a", "e", "Y", "ａ", "\xad", "\u0301", " ", " ", ","],
        ["ab ", "cd ", "ef ", "U.S. ", ", ", "1 ", "é ", "中", ". ", "\n", "<p>"],
    ]
    sizes = (rng.choice([0, 3, 12, 12, 150]) for _ in range(60))
    texts = ["".join(rng.choices(rng.choice(pools), k=size)) for size in sizes]
    return texts, settings.all_rules(vectorizer, learned)


def test_located_terms_are_those_that_are_counted():
    for seed in range(25):
        texts, rules = random_case(seed)
        for text in texts:
            terms = rules.terms_of(text)
            located = locate(text, rules, set(terms), Learned())
            assert Counter(t.term for t in located if t.status == "known") == Counter(terms), text
            assert all(0 <= term.start < term.end <= len(text) for term in located), text


def test_any_text_under_any_rules(twin):
    for seed in range(60):
        assert_bulk_equals_python(*random_case(seed), twin)


@pytest.mark.parametrize("make", [CountVectorizer, default_vectorizer])
def test_every_character_of_the_first_planes(make, twin, request):
    codes = [*range(0xD800), *range(0xE000, 0x20100), *range(0x2F700, 0x2FA20), 0xE0100, 0x10FFFF]
    step = 1 if request.node.get_closest_marker("gpu") else 23
    texts = [f"A{chr(code)}b 中{chr(code)}国" for code in codes[::step]]
    assert_bulk_equals_python(texts, make()._rules, twin)


def test_only_inline_tags_lie_within_an_ngram(twin):
    inline = markup.INLINE_TAGS.split()
    texts = [f"aa</{name.upper()}>bb" for name in [*inline, "p", "li", "spa", "spans", "a-b"]]
    rules = default_vectorizer(ngram_range=(2, 2))._rules
    assert list(map(rules.terms_of, texts)) == [["aa bb"]] * len(inline) + [[]] * 5
    assert_bulk_equals_python(texts, rules, twin)


def test_a_long_document_is_cut_only_between_tokens(twin):
    link, tag = "http://x.org/" + "a" * 700, '<img alt="' + "word " * 100 + '">'
    flowers = "国の花が咲き、か\u3099東，" * 40
    text = f"{'x' * 1000} {link} {tag}{'北京大学。' * 90}{flowers}{'東京' * 300} "
    text += "U.S. " * 99 + "end"
    assert_bulk_equals_python(["", text, "", "ab" * 64, text], default_vectorizer()._rules, twin)


def test_sequences_are_counted_within_documents_and_between_gaps(twin):
    rng = random.Random(0)
    documents = [rng.choices([*"abcdex", None], k=rng.choice([0, 1, 2, 30])) for _ in range(99)]
    expected = Counter(
        int("".join(f"{'abcde'.index(word) + 1:04x}" for word in words), 16)
        for tokens in documents
        for n in (2, 3, 4)
        for words in zip(*(tokens[i:] for i in range(n)), strict=False)
        if {words[0], words[-1]} <= set("abc") and set(words) <= set("abcde")
    )
    lists = twin.bring(from_lists(documents))
    members = PhraseMembers(to_arrow(list("abcde")), np.ones(5), np.arange(5) < 3)
    bin_of = {key: key * BIN_MULTIPLIER >> 32 & 63 for key in expected}
    bins = np.bincount(list(bin_of.values()), list(expected.values()), 64)
    assert twin.bin_sequences(lists, members, 64).tolist() == bins.tolist()
    for wanted in (bins >= 0, bins > np.median(bins)):
        keys, counts = twin.sequences(lists, members, wanted)
        sifted = {key: count for key, count in expected.items() if wanted[bin_of[key]]}
        assert dict(zip(keys.tolist(), counts.tolist(), strict=True)) == sifted


def test_windows_lie_within_documents_and_between_gaps(twin):
    members = PhraseMembers(to_arrow(list("abcde")), np.ones(5), np.arange(5) < 3)
    documents = [list("abdeee"), list("ddab"), list("eeddcdabe"), [*"abdee", None, *"eabxeeee"]]
    keys = np.array([0x1_0002, 0x2_0001, 0x3_0004_0001_0002], np.uint64)
    lists = twin.bring(from_lists(documents * 3))
    bins = to_host(twin.bin_windows(lists, members, keys))
    assert bins.sum(axis=2).tolist() == [[3, 0, 0, 3, 3], [0] * 5, [0, 3, 3, 0, 0]]
    assert np.array_equal(
        bins, twin_for("cpu").bin_windows(from_lists(documents * 3), members, keys)
    )
    assert bins[0, 4].tolist() == bins[2, 2].tolist()  # the same window
    assert twin.bin_windows(lists, members, keys[:0]).shape[0] == 0


def test_strings_are_found_and_hashed_by_their_bytes(twin):
    strings = to_arrow(["skipped", "ab", "", "abc", "ab", "é"])[1:]
    assert to_host(twin.find(strings, to_arrow(["é", "ab", ""]))).tolist() == [1, 2, -1, 1, 0]
    numbers, distinct = twin.encode(pa.chunked_array([strings[:2], strings[:0], strings[2:]]))
    assert distinct.take(to_host(numbers)) == strings and len(distinct) == 4
    sums = twin.sums(numbers, pa.chunked_array([[1, 2, 4], [8, 16]]), 4)
    assert dict(zip(distinct.to_pylist(), sums, strict=True)) == {"ab": 9, "": 2, "abc": 4, "é": 16}
    hashes = twin.hashes(strings)
    assert hashes[0] == hashes[3] and len(set(hashes)) == 4
