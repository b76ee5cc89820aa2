"""Gibbs sampling among the topics that a document's labels allow (see `sampling/labels.py`)."""

from __future__ import annotations

from typing import Any, final

import cupy
import numpy as np

from dask_gpulda.base.devices import Array
from dask_gpulda.gpu.gibbs import Gibbs, sample_batches
from dask_gpulda.gpu.launch import kernel
from dask_gpulda.gpu.rooms import launch_with_rooms
from dask_gpulda.gpu.sparse import apply_draws
from dask_gpulda.gpu.visit import BlockWork
from dask_gpulda.sampling.batches import BatchedTokens
from dask_gpulda.sampling.labels import DocumentKind, Labeled
from dask_gpulda.sampling.methods import topic_type
from dask_gpulda.sampling.prior_values import Priors

#: The size of the kernels' `Slot`.
_SLOT_BYTES = 16


@final
class Sampler(Labeled, Gibbs):
    def start(self, tokens: BatchedTokens) -> Array:
        topics = cupy.empty(len(tokens.words), topic_type(self.settings.n_topics))
        draw = kernel("labeled.cu", "first_topics")
        draw.launch(
            draw.blocks_for(len(tokens.pieces), threads_each=32),
            pieces=tokens.pieces,
            n_pieces=len(tokens.pieces),
            labels=self.labels(tokens)._asdict(),
            doc_start=tokens.doc_start,
            first_row=tokens.first_row,
            key=self.settings.key(0),
            topics=topics,
            topic_bytes=topics.itemsize,
        )
        return topics

    def sample_visit(self, visit: BlockWork, block: int) -> None:
        tokens, priors = visit.tokens, visit.priors.source
        if whole := self.batches(tokens, block, DocumentKind.WHOLE):
            sample_batches(visit._replace(batches=whole, prior=self.row_prior(tokens, priors)))
        for first, end in self.batches(tokens, block, DocumentKind.LISTED):
            self._sample_listed(visit, tokens.pieces[first:end])

    def table_sums(self, tokens: BatchedTokens, state: Array, priors: Priors) -> Array:
        sums = cupy.zeros((3, self.settings.n_topics), np.int64)
        n_docs, common = len(tokens.doc_start) - 1, priors.for_kernels()[0]
        self._launch(
            "table_sums",
            n_docs,
            tokens,
            priors,
            state,
            common=cupy.asarray(common),
            common_sum=common.sum(),
            n_docs=n_docs,
            sums=sums,
        )
        return sums

    def _launch(
        self, name: str, n_items: int, tokens: Any, priors: Priors, state: Array, /, **more: Any
    ) -> None:
        """One of the kernels that count a document's topics in slots."""
        launch_with_rooms(
            kernel("labeled.cu", name),
            n_items,
            _SLOT_BYTES * self.most_allowed(tokens),
            labels=self.labels(tokens)._asdict(),
            alpha=cupy.asarray(self.prior.alpha(priors)),
            doc_start=tokens.doc_start,
            topics=state,
            topic_bytes=state.itemsize,
            **more,
        )

    def _sample_listed(self, visit: BlockWork, pieces: Array) -> None:
        tokens, drawn = visit.tokens, cupy.empty_like(visit.topics)
        batch = {
            "pieces": pieces,
            "n_pieces": len(pieces),
            "words": tokens.words,
            "drawn": drawn,
            "word_topic": visit.word_topic,
            "first_word": visit.first_word,
        }
        self._launch(
            "sample",
            len(pieces),
            tokens,
            visit.priors.source,
            visit.topics,
            long_counts=visit.long_counts,
            topic_total=visit.topic_total,
            beta=visit.priors.beta,
            beta_sum=visit.priors.beta_sum,
            key=visit.key,
            first_row=tokens.first_row,
            **batch,
        )
        move = kernel("labeled.cu", "move_counts")
        move.launch(
            move.blocks_for(len(pieces), threads_each=32),
            topics=visit.topics,
            topic_bytes=drawn.itemsize,
            n_topics=self.settings.n_topics,
            **batch,
        )
        apply_draws(visit, pieces, drawn)
