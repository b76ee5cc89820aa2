"""Finds the words that are in so many topics that they tell none apart."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

#: Boilerplate is among the top words of this share of the topics, and of this many at least.
_LEAST_SHARE, _LEAST_TOPICS = 0.25, 4


def boilerplate(top_words: Sequence[Sequence[str]]) -> list[str]:
    """Candidates for `extra_stop_words`, given each topic's top words; the most widespread first.

    Examples
    --------
    >>> boilerplate([["mln", "oil"], ["mln", "bank"], ["wheat", "mln"], ["mln", "oil"], ["gold"]])
    ['mln']
    """
    spread = Counter(word for words in top_words for word in words)
    least = max(_LEAST_SHARE * len(top_words), _LEAST_TOPICS)
    return [word for word, n_topics in spread.most_common() if n_topics >= least]
