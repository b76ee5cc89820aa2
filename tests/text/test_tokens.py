"""Both devices give the tokens that Python gives."""

from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer as Reference

from dask_gpulda.errors import InputError
from dask_gpulda.text import CountVectorizer, counting, default_vectorizer, unicode
from dask_gpulda.text.rules import Rules
from tests.text.support import AWKWARD, assert_counts_like, bags, in_plain_python, read_texts

CORPORA = ["20newsgroups.parquet", "de_10kgnad.csv.gz", "zh_xquad.parquet", "ja_jsquad.parquet"]
UNPRUNED = {"stop_words": None, "min_df": 1, "max_df": 1.0, "max_features": None}
BULK_PATTERNS = [
    r"(?u)\b\w+\b",
    r"\b[a-zA-Z]{3,}\b",
    r"[^\W\d_]+",
    r"\w+(?:['’-]\w+)*",
    r"\S+",
    r"\d+\.\d+|[]a-f[]{2}",
    r"\b(\w)\w*",
]
WHOLE_ROW_PATTERNS = [r"^\w+", r"\w+(?=,)", r"(?i)THE \w+", r"[^,]+", r"\w*", r"\Bo\B", r"(\w)\1"]


@pytest.fixture
def seen_by_python(monkeypatch):
    """The strings that are tokenised in Python rather than in bulk."""
    seen, original = [], Rules.tokens
    monkeypatch.setattr(Rules, "tokens", lambda *call: seen.append(call[1]) or original(*call))
    return seen


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"lowercase": False},
        {"strip_accents": "unicode"},
        {"strip_accents": "ascii", "lowercase": False},
        {"strip_accents": str.swapcase},
        {"stop_words": "english", "ngram_range": (1, 3)},
        {"stop_words": ["the", "größe"], "ngram_range": (2, 2)},
        {"min_df": 2},
        {"min_df": 0.05, "max_df": 0.1},
        {"max_df": 1},
        {"max_features": 4},
        {"binary": True},
        {"vocabulary": ["the", "absent", "größe", "dog"]},
        {"vocabulary": {"the": 1, "fox": 0}},
        {"vocabulary": {"the dog", "fox"}, "ngram_range": (1, 2)},
        {"analyzer": "char_wb", "ngram_range": (2, 3)},
        {"analyzer": "char", "strip_accents": "unicode"},
        {"analyzer": str.split},
        {"preprocessor": str.upper},
        {"tokenizer": str.split, "token_pattern": None, "ngram_range": (1, 2)},
        *({"token_pattern": pattern} for pattern in BULK_PATTERNS + WHOLE_ROW_PATTERNS),
    ],
)
def test_scikit_learns_parameters_give_its_counts(parameters, device):
    texts = [text for text in AWKWARD if text or parameters.get("token_pattern") != r"\w*"]
    assert_counts_like(Reference(**parameters), CountVectorizer(**parameters, device=device), texts)


@pytest.mark.parametrize(
    "overrides", [{}, {"ngram_range": (1, 2)}, {"lowercase": False}, {"strip_accents": "unicode"}]
)
def test_default_rules_in_bulk_equal_those_in_plain_python(overrides, device):
    vectorizer = default_vectorizer(**UNPRUNED, **overrides, device=device)
    assert_counts_like(in_plain_python(vectorizer), vectorizer, AWKWARD)


@pytest.mark.parametrize("name", CORPORA)
def test_real_corpora_give_pythons_tokens(name, corpus_file, device):
    texts = read_texts(corpus_file(name))[: None if device == "cuda" else 500]
    assert_counts_like(Reference(), CountVectorizer(device=device), texts)
    vectorizer = default_vectorizer(**UNPRUNED, device=device)
    assert_counts_like(in_plain_python(vectorizer), vectorizer, texts)


def test_every_character_of_the_first_planes_gives_pythons_tokens(device):
    codes = [*range(0xD800), *range(0xE000, 0x20100), *range(0x2F700, 0x2FA20)]
    texts = [f"A{chr(code)}b 中{chr(code)}国" for code in codes[:: 1 if device == "cuda" else 13]]
    assert_counts_like(Reference(), CountVectorizer(device=device), texts)
    vectorizer = default_vectorizer(**UNPRUNED, device=device)
    assert_counts_like(in_plain_python(vectorizer), vectorizer, texts)


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    texts=st.lists(st.text(st.sampled_from(sorted(set("".join(AWKWARD))) + [" "] * 30))),
    pattern=st.sampled_from([r"(?u)\b\w\w+\b", *BULK_PATTERNS]),
    switches=st.fixed_dictionaries(
        dict.fromkeys(
            ["lowercase", "normalize", "keep_marks", "cjk_bigrams", "drop_numbers"], st.booleans()
        )
    ),
    longest=st.integers(1, 2),
)
def test_any_text_gives_pythons_tokens(texts, pattern, switches, longest, device):
    texts = [*texts, "abc 3.14"]
    vectorizer = CountVectorizer(
        token_pattern=pattern, ngram_range=(1, longest), device=device, **switches
    )
    expected = [Counter(vectorizer.build_analyzer()(text)) for text in texts]
    assert bags(vectorizer, vectorizer.fit_transform(texts)) == expected


