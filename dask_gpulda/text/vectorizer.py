"""The scikit-learn transformer: parameters and conventions, and no algorithm."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from dask_gpulda.base import upgrades
from dask_gpulda.base.devices import DeviceName, Sparse, to_host
from dask_gpulda.errors import InputError
from dask_gpulda.text import config as saved
from dask_gpulda.text import counting, imported, locating, settings, unknown
from dask_gpulda.text.config import Learned
from dask_gpulda.text.learning.fitting import Fit, Wanted
from dask_gpulda.text.learning.vocabulary import Pruning, ordered_words
from dask_gpulda.text.locating import Located
from dask_gpulda.text.parameters import SWITCHES, BaseVectorizer, check
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.source import TextSource

#: Made from the other attributes on first use, and left out of pickles.
_DERIVED = ("vocabulary_", "_rules")


class CountVectorizer(BaseVectorizer):
    """Counts the words of each document, on the GPU or the CPU, on Dask or in this process.

    Takes the parameters of :class:`sklearn.feature_extraction.text.CountVectorizer` and gives its
    vocabulary and counts, except that ties at `max_features` go alphabetically. A document is a
    string, a list of tokens (taken as they are), or null. Eager input gives a CSR matrix, and Dask
    input a Dask array with one CSR matrix a partition.

    Parameters
    ----------
    stop_words : str or collection of str, optional
        As in scikit-learn; or language codes such as "de" or "de,fr"; or "auto", for the
        languages that the corpus is found to be in.
    extra_stop_words : collection of str, optional
        Words to leave out as well as `stop_words`; they pass through the rules as the text does.
    keep_words : collection of str, optional
        Words or phrases that no stop list, lemma or pruning takes out of the vocabulary.
    min_df, max_df : int, float or "auto"
        As in scikit-learn. "auto" is 5 documents and, where documents are short, half of them;
        relaxed as far as is needed to keep 1,000 words.
    clean : bool, default False
        Drop HTML tags, links, e-mail addresses and signs such as ™, decode entities, mend what PDF
        readers and Excel leave in text, and keep "U.S." as one token.
    phrases : bool or collection of str, default False
        Learn phrases of two to four words, or use these. A phrase replaces its words.
    lemmatize : bool, default False
        Count inflected forms as their lemma. Fitting needs the "lemmas" extra.
    normalize : bool, default False
        Apply Unicode's NFKC, and remove invisible characters and optional vowel marks.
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

    _learned = Learned()

    def fit(self, raw_documents: Any, y: None = None) -> Self:
        """Learns the vocabulary."""
        self._fit(raw_documents, counts=False)
        return self

    def fit_transform(self, raw_documents: Any, y: None = None) -> Any:
        """Learns the vocabulary and returns the counts, tokenising once.

        For Dask input the counts stay on the workers, and the array's shape is known.
        """
        fit = self._fit(raw_documents, counts=True, same_partitions=True)
        return fit.counts(self._rules, self._words)

    def fit_corpus(self, texts: Any, memory_limit: int | None = None) -> unknown.HeldCounts:
        """`fit_transform` within `memory_limit` bytes of each GPU. Merges small partitions."""
        return self._fit(texts, counts=True, memory_limit=memory_limit).held(self._familiar())

    def transform(self, raw_documents: Any) -> Any:
        """The counts of the fitted words; for Dask input, lazily."""
        words, source = self._fitted_words(), self._open(raw_documents)
        runner, device = source.runner, source.device
        if source.kind == "local":
            return self.count_partition(source.parts[0], device)
        dtype = counting.count_dtype(device, self.dtype)
        shared = runner.share(self._rules), runner.share(words), device, dtype
        matrices = [runner.task(counting.count_words, part, *shared) for part in source.parts]
        return source.assemble(matrices, None, len(words))

    def hold_corpus(self, texts: Any, memory_limit: int | None = None) -> unknown.HeldCounts:
        """`transform` for counts that are all to be held, as `fit_corpus` leaves them."""
        familiar = self._familiar()
        fit = self._start(texts, self._learned, Wanted(counts=True), memory_limit)
        return fit.held(familiar)

    def count_partition(self, texts: Any, device: DeviceName) -> Sparse:
        """The counts of the fitted words in eager `texts`, found in this process on `device`."""
        words, dtype = self._fitted_words(), counting.count_dtype(device, self.dtype)
        if device == "cpu" and self.input == "content" and counting.are_few(texts):
            return counting.count_few(texts, self._rules, self.vocabulary_, dtype)
        return counting.count_words(texts, self._rules, words, device, dtype)

    def sequence_partition(self, texts: Any, device: DeviceName) -> tuple[np.ndarray, np.ndarray]:
        """Where each document's terms start, and the column or -1 of each, less stop words."""
        words = self._fitted_words()
        return counting.columns_in_order(texts, self._analyzer_rules(), words, device)

    def count_with_unknown(self, texts: Any, device: DeviceName) -> tuple[Sparse, unknown.Unknown]:
        """`count_partition`, and the tokens that are new to the vocabulary."""
        dtype = counting.count_dtype(device, self.dtype)
        return unknown.count_with_unknown(texts, self._familiar(), device, dtype)

    def terms_of(self, text: str) -> list[str]:
        """The words of the vocabulary that a user means by, say, "New York" or "October"."""
        terms = [text] if text in self.vocabulary_ else self._rules.terms_of(text)
        return [term for term in dict.fromkeys(terms) if term in self.vocabulary_]

    def locate(self, text: str) -> list[Located]:
        """Each term of one text, with its place in that text and whether it is counted.

        Examples
        --------
        >>> vectorizer = default_vectorizer(device="cpu").fit(["café"])
        >>> [tuple(term) for term in vectorizer.locate("The <b>Caf&eacute;</b>")]
        [(0, 3, 'the', 'stop word'), (7, 18, 'café', 'known')]
        """
        if isinstance(self.analyzer, str) and self.analyzer != "word":
            raise InputError(f"analyzer={self.analyzer!r} has no words to locate")
        return locating.locate(text, self._rules, self.vocabulary_, self._learned)

    def grown(self, texts: Any, memory_limit: int | None = None) -> Self:
        """A copy that has, after the present words, the new ones of `texts` that pass pruning."""
        words, learned = self._fitted_words(), self._learned
        if self.for_refit() is None:
            # Another tool chose the present words, and left no list that would keep "the" out.
            pruning = (
                {"min_df": "auto", "max_df": "auto"} if self.min_df == self.max_df == 1 else {}
            )
            listing = copy.copy(self).set_params(stop_words="auto", **pruning)
            return listing._set_words(words, learned).grown(texts, memory_limit)
        # New phrases or another spelling would change what the present words count.
        wanted = settings.wanted(self)._replace(spelling=False, phrases=False)
        fit = self._start(texts, learned, wanted, memory_limit)
        limits = self.min_df, self.max_df, self.max_features
        new = fit.choose_words(Pruning(*limits, never_empty=False, known=words, seen=learned.seen))
        return copy.copy(self)._set_words(pa.concat_arrays([words, new]), fit.learned)

    def for_words(self, words: Sequence[str]) -> Self:
        """A fitted copy that counts `words`, which another tool may have chosen.

        A fitted vectorizer keeps all that it has learned. Any other is taught to find each word
        that its rules would never give, such as "NASA" or "new_york".
        """
        fitted = copy.copy(self).set_params(vocabulary=words)
        if self.__sklearn_is_fitted__():
            return fitted._set_words(ordered_words(words), self._learned)
        fitted.fit([])
        learned = imported.matching(words, fitted._rules, fitted._learned)
        return fitted._set_words(fitted._words, learned)

    def for_refit(self) -> Self | None:
        """These settings with nothing learned; None if they only look up imported words."""
        has_read_text = self._learned.seen.n_documents > 0 or self._learned.version == 1
        if not (has_read_text or self.clean or self.stop_words or self._rules.has_functions):
            return None
        return clone(self).set_params(vocabulary=None)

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
        return {"parameters": parameters, **self._learned.to_json()}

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
            learned = Learned.from_json(config)
            vectorizer = cls(**saved.from_json(config["parameters"], tokenizer))
        except (KeyError, TypeError) as error:
            raise InputError(f"the vectorizer's configuration is not valid: {error!r}") from error
        check(vectorizer)
        return vectorizer._set_words(ordered_words(vocabulary), learned)

    @functools.cached_property
    def vocabulary_(self) -> dict[str, int]:
        """The column of each word."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("this CountVectorizer is not fitted, and has no vocabulary")
        return {word: column for column, word in enumerate(self._words.to_pylist())}

    @property
    def phrases_(self) -> list[str]:
        """The words of the vocabulary that are phrases, learned ones with the commonest first."""
        words = self.vocabulary_
        return [name for name in self._rules.phrases.names.values() if name in words]

    @property
    def lemmas_(self) -> dict[str, str]:
        """The word that each inflected form is counted as."""
        return dict(self._learned.lemmas)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_words")

    def __copy__(self) -> Self:
        """Shares what was learned, which going by way of `__getstate__` would rebuild."""
        copied = object.__new__(type(self))
        copied.__dict__.update(self.__dict__)
        return copied

    def __getstate__(self) -> dict[str, Any]:
        """What was learned goes in its versioned form, so that a pickle names no internal class."""
        items = super().__getstate__().items()
        state = {name: saved.picklable(value) for name, value in items if name not in _DERIVED}
        if "_learned" in state:
            state["_learned"] = self._learned.to_json()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrades.vectorizer_state(state)
        if "_learned" in state:
            state["_learned"] = Learned.from_json(state["_learned"])
        super().__setstate__(state)

    def __setattr__(self, name: str, value: Any) -> None:
        for derived in _DERIVED:
            self.__dict__.pop(derived, None)
        super().__setattr__(name, value)

    def build_preprocessor(self) -> Callable[[Any], str]:
        """The function that cleans, lowers, normalises and strips accents."""
        return settings.token_rules(self, self._learned).preprocess

    def build_tokenizer(self) -> Callable[[str], list[str]]:
        """The function that cuts preprocessed text into tokens."""
        return settings.token_rules(self, self._learned).tokenize

    def build_analyzer(self) -> Callable[[Any], list[str]]:
        """The function that gives a document's terms, less the stop words."""
        return self._analyzer_rules().analyze

    def get_stop_words(self) -> frozenset[str] | None:
        """The stop words; for "auto" or language codes, those that the fit settled on."""
        return self._rules.stop_words.union(self._learned.stop_list.words) or None

    def _fit(
        self, X: Any, counts: bool, same_partitions: bool = False, memory_limit: int | None = None
    ) -> Any:
        """The fit, which holds the tokens; or None, if there was no need to read `X`."""
        check(self)
        words = None if self.vocabulary is None else ordered_words(self.vocabulary)
        learned = settings.given(self, words)
        settings.warn_of_useless_entries(self, learned)
        wanted = settings.wanted(self)
        if words is not None:
            wanted = Wanted(lemmas=wanted.lemmas)
            if not (counts or wanted.lemmas):
                self._set_words(words, learned)
                return None
        wanted = wanted._replace(counts=counts, same_partitions=same_partitions)
        fit = self._start(X, learned, wanted, memory_limit)
        if words is None:
            limits = self.min_df, self.max_df, self.max_features
            words = fit.choose_words(Pruning(*limits, never_empty=wanted.stop_words))
        self._set_words(words, fit.learned_for(words))
        return fit

    def _familiar(self) -> unknown.Familiar:
        words, learned = self._fitted_words(), self._learned
        return unknown.Familiar(self._rules, words, learned.stop_list, learned.seen.too_common)

    def _open(self, X: Any) -> TextSource:
        return TextSource.of(X, self.device, self.dtype, reads_files=self.input != "content")

    def _start(self, X: Any, learned: Learned, wanted: Wanted, memory_limit: int | None) -> Fit:
        rules_for = functools.partial(settings.all_rules, self)
        return Fit(self._open(X), rules_for, learned, wanted, memory_limit)

    @functools.cached_property
    def _rules(self) -> Rules:
        return settings.all_rules(self, self._learned)

    def _analyzer_rules(self) -> Rules:
        """The rules, dropping also the stop words that counting leaves to the vocabulary."""
        return dataclasses.replace(self._rules, stop_words=self.get_stop_words() or frozenset())

    def _set_words(self, words: pa.Array, learned: Learned) -> Self:
        self._words, self._learned = words, learned
        self.languages_ = list(learned.stop_list.languages)
        self.fixed_vocabulary_ = self.vocabulary is not None
        return self

    def _fitted_words(self) -> pa.Array:
        if not self.__sklearn_is_fitted__():
            if self.vocabulary is None:
                raise NotFittedError("this CountVectorizer is not fitted, and has no vocabulary")
            self.fit([])
        return self._words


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
        **dict.fromkeys(SWITCHES, True),
        **dict.fromkeys(["stop_words", "min_df", "max_df"], "auto"),
        "max_features": 100_000,
    }
    return CountVectorizer(**{**defaults, **overrides})
