"""Collapsed Gibbs sampling in batches (see `sampling/batches.py`), on the GPU."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import final

from dask_gpulda.base import cuda
from dask_gpulda.base.devices import Array
from dask_gpulda.gpu import dense, sparse
from dask_gpulda.gpu import tokens as token_kernels
from dask_gpulda.gpu.hot_rows import HotRows
from dask_gpulda.gpu.priors import PriorCache
from dask_gpulda.gpu.tokens import count_long
from dask_gpulda.gpu.visit import BlockWork
from dask_gpulda.sampling.batches import Batched, BatchedTokens, keeps_counts
from dask_gpulda.sampling.protocol import Priors, Settings

#: From so many blocks on, the commonest words of each need `HotRows`.
_CROWDED_BLOCKS = 6


def sample_batches(visit: BlockWork) -> None:
    """Sample the visit's batches with the kernel that its chunk was cut for."""
    if visit.batches:
        (dense if visit.tokens.dense else sparse).sample_batches(visit)


class Gibbs(Batched):
    """What the samplers of all document priors share."""

    token_kernels = token_kernels

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._priors = PriorCache(settings.n_words)
        #: By a chunk's first row, the counts of its long documents and those of the others.
        self._kept: dict[int, tuple[Array, Array | None]] = {}
        self._hot_rows: dict[int, HotRows] = {}

    def follow(self, tokens: BatchedTokens, state: Array) -> None:
        n_topics, n_docs = self.settings.n_topics, len(tokens.doc_start) - 1
        if self.settings.n_blocks == 1:
            return
        keeps = tokens.dense and keeps_counts(n_topics, len(state), n_docs)
        of_others = dense.room_for_counts(n_docs, n_topics) if keeps else None
        self._kept[tokens.first_row] = count_long(tokens, state, n_topics), of_others

    def sample(
        self,
        tokens: BatchedTokens,
        state: Array,
        block: int,
        word_topic: Array,
        topic_total: Array,
        priors: Priors,
        sweep: int,
    ) -> None:
        settings = self.settings
        if not tokens.block_tokens[block]:
            return
        long_counts, kept_counts = self._kept.get(tokens.first_row, (None, None))
        if long_counts is None:
            long_counts = count_long(tokens, state, settings.n_topics)
        crowded = settings.n_blocks >= _CROWDED_BLOCKS and kept_counts is not None
        if crowded and block not in self._hot_rows:
            self._hot_rows[block] = HotRows(word_topic)
        visit = BlockWork(
            tokens=tokens,
            batches=tokens.batches(block),
            topics=state,
            long_counts=long_counts,
            word_topic=word_topic,
            first_word=settings.block_edges[block],
            topic_total=topic_total,
            priors=self._priors.on_device(priors),
            key=settings.key(sweep),
            kept_counts=kept_counts,
            hot_rows=self._hot_rows.get(block),
        )
        self.sample_visit(visit, block)

    @abstractmethod
    def sample_visit(self, visit: BlockWork, block: int) -> None:
        """Sample the visit's batches under the documents' priors."""


@final
class Sampler(Gibbs):
    def sample_visit(self, visit: BlockWork, block: int) -> None:
        sample_batches(visit)

    def sample_sweeps(
        self,
        tokens: BatchedTokens,
        state: Array,
        word_topic: Array,
        topic_total: Array,
        priors: Priors,
        sweeps: Sequence[int],
    ) -> None:
        """Later sweeps repeat the first one's launches, which are all that a sweep does."""
        self._kept[tokens.first_row] = count_long(tokens, state, self.settings.n_topics), None
        with cuda.recording() as launches:
            self.sample(tokens, state, 0, word_topic, topic_total, priors, sweeps[0])
        del self._kept[tokens.first_row]
        for sweep in sweeps[1:]:
            launches.repeat(key=self.settings.key(sweep))
