"""Launches `kernels/gibbs_sparse.cu`, which weighs a word's head and tries the other topics."""

from __future__ import annotations

from typing import Any

import cupy
import numpy as np

from dask_gpulda.base import cuda
from dask_gpulda.base.devices import Array
from dask_gpulda.gpu.launch import kernel
from dask_gpulda.gpu.priors import as_struct
from dask_gpulda.gpu.visit import BlockWork
from dask_gpulda.sampling.batches import BatchedTokens

#: The size of a word's head, for up to so many topics. A longer one takes longer to weigh, and
#: leaves fewer trials to make.
_HEADS = ((32, 256), (64, 1536), (128, 4096), (256, 14_000), (512, np.inf))

#: Shared memory that `sample` takes beside the documents' counts is less than this.
_OTHER_SHARED_BYTES = 10 * 1024

#: Documents share a thread block as long as their 16-bit counts take no more than this, or twice
#: this if they are too short to keep half of its lanes busy. More would leave it few neighbours.
_SEATED_BYTES, _SHORT_DOCUMENT = 4 * 1024, 64
#: They share it until a piece of the mean length has about this many steps.
_STEPS = 8

#: A snapshot of up to this size stays in the L2 cache well enough to do without marks.
_UNMARKED_BYTES = 64 << 20

#: The percent of a multiprocessor's shared memory that thread blocks of up to so many dynamic bytes
#: get. That seats about 20. The rest is the L1 cache, whose size limits the loads in flight.
_SHARED_PERCENT = ((43, 2800), (57, 4500), (71, 12_000), (85, 32_000), (100, np.inf))


def head_size(n_topics: int) -> int:
    return next(size for size, most in _HEADS if n_topics <= most)


def _topic_bits(n_topics: int) -> int:
    return (n_topics - 1).bit_length()


def _mean_length(tokens: BatchedTokens) -> float:
    return len(tokens.words) / tokens.n_pieces


def _seat_bits(tokens: BatchedTokens, n_topics: int) -> int:
    """Two to this power of pieces share a thread block. The chunk alone decides it."""
    is_short = len(tokens.words) < _SHORT_DOCUMENT * (len(tokens.doc_start) - 1)
    room = 2 * _SEATED_BYTES if is_short else _SEATED_BYTES
    wanted = min(32 * _STEPS / _mean_length(tokens), room / (2 << _topic_bits(n_topics)), 32)
    return max(int(wanted).bit_length() - 1, 0)


def _copy_quads(seat_bits: int, topic_bytes: int) -> int:
    """Room for a document's topics: for 1,024 if it sits alone, or else its share of 1 KB."""
    return 64 >> seat_bits if seat_bits else 64 * topic_bytes


