"""The passes of a fit: tokenise; find the languages, phrases and lemmas; choose the words."""

from __future__ import annotations

import dataclasses
import functools
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa
from toolz import dissoc

from dask_gpulda.base import steps
from dask_gpulda.text import stop_words
from dask_gpulda.text.config import Learned
from dask_gpulda.text.languages import TURKISH
from dask_gpulda.text.learning import collocations, lemmas, vocabulary
from dask_gpulda.text.learning.tokenized import Tokenized, term_tally
from dask_gpulda.text.learning.vocabulary import Pruning, Seen
from dask_gpulda.text.phrases import NO_PHRASES
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.source import TextSource
from dask_gpulda.text.unknown import Familiar, HeldCounts


class Wanted(NamedTuple):
    """What a fit is to learn, and to leave."""

    #: The stop words of the corpus's languages, and their way of spelling.
    stop_words: bool = False
    spelling: bool = False
    phrases: bool = False
    lemmas: bool = False
    counts: bool = False
    #: Whether the counts need one matrix for each partition of the input.
    same_partitions: bool = False


def _pickling(function: Callable[..., Any]) -> Callable[..., bytes]:
    """Dask would weigh and serialise each item of a list or dict, at some 20 µs an item."""

    @functools.wraps(function, assigned=["__name__"])
    def pickled(*arguments: Any) -> bytes:
        return pickle.dumps(function(*arguments))

    return pickled


