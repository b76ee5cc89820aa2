"""What the blocks of a ring add to one GPU's sampling, since each cuts every document."""

import time

import numpy as np

from benchmarks.gpu import newsgroups, nyt
from benchmarks.timing import header, row
from dask_gpulda import LDA
from dask_gpulda.base.runner import Runner
from dask_gpulda.cluster import costs
from dask_gpulda.cluster.counting import with_counts
from dask_gpulda.cluster.layout import make_layout
from dask_gpulda.cluster.scan import ScannedCounts
from dask_gpulda.cluster.schedule import Schedule
from dask_gpulda.cluster.shards import Shards
from dask_gpulda.cluster.state import State
from dask_gpulda.cluster.visit import Counts, Visit
from dask_gpulda.estimator.parameters import make_job
from dask_gpulda.sampling.prior_values import Priors

_COPIES = 3


class CutShard:
    """A shard of copies of one chunk, on the GPU, in so many blocks."""

    def __init__(self, counts, n_topics, n_blocks, n_copies=_COPIES):
        corpus = ScannedCounts(Runner(), counts, "gibbs", "cuda")
        layout = make_layout(corpus, Schedule("diagonal", 1, lag=n_blocks), chunks_per_shard=1)
        job = make_job(LDA(n_topics, max_iter=1), "cuda")
        placed = Shards(Runner(), corpus, job, layout).place()
        self._priors = Priors(np.full(n_topics, 50 / n_topics), 0.01)
        state = with_counts(placed, State(0, [], [], self._priors), None, corpus.weight)
        (tokens,), (shard,) = placed.tokens[0], state.shards
        chunks = [tokens._replace(first_row=copy * corpus.n_docs) for copy in range(n_copies)]
        shard = shard._replace(states=shard.states * n_copies, totals=shard.totals * n_copies)
        self._visit, self._n_swept = Visit(placed.settings, chunks, shard), 0
        self._visit.follow()
        self._blocks = [Counts(*(array * n_copies for array in Counts.of(b))) for b in state.blocks]

    def sweep_seconds(self, n_sweeps):
        """The mean of so many more sweeps."""
        import cupy

        began = time.perf_counter()
        for _ in range(n_sweeps):
            self._n_swept += 1
            for index, block in enumerate(self._blocks):
                self._visit.sample(index, block, self._n_swept, self._priors)
        cupy.cuda.get_current_stream().synchronize()
        return (time.perf_counter() - began) / n_sweeps


def cutting(block_counts=(1, 2, 4, 8, 16, 64), topics=(128, 1024)):
    """Sweeps 21 to 30 of a shard of three whole chunks, beside the cost model."""
    header("corpus", "K", "blocks", "G tokens/s", "times as long as one block", "model's")
    corpora = {"NYT-shaped": nyt().train[:200_000], "20 Newsgroups": newsgroups(28).train}
    for name, counts in corpora.items():
        for n_topics in topics:
            work, alone = costs.Work(int(counts.sum()), counts.nnz, *counts.shape, n_topics), None
            for n_blocks in block_counts:
                shard = CutShard(counts, n_topics, n_blocks)
                shard.sweep_seconds(20)
                seconds = shard.sweep_seconds(10)
                alone = alone or seconds
                figures = (
                    _COPIES * work.n_tokens / seconds / 1e9,
                    seconds / alone,
                    work.slowing(n_blocks),
                )
                row(name, n_topics, n_blocks, *(f"{figure:.2f}" for figure in figures))
