"""The scikit-learn transformer: parameters and conventions, and no algorithm."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.feature_extraction.text import CountVectorizer as _Base
from sklearn.utils._param_validation import StrOptions

from dask_gpulda.base.devices import DeviceName, Sparse, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.text import config as saved
from dask_gpulda.text import counting
from dask_gpulda.text.execution import count_dtype, open_corpus
from dask_gpulda.text.rules import DEFAULT_PATTERN, Rules, compile_pattern, preprocess
from dask_gpulda.text.stop_words import NO_STOP_WORDS, StopList, named_languages
from dask_gpulda.text.vocabulary import NOTHING_SEEN, Pruning, Seen, ordered_words, require_words


class CountVectorizer(_Base):
    """Counts the words of each document, with cuDF or Arrow, on Dask or in this process.

    Takes the parameters of :class:`sklearn.feature_extraction.text.CountVectorizer` and gives its
    vocabulary and counts, except that ties at `max_features` go alphabetically. A document is a
    string, a list of tokens (taken as they are), or null. Eager input gives a CSR matrix, and Dask
    input a Dask array with one CSR block a partition.

    Parameters
    ----------
    stop_words : str or collection of str, optional
        As in scikit-learn; or language codes such as "de" or "de,fr"; or "auto", for the
        languages that the corpus is found to be in.
    extra_stop_words : collection of str, optional
        Words to leave out as well as `stop_words`; lowered and normalised as the text is.
    min_df, max_df : int, float or "auto"
        As in scikit-learn. "auto" is 5 documents and half of them, relaxed as far as is needed to
        keep 1,000 words.
    normalize : bool, default False
        Apply Unicode's NFKC, and remove soft hyphens and other invisible characters.
    keep_marks : bool, default False
        Let `token_pattern` take combining marks for letters, as Hindi or Tamil needs.
    cjk_bigrams : bool, default False
        Cut Chinese, Japanese, Thai, Lao, Khmer and Burmese into overlapping pairs of characters.
    drop_numbers : bool, default False
        Drop tokens that have no letter.
    device : {"auto", "cuda", "cpu"}, default "auto"
        Where to tokenise. The CPU gives SciPy matrices of `dtype`, the GPU CuPy's of float32.

    Attributes
    ----------
    vocabulary_ : dict
        The column of each word.
    languages_ : list of str
        The languages whose stop words were left out, when `stop_words` is "auto" or codes.

    Examples
    --------
    >>> vectorizer = CountVectorizer(device="cpu")
    >>> vectorizer.fit_transform(["to be or not to be", None]).toarray().tolist()
    [[2, 1, 1, 2], [0, 0, 0, 0]]
    >>> vectorizer.get_feature_names_out().tolist()
    ['be', 'not', 'or', 'to']
    """

    _parameter_constraints = {
        **_Base._parameter_constraints,
        **{
            name: [*_Base._parameter_constraints[name], StrOptions({"auto"})]
            for name in ("min_df", "max_df")
        },
        **dict.fromkeys(["normalize", "keep_marks", "cjk_bigrams", "drop_numbers"], ["boolean"]),
        "stop_words": [str, list, tuple, set, frozenset, None],
        "extra_stop_words": [list, tuple, set, frozenset, None],
        "ngram_range": [tuple, list],
        "device": [StrOptions({"auto", "cuda", "cpu"})],
    }

    _stop_list = NO_STOP_WORDS
    _seen = NOTHING_SEEN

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

    def fit(self, raw_documents: Any, y: None = None) -> Self:
        """Learns the vocabulary."""
        self._fit(raw_documents, keep_counts=False)
        return self

    def fit_transform(self, raw_documents: Any, y: None = None) -> Any:
        """Learns the vocabulary and returns the counts, tokenising once.

        For Dask input the blocks stay on the workers, and the array's chunks are known.
        """
        return self._fit(raw_documents, keep_counts=True)

    def transform(self, raw_documents: Any) -> Any:
        """The counts of the fitted words; for Dask input, lazily."""
        words = self._fitted_words()
        return open_corpus(raw_documents, self._rules(), self.device, self.dtype).counts(words)

    def count_partition(self, texts: Any, device: DeviceName) -> Sparse:
        """The counts of the fitted words in eager `texts`, found in this process on `device`."""
        dtype = count_dtype(device, self.dtype)
        return counting.count_words(texts, self._rules(), self._fitted_words(), device, dtype)

    def grown(self, texts: Any) -> Self:
        """A copy that has, after the present words, the new ones of `texts` that pass pruning."""
        words = self._fitted_words()
        pruning = self._pruning(self._stop_list)
        corpus = open_corpus(texts, self._rules(), self.device, self.dtype)
        pruning = dataclasses.replace(pruning, never_empty=False, known=words, seen=self._seen)
        choice = corpus.choose_words(pruning, False)
        too_common = sorted({*self._seen.too_common, *choice.too_common})
        seen = Seen(self._seen.n_documents + corpus.n_documents, too_common)
        all_words = pa.concat_arrays([words, choice.words])
        return copy.copy(self)._set_words(all_words, choice.stop_list, seen)

    def inverse_transform(self, X: Any) -> list[np.ndarray]:
        """The words that each row of `X` counts."""
        return super().inverse_transform(to_host(X.compute() if hasattr(X, "compute") else X))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The word of each column."""
        return self._fitted_words().to_numpy(zero_copy_only=False)

    def to_config(self) -> dict[str, Any]:
        """Everything but the vocabulary, as plain JSON. A function is recorded by name only."""
        parameters = saved.to_json(self.get_params(deep=False))
        if self.stop_words == "english" and max(self.ngram_range) > 1:
            # The list then shapes the n-grams, so the model keeps its own copy.
            parameters["stop_words"] = sorted(ENGLISH_STOP_WORDS)
        learned = {"stop_list": self._stop_list._asdict(), "seen": self._seen._asdict()}
        return {"parameters": parameters, **copy.deepcopy(learned)}

    @classmethod
    def from_config(
        cls,
        config: Mapping[str, Any],
        vocabulary: Sequence[str],
        tokenizer: Callable[[str], Iterable[Any]] | None = None,
    ) -> Self:
        """A fitted vectorizer from `to_config`'s result and the word of each column.

        Imports nothing. If a function is named and not supplied, tokenising is an error.
        """
        try:
            vectorizer = cls(**saved.from_json(config["parameters"], tokenizer))
            stop_list = StopList(**config["stop_list"])
            seen = Seen(**config["seen"]) if "seen" in config else NOTHING_SEEN
        except (KeyError, TypeError) as error:
            raise InputError(f"the vectorizer's configuration is not valid: {error!r}") from error
        vectorizer._check_parameters()
        return vectorizer._set_words(ordered_words(vocabulary), stop_list, seen)

    @functools.cached_property
    def vocabulary_(self) -> dict[str, int]:
        """The column of each word; built on first use, and left out of pickles."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("this CountVectorizer is not fitted, and has no vocabulary")
        return {word: column for column, word in enumerate(self._words.to_pylist())}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_words")

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__().items()
        return {name: saved.picklable(value) for name, value in state if name != "vocabulary_"}

    def __sklearn_clone__(self) -> Self:
        # Functions are shared: a copy of a spaCy pipeline is slow, and one of jieba's impossible.
        functions = {k: v for k, v in self.get_params(deep=False).items() if callable(v)}
        plain = copy.copy(self).set_params(**dict.fromkeys(functions))
        return _Base.__sklearn_clone__(plain).set_params(**functions)

    def build_preprocessor(self) -> Callable[[Any], str]:
        """The function that lowers, normalises and strips accents."""
        return self._word_rules().preprocess

    def build_tokenizer(self) -> Callable[[str], list[str]]:
        """The function that cuts preprocessed text into tokens."""
        return self._word_rules().tokenize

    def get_stop_words(self) -> frozenset[str] | None:
        """The stop words; for "auto" or language codes, those that the fit settled on."""
        return self._listed_stop_words().union(self._stop_list.words) or None

    def _fit(self, X: Any, keep_counts: bool) -> Any:
        self._check_parameters()
        rules = self._rules()
        stop_list = NO_STOP_WORDS
        if self._stops_by_language() and self.stop_words != "auto":
            stop_list = stop_list.extended(named_languages(self.stop_words), rules)
        corpus = open_corpus(X, rules, self.device, self.dtype)
        if self.vocabulary is not None:
            self._set_words(ordered_words(self.vocabulary), stop_list, NOTHING_SEEN)
            return corpus.counts(self._words, known_chunks=True) if keep_counts else None
        pruning = self._pruning(stop_list)
        choice = corpus.choose_words(pruning, keep_counts)
        require_words(choice, corpus.n_documents, pruning)
        self._set_words(choice.words, choice.stop_list, Seen(corpus.n_documents, choice.too_common))
        return corpus.fitted_counts(choice.words) if keep_counts else None

    def _set_words(self, words: pa.Array, stop_list: StopList, seen: Seen) -> Self:
        self._words, self._stop_list, self._seen = words, stop_list, seen
        self.languages_ = list(stop_list.languages)
        self.fixed_vocabulary_ = self.vocabulary is not None
        self.__dict__.pop("vocabulary_", None)
        return self

    def _fitted_words(self) -> pa.Array:
        if not self.__sklearn_is_fitted__():
            if self.vocabulary is None:
                raise NotFittedError("this CountVectorizer is not fitted, and has no vocabulary")
            self.fit([])
        return self._words

    def _check_parameters(self) -> None:
        try:
            self._validate_params()
        except ValueError as error:
            raise InputError(str(error)) from error
        sizes = self.ngram_range
        whole = len(sizes) == 2 and all(isinstance(n, Integral) for n in sizes)
        if not (whole and 1 <= sizes[0] <= sizes[1]):
            raise InputError(f"ngram_range must be (m, n) with 1 <= m <= n, not {sizes!r}")
        for name in ("stop_words", "extra_stop_words"):
            if not all(isinstance(word, str) for word in getattr(self, name) or ()):
                raise InputError(f"{name} must hold only strings")
        if self.analyzer == "word" and self.tokenizer is None:
            compile_pattern(self.token_pattern)

    def _stops_by_language(self) -> bool:
        return isinstance(self.stop_words, str) and self.stop_words != "english"

    def _listed_stop_words(self) -> frozenset[str]:
        """The stop words that are known before a fit, and so are dropped before n-grams form."""
        listed = None if self._stops_by_language() else super().get_stop_words()
        extra = self.extra_stop_words or ()
        spelled = (preprocess(w, self.lowercase, self.normalize, self.strip_accents) for w in extra)
        return frozenset().union(listed or (), extra, spelled)

    def _pruning(self, stop_list: StopList) -> Pruning:
        auto = self.stop_words == "auto" and self.analyzer == "word"
        return Pruning(self.min_df, self.max_df, self.max_features, stop_list, auto, auto)

    def _word_rules(self) -> Rules:
        reader = _Base(input=self.input, encoding=self.encoding, decode_error=self.decode_error)
        derived = {
            "decode": reader.decode,
            "reads_files": self.input != "content",
            "stop_words": self._listed_stop_words(),
            "tokenizer": saved.picklable(self.tokenizer),
            "analyzer": None,
        }
        names = (field.name for field in dataclasses.fields(Rules))
        return Rules(**{n: derived[n] if n in derived else getattr(self, n) for n in names})

    def _rules(self) -> Rules:
        """What the tasks need of this vectorizer; holds no reference to it or its vocabulary."""
        for value in vars(self).values():
            if isinstance(value, saved.MissingFunction):
                value()
        rules = self._word_rules()
        if self.analyzer == "word":
            return rules
        other = _Base(
            analyzer=self.analyzer, preprocessor=rules.preprocess, ngram_range=self.ngram_range
        )
        return dataclasses.replace(rules, analyzer=other.build_analyzer())


def default_vectorizer(**overrides: Any) -> CountVectorizer:
    """The vectorizer that `LDA` and the command line use, which aims at readable topics.

    Parameters
    ----------
    **overrides
        Any parameters of :class:`CountVectorizer`.

    Examples
    --------
    >>> default_vectorizer(device="cpu").fit(["The 2 ﬁshes", "北京市"]).vocabulary_
    {'fishes': 0, '京市': 1, '北京': 2}
    """
    defaults = {
        **dict.fromkeys(["normalize", "keep_marks", "cjk_bigrams", "drop_numbers"], True),
        **dict.fromkeys(["stop_words", "min_df", "max_df"], "auto"),
        "max_features": 100_000,
    }
    return CountVectorizer(**{**defaults, **overrides})
