"""`seed_words`: which columns pull which topics, and the names that those topics get."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.errors import InputError
from dask_gpulda.estimator.checks import whole
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text import CountVectorizer

#: A topic's number or name.
Key = int | str
SeedWords = Mapping[Key, Any] | None


class Seeds(NamedTuple):
    #: The (column, topic) of each seed's terms, in order.
    pairs: tuple[tuple[int, int], ...]
    #: The names among the keys that no topic had yet, by the topic that each was given.
    names: dict[int, str]


def check_seed_words(seed_words: SeedWords, n_topics: int) -> None:
    if seed_words is None:
        return
    if not isinstance(seed_words, Mapping):
        raise InputError(
            f"seed_words must map topics' numbers or names to words, not {seed_words!r}"
        )
    for topic, seeds in seed_words.items():
        if not isinstance(topic, str):
            whole("a topic of seed_words", topic, 0, n_topics - 1)
        elif not topic.strip():
            raise InputError("a topic of seed_words has a blank name")
        if not isinstance(seeds, Iterable):
            raise InputError(f"the seed_words of topic {topic!r} must be words, not {seeds!r}")


def fewest_topics(seed_words: SeedWords) -> int:
    """The fewest topics among which every key has its own."""
    numbers = [topic + 1 for topic in seed_words or () if not isinstance(topic, str)]
    return max([len(seed_words or ()), *numbers])


def placed_seeds(
    seed_words: SeedWords,
    words: list[str] | None,
    vectorizer: CountVectorizer | None,
    n_topics: int,
    *,
    named_topics: Mapping[str, Iterable[int]],
    start: sparse.csr_matrix | None = None,
) -> Seeds:
    """Give each key its topic. Seeds that are not in the vocabulary are named in a warning.

    A name that is not among `named_topics` takes the first topic that has neither a name nor seeds.
    If the fit has weights to `start` from, that is an empty one, or else the one most like it.
    """
    if not seed_words:
        return Seeds((), {})
    columns = _columns(seed_words, words, vectorizer)
    known = {_tidy(name): list(topics) for name, topics in named_topics.items()}
    free = np.ones(n_topics, bool)
    free[[topic for topics in known.values() for topic in topics]] = False
    free[[key for key in columns if not isinstance(key, str)]] = False
    pairs, names = set(), {}
    for key, own in columns.items():
        if isinstance(key, str) and key not in known:
            if not free.any():
                raise InputError(
                    f"seed_words names {key!r}, but each of the {n_topics} topics already has "
                    "a name, a label or seed words; allow more topics"
                )
            topic = int(np.argmax(np.where(free, _likeness(start, own), -1)))
            known[key], names[topic], free[topic] = [topic], key, False
        topics = known[key] if isinstance(key, str) else [key]
        pairs |= {(column, topic) for column in own for topic in topics}
    return Seeds(tuple(sorted(pairs)), names)


def still_named(seed_words: SeedWords, names: Iterable[str]) -> SeedWords:
    """The seeds for an update, in which no topic is free to take a name."""
    seed_words, present = dict(seed_words or {}), set(map(_tidy, names))
    gone = [key for key in seed_words if isinstance(key, str) and _tidy(key) not in present]
    if gone:
        warnings.warn(
            f"no topic has these names, so their seed words are unused: {gone}", stacklevel=6
        )
    return {key: seeds for key, seeds in seed_words.items() if key not in gone}


def renamed(seed_words: SeedWords, before: TopicModel, after: TopicModel) -> SeedWords:
    """A key that was a topic's name becomes its new name, or its number. A label stays."""
    labels = map(str, before.annexes.get("labels", {}).get("classes", ()))
    topics = _numbers_by_name(before)
    keys = {
        name: after.given_names.get(topics[name], topics[name]) for name in topics.keys() - labels
    }
    return _rekeyed(seed_words, lambda key: keys.get(key, key))


def edited(seed_words: SeedWords, before: TopicModel, origins: list[list[int]]) -> SeedWords:
    """Seed words follow their topics. Those of a dropped or a split topic are given up."""
    topics = _numbers_by_name(before)

    def new_key(key: Any) -> Key | None:
        old = topics.get(key, key)
        new = [topic for topic, members in enumerate(origins) if old in members]
        if len(new) != 1:
            return None
        return key if isinstance(key, str) and origins[new[0]] == [old] else new[0]

    return _rekeyed(seed_words, new_key)


def _numbers_by_name(model: TopicModel) -> dict[Key, int]:
    return {name: topic for topic, name in model.given_names.items()}


def _rekeyed(seed_words: SeedWords, new_key: Callable[[Key], Key | None]) -> SeedWords:
    found: dict[Key, list[str]] = {}
    for key, seeds in (seed_words or {}).items():
        if (new := new_key(_tidy(key) if isinstance(key, str) else key)) is not None:
            found.setdefault(new, []).extend([seeds] if isinstance(seeds, str) else seeds)
    return found or None


def _tidy(name: str) -> str:
    return " ".join(name.split())


def _likeness(start: sparse.csr_matrix | None, columns: list[int]) -> np.ndarray | float:
    """Each topic's probability of these words, or 2 if it is empty."""
    if start is None:
        return 0.0
    totals = np.ones(start.shape[0]) @ start
    return np.where(totals > 0, np.ones(len(columns)) @ start[columns] / totals.clip(1e-30), 2)


def _columns(
    seed_words: Mapping[Key, Any], words: list[str] | None, vectorizer: CountVectorizer | None
) -> dict[Key, list[int]]:
    if words is None:
        raise InputError("seed_words needs the words: fit on text, or pass fit(X, vocabulary=...)")
    vocabulary = {word: column for column, word in enumerate(words)}

    def terms_of(seed: str) -> list[str]:
        if vectorizer is not None and (terms := vectorizer.terms_of(seed)):
            return terms
        return [term for term in (seed, seed.lower()) if term in vocabulary][:1]

    columns: dict[Key, list[int]] = {}
    unknown = []
    for key, seeds in seed_words.items():
        own = columns.setdefault(_tidy(key) if isinstance(key, str) else int(key), [])
        for seed in [seeds] if isinstance(seeds, str) else seeds:
            terms = terms_of(str(seed))
            own += [vocabulary[term] for term in terms]
            if not terms:
                unknown.append(seed)
    if unknown:
        warnings.warn(f"these seed words are not in the vocabulary: {unknown}", stacklevel=7)
    return columns
