"""A vectorizer's parameters, and the check of them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer as _Base

from dask_gpulda.errors import InputError
from dask_gpulda.text.rules import DEFAULT_PATTERN, compile_pattern

#: What `default_vectorizer` turns on.
SWITCHES = ["clean", "normalize", "keep_marks", "cjk_bigrams", "drop_numbers"]


class BaseVectorizer(_Base):
    """Holds the parameters of `CountVectorizer`, whose docstring explains them."""

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        strip_accents: str | Callable[[str], str] | None = None,
        lowercase: bool = True,
        preprocessor: Callable[[Any], str] | None = None,
        tokenizer: Callable[[str], Iterable[Any]] | None = None,
        stop_words: str | Collection[str] | None = None,
        token_pattern: str | None = DEFAULT_PATTERN,
        ngram_range: tuple[int, int] = (1, 1),
        analyzer: str | Callable[[Any], Iterable[str]] = "word",
        max_df: float | str = 1.0,
        min_df: float | str = 1,
        max_features: int | None = None,
        vocabulary: Mapping[str, int] | Iterable[str] | None = None,
        binary: bool = False,
        dtype: Any = np.int64,
        extra_stop_words: Collection[str] | None = None,
        normalize: bool = False,
        keep_marks: bool = False,
        cjk_bigrams: bool = False,
        drop_numbers: bool = False,
        device: str = "auto",
        clean: bool = False,
        phrases: bool | Collection[str] = False,
        lemmatize: bool = False,
        keep_words: Collection[str] | None = None,
    ) -> None:
        super().__init__(
            input=input,
            encoding=encoding,
            decode_error=decode_error,
            strip_accents=strip_accents,
            lowercase=lowercase,
            preprocessor=preprocessor,
            tokenizer=tokenizer,
            stop_words=stop_words,
            token_pattern=token_pattern,
            ngram_range=ngram_range,
            analyzer=analyzer,
            max_df=max_df,
            min_df=min_df,
            max_features=max_features,
            vocabulary=vocabulary,
            binary=binary,
            dtype=dtype,
        )
        self.extra_stop_words = extra_stop_words
        self.normalize = normalize
        self.keep_marks = keep_marks
        self.cjk_bigrams = cjk_bigrams
        self.drop_numbers = drop_numbers
        self.device = device
        self.clean = clean
        self.phrases = phrases
        self.lemmatize = lemmatize
        self.keep_words = keep_words

    def __sklearn_clone__(self) -> Self:
        # Functions are shared: a copy of a spaCy pipeline is slow, and one of jieba's impossible.
        functions = {k: v for k, v in self.get_params(deep=False).items() if callable(v)}
        plain = copy.copy(self).set_params(**dict.fromkeys(functions))
        return _Base.__sklearn_clone__(plain).set_params(**functions)


_Test = Callable[[Any], bool]


def _is(*kinds: type) -> _Test:
    return lambda value: isinstance(value, kinds)


def _among(*names: str | None) -> _Test:
    return lambda value: isinstance(value, str | None) and value in names


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral) and 0 <= float(value) <= 1


def _is_range(value: Any) -> bool:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return is_pair and all(map(_is_count, value)) and value[0] <= value[1]


_NONE, _BOOLEAN, _LIST = _among(None), _is(bool, np.bool_), _is(list, tuple, set, frozenset)
_LIMIT = ("a number of documents, a share from 0.0 to 1.0, or 'auto'", _is_count, _is_share)

#: What each parameter must be, in words, and the tests of which one must pass.
_ALLOWED: dict[str, tuple[Any, ...]] = {
    "input": ("'content', 'filename' or 'file'", _among("content", "filename", "file")),
    "encoding": ("a string", _is(str)),
    "decode_error": ("'strict', 'ignore' or 'replace'", _among("strict", "ignore", "replace")),
    "strip_accents": (
        "'ascii', 'unicode' or a function",
        _among("ascii", "unicode", None),
        callable,
    ),
    "analyzer": (
        "'word', 'char', 'char_wb' or a function",
        _among("word", "char", "char_wb"),
        callable,
    ),
    "token_pattern": ("a string", _is(str), _NONE),
    "stop_words": ("a string or a list of words", _is(str), _LIST, _NONE),
    "phrases": ("True, False or a list of phrases", _is(bool), _LIST),
    "ngram_range": ("(m, n) with 1 <= m <= n", _is_range),
    "max_features": ("a whole number of at least 1", _is_count, _NONE),
    "vocabulary": ("a collection of words", _is(Iterable), _NONE),
    "device": ("'auto', 'cuda' or 'cpu'", _among("auto", "cuda", "cpu")),
    **dict.fromkeys(["min_df", "max_df"], (*_LIMIT, _among("auto"))),
    **dict.fromkeys(["extra_stop_words", "keep_words"], ("a list of words", _LIST, _NONE)),
    **dict.fromkeys(["preprocessor", "tokenizer"], ("a function", callable, _NONE)),
    **dict.fromkeys([*SWITCHES, "lowercase", "binary", "lemmatize"], ("True or False", _BOOLEAN)),
}


def check(given: BaseVectorizer) -> None:
    """Names the first parameter that is wrong."""
    for name, (meaning, *tests) in _ALLOWED.items():
        value = getattr(given, name)
        if not any(test(value) for test in tests):
            raise InputError(f"{name} must be {meaning}, not {value!r:.80}")
        holds_words = _LIST in tests and _LIST(value)
        if holds_words and not all(isinstance(word, str) for word in value):
            raise InputError(f"{name} must hold only strings")
    if given.analyzer == "word" and given.tokenizer is None:
        compile_pattern(given.token_pattern)
