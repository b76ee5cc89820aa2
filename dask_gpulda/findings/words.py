"""How each topic's words differ between groups of documents."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from dask_gpulda.backend import twin
from dask_gpulda.base.devices import array_module, to_host
from dask_gpulda.findings.totals import with_groups
from dask_gpulda.model import naming
from dask_gpulda.model.group_shares import summed
from dask_gpulda.model.groups import Grouping, numbered
from dask_gpulda.model.inference import Slice
from dask_gpulda.model.questions import CorpusPart, Question
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.sampling.attribution import UNITS_IN_A_TOKEN, Candidates

#: Each topic's commonest words are counted: so many for all topics, and at least so many for each.
_ALL_CANDIDATES, _FEWEST_CANDIDATES = 1 << 17, 200

#: Groups are counted a few at a time, in a dense array of about this many entries.
_MOST_ENTRIES = 1 << 23

#: A group's words start from this many tokens of the model's topic.
_SMOOTHING = 100.0

#: A word with fewer expected tokens than this, in a group and a topic, is not listed.
_FLOOR = 2.5


class GroupWords(NamedTuple):
    #: A row a group, in order, and its units of each topic and of each of the `Candidates`.
    keys: pd.DataFrame
    of_topics: np.ndarray
    of_pairs: sparse.csr_matrix


def candidates_of(model: TopicModel, topics: Sequence[int] | None = None) -> Candidates:
    """The commonest words of `topics`, or of all."""
    chosen = np.arange(model.n_topics) if topics is None else np.unique(topics)
    n_each = min(max(_ALL_CANDIDATES // len(chosen), _FEWEST_CANDIDATES), model.n_words)
    top = naming.ranked(model.word_topic[:, chosen], n_each)
    place, rank = np.nonzero(top >= 0)
    word, topic, beta = top[place, rank], chosen[place], model.topic_word_prior
    counts = np.asarray(model.word_topic[word, topic]).ravel() if len(word) else np.empty(0)
    probs = (counts + beta) / (model.topic_totals[topic] + model.n_words * beta)
    pairs = sparse.csr_matrix((probs, (word, topic)), model.word_topic.shape, np.float32)
    return Candidates(pairs.indptr.astype(np.int32), pairs.indices.astype(np.int32), pairs.data)


@dataclass(frozen=True, eq=False)
class WordsByGroup(Question):
    """Asks for the expected tokens of each group, topic and word."""

    #: Which of the partition's frames has the documents' groups.
    frame_name: str
    grouping: Grouping
    candidates: Candidates
    n_words: int

    def answer(self, documents: Slice, partition: CorpusPart) -> GroupWords:
        members = self.grouping.members(partition.frame(self.frame_name, documents))
        whole, xp = documents.with_dropped, array_module(documents.cells.counts)
        tokens = whole.doc_topic[:, : documents.inference.model.n_topics]
        keys, of_topics = summed(members, xp.rint(tokens * UNITS_IN_A_TOKEN))
        group, _ = numbered(members.keys)
        n_pairs, batches = len(self.candidates.topics), []
        arrays = whole.cells, whole.cell_probs(), xp.ascontiguousarray(whole.shares)
        candidates = Candidates(*map(xp.asarray, self.candidates))
        at_once = max(1, _MOST_ENTRIES // max(n_pairs, 1))
        for first in range(0, len(keys), at_once):
            units = xp.zeros((min(at_once, len(keys) - first), n_pairs), np.int64)
            own = (first <= group) & (group < first + at_once)
            rows, groups = xp.asarray(members.rows[own]), xp.asarray(group[own] - first)
            attribute = twin(documents.inference.device).findings.attribute
            attribute(*arrays, candidates, rows, groups, units)
            filled = xp.nonzero(units)
            entries = to_host(units[filled]), tuple(map(to_host, filled))
            batches.append(sparse.csr_matrix(entries, shape=units.shape))
        return GroupWords(keys, of_topics, sparse.vstack(batches, format="csr"))

    def merge(self, answers: Sequence[GroupWords]) -> GroupWords:
        keys, of_topics, of_pairs = zip(*answers, strict=True)
        group, distinct = numbered(pd.concat(keys, ignore_index=True))
        membership = sparse.csr_matrix((np.ones_like(group), (group, np.arange(len(group)))))
        stacked = np.concatenate(of_topics), sparse.vstack(of_pairs, format="csr")
        return GroupWords(distinct, *(membership @ units for units in stacked))

    def finish(self, found: GroupWords) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The groups, and the `n_words` best words of each in each topic, all by number.

        A word ranks by its part in the divergence of the group's topic from the topic in all
        groups, so it has to be both common in the group and commoner than elsewhere.
        """
        starts, topics, probs = self.candidates
        counted = found.of_pairs.tocoo()
        kept = counted.data >= _FLOOR * UNITS_IN_A_TOKEN
        group, pair = counted.row[kept], counted.col[kept]
        topic = topics[pair]

        def smoothed(of_word: np.ndarray, of_topic: np.ndarray) -> np.ndarray:
            prior_units = _SMOOTHING * UNITS_IN_A_TOKEN
            return (of_word + prior_units * probs[pair]) / (of_topic + prior_units)

        probability = smoothed(counted.data[kept], found.of_topics[group, topic])
        overall = smoothed(counted.sum(axis=0).A1[pair], found.of_topics.sum(axis=0)[topic])
        divergence = probability * np.log(probability / overall)
        order = np.lexsort((pair, -probability, -divergence, group, topic))
        order = order[divergence[order] >= 0]
        ranks = pd.Series(order).groupby([topic[order], group[order]]).cumcount().to_numpy() + 1
        listed = ranks <= self.n_words
        best = order[listed]
        table = {
            "topic": topic[best].astype(np.int64),
            "group": group[best],
            "rank": ranks[listed],
            "word": starts.searchsorted(pair[best], side="right") - 1,
            "probability": probability[best],
            "overall": overall[best],
        }
        return found.keys, pd.DataFrame(table)

    def frame(self, found: tuple[pd.DataFrame, pd.DataFrame], model: TopicModel) -> pd.DataFrame:
        """topic, group, rank, word, probability, overall and name."""
        keys, best = found
        names = np.array(model.names, object)[best["topic"]]
        table = best.drop(columns="group").assign(word=model.word_names[best["word"]], name=names)
        return with_groups(table, 1, keys, best["group"].to_numpy())
