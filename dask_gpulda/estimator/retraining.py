"""What a fit takes over from the model that it starts from, and which of its names still hold."""

from __future__ import annotations

import warnings
from typing import Any

from scipy import sparse

from dask_gpulda.errors import InputError
from dask_gpulda.estimator import inputs
from dask_gpulda.model import matching
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.text import CountVectorizer, default_vectorizer

#: A name stays on its topic from this similarity on. On real text, a topic that has kept its
#: subject has 0.5 to 0.8, and one that has found another under 0.4.
_KEEPS_ITS_NAME = 0.45

_TOPICS_IN_A_WARNING = 5


def starting_model(start_from: Any, n_topics: int) -> TopicModel:
    model = inputs.as_model("start_from", start_from)
    if model.n_topics > n_topics:
        raise InputError(
            f"start_from has {model.n_topics} topics, which cannot all keep their numbers among "
            f"n_components={n_topics}"
        )
    return model


def text_settings(start: TopicModel | None) -> CountVectorizer:
    """Topics are carried over by their words, so new text has to be cut as the old was."""
    inherited = None if start is None or start.vectorizer is None else start.vectorizer.for_refit()
    return default_vectorizer() if inherited is None else inherited


def starting_weights(
    start: TopicModel, words: list[str] | None, shape: tuple[int, int]
) -> sparse.csr_matrix:
    """The topics of `start` as weights of this `shape`, with a row for each of the new `words`."""
    weights = start.aligned(words, shape[0]).copy()
    if not weights.nnz:
        raise InputError("start_from has none of the words of X")
    weights.resize(shape)
    return weights


def lasting_names(start: TopicModel, model: TopicModel) -> dict[int, str]:
    """The given names of `start` that still suit `model`. A warning lists the others."""
    if not start.given_names:
        return {}
    similarity = matching.similarity_by_number(start, model)
    names = dict(start.given_names)
    lost = {k: names.pop(k) for k in sorted(names) if similarity[k] < _KEEPS_ITS_NAME}
    if lost:
        shown = "; ".join(
            f"topic {topic} was {name!r} and is now {model.names[topic]!r}"
            for topic, name in list(lost.items())[:_TOPICS_IN_A_WARNING]
        )
        warnings.warn(
            f"{len(lost)} of the names of start_from were taken off, since their topics are now "
            f"about something else (similarity under {_KEEPS_ITS_NAME}): {shown}",
            stacklevel=5,
        )
    return names


def warn_of_changes(before: TopicModel, after: TopicModel) -> None:
    """After an update, name the topics that it has given another meaning."""
    if changed := matching.changed_topics(before, after):
        old, new = before.top_words(3), after.top_words(3)
        shown = "; ".join(
            f"topic {topic} was '{', '.join(old[topic])}' and is now '{', '.join(new[topic])}'"
            for topic in changed[:_TOPICS_IN_A_WARNING]
        )
        warnings.warn(
            f"partial_fit has changed the meaning of {len(changed)} of {after.n_topics} topics, "
            f"which lost most of their top words: {shown}",
            stacklevel=5,
        )