def _freeze(visit: BlockWork) -> dict[str, Any]:
    """The counts as they stand, as a `Model` of `kernels/model.cuh`."""
    (n_words, n_topics), priors = visit.word_topic.shape, visit.priors
    head, topic_mask = head_size(n_topics), (2 << _topic_bits(n_topics)) - 2
    snapshot = cupy.empty((n_words + 1, n_topics), np.uint16)
    mark_words, marks = -(-n_topics // 32), None
    if snapshot.nbytes > _UNMARKED_BYTES:
        marks = cupy.empty((n_words, mark_words), np.uint32)
    heads = cupy.empty((n_words, head), np.uint32)
    own_topics, scales = cupy.empty((n_topics, 2), np.float32), cupy.empty(n_topics, np.float32)
    least_bound, most_unseen = cupy.empty(1, np.float32), cupy.empty(1, np.float32)
    kernel("heads.cu", "freeze", HEAD=head).launch(
        1,
        topic_total=visit.topic_total,
        alpha=priors.alpha,
        beta=priors.beta,
        beta_sum=priors.beta_sum,
        n_topics=n_topics,
        own_topics=own_topics,
        scales=scales,
        unseen_row=snapshot[-1],
        most_unseen=most_unseen,
        least_bound=least_bound,
    )
    find_heads = kernel("heads.cu", "find_heads", HEAD=head)
    find_heads.launch(
        find_heads.blocks_for(n_words, threads_each=32),
        word_topic=visit.word_topic,
        n_words=n_words,
        n_topics=n_topics,
        topic_mask=topic_mask,
        scales=scales,
        alpha=priors.alpha,
        beta=priors.beta,
        least_bound=least_bound,
        snapshot=snapshot,
        marks=marks,
        heads=heads,
    )
    return {
        "snapshot": snapshot,
        "marks": marks,
        "heads": heads,
        "most_unseen": most_unseen,
        "own_topics": own_topics,
        "alpha": priors.alpha,
        "aliases": priors.aliases,
        "alpha_sum": priors.alpha_sum,
        "beta": priors.beta,
        "n_words": n_words,
        "n_topics": n_topics,
        "mark_words": mark_words,
        "row_bytes": 2 * n_topics,
        "first_alpha": priors.first_alpha,
        "topic_mask": topic_mask,
    }


def _draw(visit: BlockWork, pieces: Array, model: dict[str, Any], drawn: Array) -> None:
    """Write the pieces' new topics to `drawn`, and change `word_topic` to match."""
    tokens, n_topics = visit.tokens, len(visit.topic_total)
    seat_bits = _seat_bits(tokens, n_topics)
    n_counts = (2**seat_bits - 1 << _topic_bits(n_topics)) + n_topics
    room = cuda.shared_bytes() - _OTHER_SHARED_BYTES
    count = np.dtype("u2" if tokens.longest_doc < 2**16 and 2 * n_counts <= room else "u4")
    count_quads = -(-n_counts * count.itemsize // 16)
    macros = {"HEAD": head_size(n_topics), "COUNT": count.name, "TOPIC": drawn.dtype.name}
    sample = kernel("gibbs_sparse.cu", "sample", ROWS=int(visit.prior is not None), **macros)

    copy_quads = _copy_quads(seat_bits, drawn.itemsize)
    at_once, scratch = len(pieces), None
    if 16 * count_quads > room:
        # In global memory each thread block needs its own counts, so a few are launched at a time.
        scratch = cupy.empty((8 * cuda.multiprocessors(), count_quads, 4), np.uint32)
        at_once = len(scratch) << seat_bits
    shared_bytes = 16 * (1 + copy_quads) << seat_bits
    if scratch is None:
        shared_bytes += 16 * count_quads
    sample.prefer_shared(next(share for share, most in _SHARED_PERCENT if shared_bytes <= most))
    for first in range(0, len(pieces), at_once):
        some = pieces[first : first + at_once]
        sample.launch(
            -(-len(some) >> seat_bits),
            shared_bytes=shared_bytes,
            pieces=some,
            n_pieces=len(some),
            seat_bits=seat_bits,
            words=tokens.words,
            doc_start=tokens.doc_start,
            topics=visit.topics,
            drawn=drawn,
            long_counts=visit.long_counts,
            word_topic=visit.word_topic,
            first_word=visit.first_word,
            model=model,
            scratch=scratch,
            count_quads=count_quads,
            copy_quads=copy_quads,
            key=visit.key,
            first_row=tokens.first_row,
            prior=as_struct(visit.prior),
        )


def apply_draws(visit: BlockWork, pieces: Array, drawn: Array) -> None:
    """Take the pieces' new topics into the state, the totals and the long documents' counts."""
    n_topics = len(visit.topic_total)
    apply = kernel("heads.cu", "apply", HEAD=head_size(n_topics))
    lanes = 32 if _mean_length(visit.tokens) > 64 else 8
    apply.launch(
        min(apply.blocks_for(len(pieces), threads_each=lanes), 4 * cuda.multiprocessors()),
        pieces=pieces,
        n_pieces=len(pieces),
        all_topics=visit.topics,
        all_drawn=drawn,
        topic_bytes=drawn.itemsize,
        topic_total=visit.topic_total,
        long_counts=visit.long_counts,
        n_topics=n_topics,
        lanes=lanes,
    )


def sample_batches(visit: BlockWork) -> None:
    drawn = cupy.empty_like(visit.topics)
    with cuda.recording() as freezing:
        model = _freeze(visit)
    for index, (first, end) in enumerate(visit.batches):
        if index:
            freezing.repeat()
        pieces = visit.tokens.pieces[first:end]
        _draw(visit, pieces, model, drawn)
        apply_draws(visit, pieces, drawn)
