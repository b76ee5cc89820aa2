"""Both devices give the tokens that Python gives."""

from collections import Counter

import pytest
from sklearn.feature_extraction.text import CountVectorizer as Reference

from dask_gpulda.errors import InputError
from dask_gpulda.text import CountVectorizer, default_vectorizer
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.twins import twin_for
from tests.text.support import (
    AWKWARD,
    BULK_PATTERNS,
    UNPRUNED,
    assert_counts_like,
    bags,
    in_plain_python,
    read_texts,
)

CORPORA = ["20newsgroups.parquet", "de_10kgnad.csv.gz", "zh_xquad.parquet", "ja_jsquad.parquet"]
WHOLE_ROW_PATTERNS = [r"^\w+", r"\w+(?=,)", r"(?i)THE \w+", r"[^,]+", r"\w*", r"\Bo\B", r"(\w)\1"]


@pytest.fixture
def seen_by_python(monkeypatch):
    """The strings that are tokenised in Python rather than in bulk."""
    seen = []
    for name in ("tokens", "run_tokens"):
        method = getattr(Rules, name)
        spy = lambda rules, text, method=method: seen.append(text.strip()) or method(rules, text)  # noqa: E731
        monkeypatch.setattr(Rules, name, spy)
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


def test_portion_size_changes_nothing(device, monkeypatch):
    monkeypatch.setattr(twin_for(device), "portion_bytes", lambda limit: 100)
    ours = CountVectorizer(ngram_range=(1, 2), device=device)
    assert_counts_like(Reference(ngram_range=(1, 2)), ours, AWKWARD)


def test_python_sees_no_english_and_each_accented_word_once(device, seen_by_python):
    default_vectorizer(device=device).fit(["It's plain, 100% ASCII.", "Die Größe, so groß"] * 50)
    assert sorted(seen_by_python) == {"cpu": ["groß", "größe"], "cuda": []}[device]


@pytest.mark.parametrize("pattern", BULK_PATTERNS)
def test_usual_patterns_are_cut_in_bulk(pattern, device, seen_by_python):
    CountVectorizer(token_pattern=pattern, device=device).fit(["Abc def"] * 50)
    assert sorted(seen_by_python) == ["abc", "def"]


def test_a_capital_sigma_sends_only_its_word_to_python(device, seen_by_python):
    CountVectorizer(device=device).fit(["plain text", "ΟΔΟΣ and more"])
    assert seen_by_python == ["ΟΔΟΣ"]


@pytest.mark.gpu
@pytest.mark.parametrize("name", CORPORA)
def test_real_text_stays_on_the_gpu(name, corpus_file, seen_by_python):
    texts = read_texts(corpus_file(name))
    default_vectorizer(device="cuda").fit(texts)
    assert sum(map(len, seen_by_python)) < 0.01 * sum(map(len, texts))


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
        CountVectorizer(device="cuda").fit_transform(["ab " * (2**24 + 1)])


def test_a_lone_surrogate_separates_words_as_in_scikit_learn(device):
    assert_counts_like(Reference(), CountVectorizer(device=device), ["ab\udc80cd", "ef"])
