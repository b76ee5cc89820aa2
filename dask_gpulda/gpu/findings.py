"""The passes over cells that statistics need beside inference."""

from __future__ import annotations

import cupy

from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Array
from dask_gpulda.gpu.launch import kernel
from dask_gpulda.sampling.attribution import Candidates


def hidden_counts(starts: Array, words: Array, counts: Array) -> Array:
    hidden, n_docs = cupy.empty_like(counts), len(starts) - 1
    deal = kernel("findings.cu", "hidden_counts")
    deal.launch(
        deal.blocks_for(n_docs, threads_each=32),
        starts=starts,
        words=words,
        counts=counts,
        n_docs=n_docs,
        hidden=hidden,
    )
    return hidden


def attribute(
    cells: Cells,
    cell_probs: Array,
    shares: Array,
    candidates: Candidates,
    rows: Array,
    groups: Array,
    units: Array,
) -> None:
    add = kernel("findings.cu", "attribute")
    add.launch(
        add.blocks_for(len(rows), threads_each=32),
        starts=cells.starts,
        words=cells.words,
        counts=cells.counts,
        cell_probs=cell_probs,
        shares=shares,
        n_topics=shares.shape[1],
        pair_starts=candidates.starts,
        pair_topics=candidates.topics,
        pair_probs=candidates.probs,
        n_pairs=units.shape[1],
        rows=rows,
        groups=groups,
        n_members=len(rows),
        units=units,
    )
