"""Reads a vectorizer's parameters: makes the rules and a fit's plan of them."""

from __future__ import annotations

import dataclasses
import re
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import pyarrow as pa
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.feature_extraction.text import CountVectorizer as Reference

from dask_gpulda.text import config, languages
from dask_gpulda.text.config import Learned
from dask_gpulda.text.learning.fitting import Wanted
from dask_gpulda.text.parameters import BaseVectorizer
from dask_gpulda.text.phrases import Phrases
from dask_gpulda.text.rules import NOT_SPACE, NOT_SPACE_OR_BREAK, SENTENCE_END, Rules
from dask_gpulda.text.unicode import Folding

_MOST_NAMED = 10


def given(vectorizer: BaseVectorizer, words: pa.Array | None) -> Learned:
    """What the parameters settle before any text is read."""
    learned = Learned()
    if isinstance(vectorizer.stop_words, str) and vectorizer.stop_words not in ("auto", "english"):
        named = languages.named(vectorizer.stop_words)
        learned = Learned(turkish=vectorizer.normalize and named[0] == languages.TURKISH)
        rules = all_rules(vectorizer, learned)
        learned = learned._replace(stop_list=learned.stop_list.extended(named, rules))
    if words is not None and vectorizer.phrases is True and max(vectorizer.ngram_range) == 1:
        phrases = [word.split(" ") for word in words.to_pylist() if " " in word]
        learned = learned._replace(phrases=phrases)
    return learned


def wanted(vectorizer: BaseVectorizer) -> Wanted:
    """What a fit is to learn from the text."""
    in_words = vectorizer.analyzer == "word"
    detects = in_words and vectorizer.stop_words == "auto"
    return Wanted(
        stop_words=detects,
        spelling=detects and vectorizer.normalize,
        phrases=in_words and vectorizer.phrases is True,
        lemmas=in_words and vectorizer.lemmatize,
    )


def token_rules(vectorizer: BaseVectorizer, learned: Learned) -> Rules:
    """The rules as far as a document's tokens. They call no function of the user's."""
    v = vectorizer
    fold = Folding(
        lowercase=v.lowercase,
        normalize=v.normalize,
        strip_accents=v.strip_accents,
        drop_signs=v.clean,
        drop_optional_marks=v.normalize and learned.version > 1,
        turkish=learned.turkish,
        move_tones=v.normalize and learned.version > 2,
    )
    return Rules(
        decode=Reference(input=v.input, encoding=v.encoding, decode_error=v.decode_error).decode,
        reads_files=v.input != "content",
        clean=v.clean,
        fold=fold,
        preprocessor=v.preprocessor,
        token_pattern=v.token_pattern,
        tokenizer=config.picklable(v.tokenizer),
        keep_marks=v.keep_marks,
        cjk_bigrams=v.cjk_bigrams,
        drop_numbers=v.drop_numbers,
        mends_exports=learned.version > 2,
    )


def all_rules(vectorizer: BaseVectorizer, learned: Learned) -> Rules:
    """What the tasks need of a vectorizer; holds no reference to it or its vocabulary."""
    for value in vars(vectorizer).values():
        if isinstance(value, config.MissingFunction):
            value()
    rules = dataclasses.replace(token_rules(vectorizer, learned), binary=vectorizer.binary)
    sizes = tuple(vectorizer.ngram_range)
    if vectorizer.analyzer != "word":
        other = Reference(
            analyzer=vectorizer.analyzer, preprocessor=rules.preprocess, ngram_range=sizes
        )
        as_written = frozenset(vectorizer.keep_words or ())
        return dataclasses.replace(rules, analyzer=other.build_analyzer(), kept=as_written)
    stopped = _stop_entries(vectorizer, learned, rules)
    kept = _kept_entries(vectorizer, rules)
    phrases = {tuple(words): " ".join(words) for words in learned.phrases}
    phrases |= _phrase_entries(vectorizer, rules).phrases | stopped.phrases | kept.phrases
    return dataclasses.replace(
        rules,
        gap=_gap(vectorizer, learned, has_phrases=bool(phrases) or vectorizer.phrases is True),
        phrases=Phrases(phrases),
        lemmas=learned.lemmas,
        stop_words=stopped.terms - kept.terms,
        kept=kept.terms,
        ngram_range=sizes,
    )