class Fit:
    """Adds to `learned`, from which `rules_for` makes the rules."""

    def __init__(
        self,
        source: TextSource,
        rules_for: Callable[[Learned], Rules],
        learned: Learned,
        wanted: Wanted,
        memory_limit: int | None,
    ) -> None:
        self._source, self._runner = source, source.runner
        self._rules_for, self._wanted = rules_for, wanted
        self._memory_limit = memory_limit
        self.learned = learned
        self._rules = rules_for(learned)
        steps.begin("reading and tokenising")
        merged = not wanted.same_partitions
        self._groups = source.merged_parts() if merged else [[part] for part in source.parts]
        # Where what is learned changes the terms, they are counted a second time.
        bars_words = wanted.stop_words or bool(learned.stop_list.languages)
        self._makes_ngrams = self._rules.ngram_range[1] > 1
        self._recounts = wanted.phrases or wanted.lemmas or (bars_words and self._makes_ngrams)
        self._tokenize()
        steps.begin("choosing words")
        languages = self._learn_languages()
        if wanted.phrases:
            self._learn(phrases=self._phrases())
        if wanted.lemmas:
            self._learn(lemmas=self._lemmas(languages))

    def _learn(self, **found: Any) -> None:
        self.learned = self.learned._replace(**found)
        self._rules = self._rules_for(self.learned)

    def _tokenize(self) -> None:
        rules = self._rules
        if self._recounts:
            rules = dataclasses.replace(
                rules,
                phrases=NO_PHRASES,
                lemmas={},
                stop_words=frozenset(),
                ngram_range=(1, 1),
                binary=False,
            )
        keep_tokens = self._wanted.counts or self._recounts
        self._tokenized = Tokenized(
            self._source, self._groups, rules, keep_tokens, self._memory_limit
        )

    def _for_each_bucket(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        shared = [self._runner.share(argument) for argument in arguments]
        return [self._runner.task(function, bucket, *shared) for bucket in self._tokenized.buckets]

    def _unpickled(self, refs: list[Any]) -> list[Any]:
        return list(map(pickle.loads, self._runner.fetch(refs)))

    def _learn_languages(self) -> list[str]:
        """The corpus's languages, the main one first."""
        wanted, rules = self._wanted, self._rules
        named = self.learned.stop_list.languages
        if not (wanted.stop_words or (wanted.lemmas and not named)):
            return named
        arguments = rules.fold, self._tokenized.n_tokens
        evidence = self._unpickled(
            self._for_each_bucket(_pickling(stop_words.evidence), *arguments)
        )
        found = stop_words.detect(evidence, self._tokenized.n_tokens)
        languages = stop_words.main_first(found, evidence)
        if wanted.spelling and languages[0] == TURKISH:
            self._learn(turkish=True)
            self._tokenize()
        if wanted.stop_words:
            self._learn(stop_list=self.learned.stop_list.extended(found, self._rules))
        return languages

    def _phrases(self) -> list[list[str]]:
        runner, n_tokens = self._runner, self._tokenized.n_tokens
        frequent = self._for_each_bucket(collocations.frequent, n_tokens)
        rules, stop_list = runner.share(self._rules), runner.share(self.learned.stop_list)
        (members,) = runner.start([runner.task(collocations.members, frequent, rules, stop_list)])
        n_bins = collocations.bins_for(n_tokens // len(self._groups))
        bins = self._tokenized.summed(collocations.sequence_bins, members, n_bins)
        wanted = runner.task(collocations.full_bins, bins, n_tokens)
        buckets = self._tokenized.totals(collocations.sequence_totals, members, wanted)
        frequent = [runner.task(collocations.frequent, bucket, n_tokens) for bucket in buckets]
        found = runner.task(collocations.candidates, frequent, members, n_tokens)
        windows = self._tokenized.summed(collocations.window_bins, members, found)
        chosen = runner.task(_pickling(collocations.choose), found, windows, members)
        return self._unpickled([chosen])[0]

    def _lemmas(self, languages: list[str]) -> dict[str, str]:
        arguments = languages, self._rules, self.learned.stop_list
        tasks = self._for_each_bucket(_pickling(lemmas.find), *arguments)
        found = functools.reduce(dict.__or__, self._unpickled(tasks))
        return found | lemmas.of_phrases(self.learned.phrases, found) | self.learned.lemmas

    def choose_words(self, pruning: Pruning) -> pa.Array:
        """The terms that pass the pruning, in alphabetical order."""
        if self.learned.lemmas and len(pruning.known):
            # A word of the vocabulary that is being grown stays a word.
            self._learn(lemmas=dissoc(self.learned.lemmas, *pruning.known.to_pylist()))
        tokenized, learned = self._tokenized, self.learned
        buckets = tokenized.buckets
        if self._recounts:
            shared = map(self._runner.share, (self._rules, learned.stop_list))
            buckets = tokenized.totals(term_tally, *shared)
        n_documents = tokenized.n_documents
        mean_length = tokenized.n_tokens / max(n_documents, 1)
        pruning = dataclasses.replace(pruning, kept=self._rules.kept, mean_length=mean_length)
        choice = vocabulary.choose(self._runner, buckets, n_documents, pruning, learned.stop_list)
        if not len(pruning.known):
            vocabulary.require_words(choice, n_documents, pruning)
        too_common = sorted({*learned.seen.too_common, *choice.too_common})
        seen = Seen(learned.seen.n_documents + n_documents, too_common)
        self.learned = learned._replace(seen=seen)
        return choice.words

    def learned_for(self, words: pa.Array) -> Learned:
        """What has been learned, less the phrases and lemmas that lead to none of `words`.

        A phrase that proved too rare so gives its words back.
        """
        learned = self.learned
        if not (learned.lemmas or learned.phrases) or self._makes_ngrams:
            return learned
        counted = {*words.to_pylist(), *learned.seen.too_common, *learned.stop_list.words}
        folded = dict(pair for pair in learned.lemmas.items() if counted.intersection(pair))
        counted.update(folded)
        phrases = [phrase for phrase in learned.phrases if " ".join(phrase) in counted]
        return learned._replace(phrases=phrases, lemmas=folded)

    def counts(self, rules: Rules, words: pa.Array) -> Any:
        may_leave_device = self._source.kind != "local" or not self._wanted.same_partitions
        return self._tokenized.counts(rules, words, may_leave_device)

    def held(self, familiar: Familiar) -> HeldCounts:
        counts = self.counts(familiar.rules, familiar.words)
        return HeldCounts(counts, self._tokenized.sample(familiar))
