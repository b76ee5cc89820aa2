"""A fitted model as a plain value, which needs neither a cluster nor a GPU."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from dask_gpulda.errors import InputError
from dask_gpulda.model import naming

if TYPE_CHECKING:
    from dask_gpulda.text import CountVectorizer

#: Reports, coherence and diversity all read the leading words, so this many are ranked only once.
_KEPT_RANKS = 25

#: The annex with the `counts`, `average` and `doc_topic_prior` of the topics that were dropped.
_DROPPED = "dropped"

#: An error lists the names of this many topics at most.
_LISTED_TOPICS = 100


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TopicModel:
    """What inference, measures, reports and exports take. `LDA.model_` is one.

    Whatever is derived from the fields is built on first use, and left out of pickles. The fields
    hold only the topics that users see. Dropped ones still absorb their words: see `with_dropped`.

    Examples
    --------
    >>> counts = sparse.csr_matrix([[5, 0, 0], [1, 2, 0]])
    >>> model = TopicModel(counts, np.full(3, 0.1), 0.01, words=["tide", "oven"])
    >>> model.names
    ['tide, oven', 'oven', '(empty)']
    >>> model.shares.tolist()
    [0.75, 0.25, 0.0]
    """

    #: Words by topics, as the last sweep left them.
    counts: sparse.csr_matrix
    doc_topic_prior: np.ndarray
    topic_word_prior: float
    #: The word of each row of `counts`; None for a model of bare counts.
    words: list[str] | None = None
    #: The mean of `counts` over late sweeps, if the fit took one.
    average: sparse.csr_matrix | None = None
    #: The names that the user gave, by topic.
    given_names: Mapping[int, str] = dataclasses.field(default_factory=dict)
    #: For each topic, the share of the chains that found it, if there were several.
    stability: np.ndarray | None = None
    #: Turns text into counts of `words`.
    vectorizer: CountVectorizer | None = None
    #: What a feature keeps with the model, under the feature's name: JSON values, and NumPy or
    #: SciPy arrays. It is saved without being understood.
    annexes: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"annexes": {}, **state})

    def __repr__(self) -> str:
        return f"TopicModel({self.n_topics:,} topics, {self.n_words:,} words)"

    @property
    def word_topic(self) -> sparse.csr_matrix:
        """The counts that stand for the topics: the average if there is one."""
        return self.counts if self.average is None else self.average

    @property
    def n_words(self) -> int:
        return int(self.counts.shape[0])

    @property
    def n_topics(self) -> int:
        return int(self.counts.shape[1])

    @property
    def n_dropped(self) -> int:
        """The topics that take tokens and appear in no output."""
        return len(self.annexes[_DROPPED]["doc_topic_prior"]) if _DROPPED in self.annexes else 0

    @property
    def with_dropped(self) -> TopicModel:
        """The model that tokens are dealt among: these topics, and after them the dropped ones."""
        return self._joined if self.n_dropped else self

    @cached_property
    def _joined(self) -> TopicModel:
        annexes = dict(self.annexes)
        dropped = annexes.pop(_DROPPED)
        average = stability = None
        if self.average is not None:
            average = sparse.hstack([self.average, dropped["average"]], format="csr")
        if self.stability is not None:
            stability = np.pad(self.stability, (0, self.n_dropped))
        return dataclasses.replace(
            self,
            counts=sparse.hstack([self.counts, dropped["counts"]], format="csr"),
            average=average,
            doc_topic_prior=np.append(self.doc_topic_prior, dropped["doc_topic_prior"]),
            stability=stability,
            annexes=annexes,
        )

    def dropping(self, n_last: int) -> TopicModel:
        """Undoes `with_dropped`: a model that has no dropped topic yet drops its `n_last` ones."""
        if not n_last:
            return self
        assert not self.n_dropped
        n_kept = self.n_topics - n_last
        dropped = {
            "counts": self.counts[:, n_kept:],
            "average": None if self.average is None else self.average[:, n_kept:],
            "doc_topic_prior": self.doc_topic_prior[n_kept:],
        }
        return dataclasses.replace(
            self,
            counts=self.counts[:, :n_kept],
            average=None if self.average is None else self.average[:, :n_kept],
            doc_topic_prior=self.doc_topic_prior[:n_kept],
            given_names={topic: name for topic, name in self.given_names.items() if topic < n_kept},
            stability=None if self.stability is None else self.stability[:n_kept],
            annexes={**self.annexes, _DROPPED: dropped},
        )

    def for_scoring(self) -> TopicModel:
        """The same topics with one matrix of counts, which is half as much to send to workers."""
        if self.average is None:
            return self
        whole = self.with_dropped
        lighter = dataclasses.replace(whole, counts=whole.word_topic, average=None)
        return lighter.dropping(self.n_dropped)

    @cached_property
    def vocabulary(self) -> dict[str, int] | None:
        """The column of each word."""
        return None if self.words is None else {word: i for i, word in enumerate(self.words)}

    @cached_property
    def word_names(self) -> np.ndarray:
        """The words, or where there are none the column numbers as strings."""
        return np.array(self.words or list(map(str, range(self.n_words))), dtype=object)

    @cached_property
    def topic_totals(self) -> np.ndarray:
        """Each topic's tokens, as float64, since 32 bits would overflow."""
        return np.ones(self.n_words) @ self.word_topic

    @cached_property
    def word_totals(self) -> np.ndarray:
        """Each word's tokens, as float64."""
        return self.word_topic @ np.ones(self.n_topics)

    @property
    def junk_words(self) -> np.ndarray:
        """Whether dropped topics have most of each word's tokens."""
        return self.word_totals < self.with_dropped.word_totals / 2

    @property
    def shares(self) -> np.ndarray:
        """Each topic's share of the tokens."""
        return self.topic_totals / self.topic_totals.sum()

    @property
    def empty(self) -> np.ndarray:
        """Whether each topic has no tokens."""
        return self.topic_totals == 0

    def components(self) -> np.ndarray:
        """Topics by words, dense: counts plus the prior."""
        components = self.word_topic.T.astype(np.float64).toarray(order="C")
        components += self.topic_word_prior
        return components

    def top_columns(self, n_words: int, filled: bool = False) -> np.ndarray:
        """Topics by ranks: the columns of each topic's commonest words, and -1 after its last.

        With `filled`, a topic that is not empty goes on with words that it has no token of.
        """
        n_words = min(n_words, self.n_words)
        if n_words <= _KEPT_RANKS:
            top = self._leading[:, :n_words].copy()
        else:
            top = naming.ranked(self.word_topic, n_words)
        if filled:
            for topic in np.flatnonzero((top[:, -1] < 0) & ~self.empty):
                own = top[topic][top[topic] >= 0]
                top[topic, len(own) :] = np.setdiff1d(np.arange(n_words), own)[: n_words - len(own)]
        return top

    def top_words(self, n_words: int, ranking: str = "probability") -> list[list[str]]:
        """Each topic's commonest or most "distinctive" words: fewer if it has fewer."""
        if ranking == "probability":
            columns = self.top_columns(n_words)
        elif ranking == "distinctive":
            scores = naming.distinctiveness(self.word_topic)
            columns = naming.ranked(scores, min(n_words, self.n_words))
        else:
            raise InputError(f"ranking must be 'probability' or 'distinctive', not {ranking!r}")
        return [self.word_names[top[top >= 0]].tolist() for top in columns]

    def diversity(self, n_words: int) -> float:
        """The part of all topics' top words that is distinct (Dieng, Ruiz and Blei, 2020)."""
        top_columns = self.top_columns(n_words, filled=True)[~self.empty]
        return np.unique(top_columns).size / top_columns.size

    @cached_property
    def _leading(self) -> np.ndarray:
        return naming.ranked(self.word_topic, min(_KEPT_RANKS, self.n_words))

    @cached_property
    def names(self) -> list[str]:
        """Each topic's given name, or else one made of its distinctive words."""
        return naming.topic_names(self.word_topic, self.word_names, self.given_names)

    def column_names(self, named: bool = False, beside: Iterable[Any] = ()) -> list[str]:
        """A heading for each topic: ``topic_0``, ..., or with `named` the names.

        A name that comes twice, or is a heading `beside` these, is followed by the topic's number.
        """
        if not named:
            return numbered_topics(self.n_topics)
        times = Counter([*self.names, *beside])
        return [f"{name} ({k})" if times[name] > 1 else name for k, name in enumerate(self.names)]

    def topic_number(self, topic: Any) -> int:
        """The number of a topic that a user gives by number or by name.

        JSON and the command line turn numbers into strings, so digits are first read as a number.
        """
        if str(topic).isdecimal() and int(topic) < self.n_topics:
            return int(topic)
        spelled = " ".join(topic.split()) if isinstance(topic, str) else None
        named = [number for number, name in enumerate(self.names) if name == spelled]
        if len(named) == 1:
            return named[0]
        if named:
            raise InputError(f"topics {named} are all named {topic!r}; give the number of one")
        listed = [f"{number} {name!r}" for number, name in enumerate(self.names[:_LISTED_TOPICS])]
        raise InputError(
            f"there is no topic {topic!r}: they are 0 to {self.n_topics - 1}, named "
            f"{', '.join(listed)}{', ...' if self.n_topics > _LISTED_TOPICS else ''}"
        )

    def renamed(self, names: Mapping[Any, str | None] | Sequence[str | None]) -> TopicModel:
        """This model with names by topic, or one for each topic. None takes a name back."""
        if hasattr(names, "items"):
            pairs = list(names.items())
        elif isinstance(names, Sequence | np.ndarray) and not isinstance(names, str):
            if len(names) != self.n_topics:
                raise InputError(f"there are {len(names)} names for {self.n_topics} topics")
            pairs = list(enumerate(names))
        else:
            raise InputError(f"names must map topic numbers to names, not {names!r}")
        given = dict(self.given_names)
        for topic, name in pairs:
            if name is None:
                given.pop(self.topic_number(topic), None)
            elif isinstance(name, str) and name.strip():
                given[self.topic_number(topic)] = " ".join(name.split())
            else:
                raise InputError(f"the name of topic {topic} must be text or None, not {name!r}")
        return dataclasses.replace(self, given_names=given)

    def aligned(self, words: Sequence[str] | None, n_words: int) -> sparse.csr_matrix:
        """`word_topic` with a row for each of another model's `n_words` words.

        Words are matched by spelling, or by position if either side has none.
        """
        if words is None or self.vocabulary is None:
            if n_words != self.n_words:
                raise InputError(
                    f"{self.n_words:,} columns cannot be matched with {n_words:,}, unless both "
                    "have words; fit on text, or pass fit(X, vocabulary=...)"
                )
            return self.word_topic
        rows = np.array([self.vocabulary.get(word, -1) for word in words])
        (shared,) = np.nonzero(rows >= 0)
        entries = np.ones(len(shared), self.word_topic.dtype), (shared, rows[shared])
        return sparse.csr_matrix(entries, shape=(n_words, self.n_words)) @ self.word_topic


def numbered_topics(n_topics: int) -> list[str]:
    """``topic_0``, ``topic_1``, ..."""
    return [f"topic_{topic}" for topic in range(n_topics)]