def _gap(vectorizer: BaseVectorizer, learned: Learned, has_phrases: bool) -> re.Pattern[str] | None:
    if learned.version < 3:
        return NOT_SPACE if has_phrases else None
    if has_phrases:
        return NOT_SPACE_OR_BREAK
    # scikit-learn's n-grams cross everything.
    is_ours = vectorizer.clean or vectorizer.normalize
    return SENTENCE_END if is_ours and max(vectorizer.ngram_range) > 1 else None


class _ListedTerms(NamedTuple):
    """A user's list, as the rules read it."""

    #: The tokens of the entries that are one token, or several with gaps between, as "we'll" is.
    words: list[str]
    phrases: dict[tuple[str, ...], str]
    #: The entries that can never take effect on text.
    useless: list[str]

    @property
    def terms(self) -> frozenset[str]:
        return frozenset([*self.words, *self.phrases.values()])


def _read_entries(entries: Iterable[str], rules: Rules, only_phrases: bool = False) -> _ListedTerms:
    rules = dataclasses.replace(rules, gap=NOT_SPACE)
    found = _ListedTerms([], {}, [])
    for entry in sorted(entries):
        tokens = rules.tokens(entry)
        words = [token for token in tokens if token is not None]
        first = tokens.index(words[0]) if words else 0
        if len(words) > 1 and tokens[first : first + len(words)] == words:
            # Pairs of characters overlap, so "图书馆" is not its tokens with spaces between.
            spaced = len(entry.split()) > 1
            name = " ".join(words) if spaced else rules.preprocess(entry).strip()
            found.phrases[tuple(words)] = name
        elif only_phrases or not words:
            found.useless.append(entry)
        else:
            found.words.extend(words)
    return found


def _phrase_entries(vectorizer: BaseVectorizer, rules: Rules) -> _ListedTerms:
    given: Any = vectorizer.phrases
    return _read_entries(() if isinstance(given, bool) else given, rules, only_phrases=True)


def _kept_entries(vectorizer: BaseVectorizer, rules: Rules) -> _ListedTerms:
    """Each is also kept as it was written, for lists of tokens."""
    found = _read_entries(vectorizer.keep_words or (), rules)
    found.words.extend(vectorizer.keep_words or ())
    return found


def _stop_entries(vectorizer: BaseVectorizer, learned: Learned, rules: Rules) -> _ListedTerms:
    """The stop words that are known before a fit, and so are dropped before n-grams form.

    Each is also kept as it was written, for lists of tokens.
    """
    listed = [] if isinstance(vectorizer.stop_words, str) else list(vectorizer.stop_words or ())
    extra = list(vectorizer.extra_stop_words or ())
    english = ENGLISH_STOP_WORDS if vectorizer.stop_words == "english" else ()
    if learned.version == 1:
        found = _ListedTerms([rules.fold(word) for word in extra], {}, [])
    elif vectorizer.normalize or vectorizer.clean:
        found = _read_entries(listed + extra, rules)
    else:
        # scikit-learn takes its list as it is written.
        found = _read_entries(extra, rules)
        if rules.preprocessor is None:
            stopped = {*listed, *extra, *found.words}
            found.useless.extend(w for w in listed if not stopped.issuperset(rules.tokens(w)))
    found.words.extend([*english, *listed, *extra])
    return found


def warn_of_useless_entries(vectorizer: BaseVectorizer, learned: Learned) -> None:
    """Names the stop words and the phrases that cannot do what they were listed for."""
    if vectorizer.analyzer != "word":
        return
    rules = token_rules(vectorizer, learned)
    for entries, problem in (
        (
            _stop_entries(vectorizer, learned, rules),
            "Your stop_words may be inconsistent with your preprocessing: these are no token of "
            "any text once it is lowered and split, and so remove nothing",
        ),
        (
            _phrase_entries(vectorizer, rules),
            "These phrases can match nothing, since a phrase is two or more tokens with only "
            "spaces between them",
        ),
        (
            _kept_entries(vectorizer, rules),
            "These keep_words are no token under token_pattern or drop_numbers, and keep nothing",
        ),
    ):
        if entries.useless:
            named = ", ".join(map(repr, entries.useless[:_MOST_NAMED]))
            more = ", ..." if len(entries.useless) > _MOST_NAMED else ""
            warnings.warn(f"{problem}: {named}{more}", stacklevel=4)