def test_batch_size_changes_nothing(device, monkeypatch):
    monkeypatch.setattr(counting._twin(device), "BATCH_BYTES", 100)
    ours = CountVectorizer(ngram_range=(1, 2), device=device)
    assert_counts_like(Reference(ngram_range=(1, 2)), ours, AWKWARD)


def test_python_sees_no_english_and_each_accented_word_once(device, seen_by_python):
    default_vectorizer(device=device).fit(["It's plain, 100% ASCII.", "Die Größe, so groß"] * 50)
    assert sorted(seen_by_python) == ["groß", "größe"]


@pytest.mark.parametrize("pattern", BULK_PATTERNS)
def test_usual_patterns_are_cut_in_bulk(pattern, device, seen_by_python):
    CountVectorizer(token_pattern=pattern, device=device).fit(["Abc def"] * 50)
    assert sorted(seen_by_python) == ["abc", "def"]


def test_only_the_row_with_a_capital_sigma_goes_whole_to_python(device, seen_by_python):
    CountVectorizer(device=device).fit(["plain text", "ΟΔΟΣ and more", "σοφός text"])
    assert sorted(seen_by_python) == ["ΟΔΟΣ and more", "σοφός"]


@pytest.mark.gpu
def test_english_and_chinese_stay_on_cudf(corpus_file, seen_by_python, monkeypatch):
    monkeypatch.delattr("dask_gpulda.text.cpu.split")
    for name, share in [("20newsgroups.parquet", 0.001), ("zh_xquad.parquet", 0.1)]:
        texts = read_texts(corpus_file(name))
        seen_by_python.clear()
        default_vectorizer(device="cuda").fit(texts)
        assert sum(map(len, seen_by_python)) < share * sum(map(len, texts))


def test_the_ranges_that_let_cudf_pair_ideographs_agree_with_unicode():
    def codes(ranges):
        return {code for first, last in ranges.items() for code in range(first, last + 1)}

    stable, unstable = codes(unicode.STABLE_HAN), codes(unicode.UNSTABLE_BESIDE_HAN)
    text = "".join(map(chr, sorted(stable)))
    assert unicode.normalize(text, True) == text and unicode.UNSPACED_RUN.fullmatch(text)
    others = {*range(0xD800), *range(0xE000, 0x40000), *range(0xE0000, 0xE1000)} - stable - unstable
    results = [unicode.normalize(chr(code), True) for code in others]
    assert all(results) and not unicode._HAN_CHARACTER.search("".join(results))


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Ｆｕｌｌ ﬁne cafe\u0301 CAFÉ co\u00adop", ["full", "fine", "café", "café", "coop"]),
        ("İstanbul", ["istanbul"]),
        ("1984 3.14 ٣٤ ___ mp3 3d", ["mp3", "3d"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("北京大学，iPhone手机", ["北京", "京大", "大学", "iphone", "手机"]),
        ("猫がｺﾝﾋﾟｭｰﾀを使用する", ["猫", "コンピュータ", "使用", "する"]),
        ("𠮷野家", ["𠮷野", "野家"]),
        ("ที่นี่ดี", ["ที่นี่", "นี่ดี"]),
        ("한국어 문장", ["한국어", "문장"]),
    ],
)
def test_default_tokens(text, tokens, device):
    vectorizer = default_vectorizer(**UNPRUNED, device=device)
    assert bags(vectorizer, vectorizer.fit_transform([text])) == [Counter(tokens)]


def test_one_word_fifty_thousand_times_is_counted(device):
    vectorizer = CountVectorizer(device=device)
    counts = vectorizer.fit_transform(["spam " * 50_000, "eggs"])
    assert bags(vectorizer, counts) == [{"spam": 50_000}, {"eggs": 1}]


@pytest.mark.gpu
def test_a_count_that_float32_would_round_is_refused():
    with pytest.raises(InputError, match="16,777,217 times"):
        CountVectorizer(device="cuda").fit(["ab " * (2**24 + 1)])


def test_a_lone_surrogate_separates_words_as_in_scikit_learn(device):
    assert_counts_like(Reference(), CountVectorizer(device=device), ["ab\udc80cd", "ef"])
