"""Chunks set up outside any cluster, and a serial reference for the variational methods."""

import numpy as np

from dask_gpulda.backend import make_sampler, twin
from dask_gpulda.base.devices import to_host
from dask_gpulda.cluster.parts import make_chunk, scan
from dask_gpulda.sampling.distributions import CODE_OF_LEAST, DROPPED_BITS
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.protocol import Settings


class Chain:
    """One chunk in one block. `base` is counts that no token accounts for."""

    def __init__(self, device, method, counts, n_topics, n_processors, base=None):
        self.method, n_words = METHODS[method], counts.shape[1]
        self._xp, edges = twin(device).xp, (0, n_words)
        settings = Settings(device, method, n_topics, n_words, 0, edges, n_processors=n_processors)
        part = scan([counts], n_words, method, "cpu")
        self.sampler = make_sampler(settings)
        self.tokens = self.sampler.prepare(
            make_chunk(part.cells, np.diff(part.ends), 0, None, edges)
        )
        self.state, self.sweep = self.sampler.start(self.tokens), 0
        self._base = np.zeros((n_words, self.method.width(n_topics)), self.method.dtype)
        if base is not None:
            self._base[:, :n_topics] = base * self.method.unit
        self.word_topic = self.recount()
        self.totals = self.word_topic.sum(axis=0, dtype=np.int64)

    def recount(self):
        counts = self._xp.array(self._base)
        self.sampler.add_counts(self.tokens, self.state, 0, counts)
        return counts

    def step(self, priors):
        self.sweep += 1
        counts = self.word_topic, self.totals
        self.sampler.sample(self.tokens, self.state, 0, *counts, priors, self.sweep)

    def is_exact(self):
        live = to_host(self.word_topic)
        same_totals = np.array_equal(to_host(self.totals), live.sum(axis=0))
        return same_totals and np.array_equal(live, to_host(self.recount()))

    def distributions(self):
        bits = (to_host(self.state).astype(np.int32) + CODE_OF_LEAST) << DROPPED_BITS
        return bits.view(np.float32).astype(np.float64)

    def epochs(self):
        """For each epoch, each tile's rows of (document, word, item, count)."""
        cells, starts = to_host(self.tokens.cells), to_host(self.tokens.tile_start)
        for grid in self.tokens.grids:
            n, shift = grid.n_processors, [grid.first_doc, 0, 0, 0]
            for first in range(grid.first_tile, grid.first_tile + n * n, n):
                yield [cells[starts[t] : starts[t + 1]] + shift for t in range(first, first + n)]


def variational_sweep(counts, gamma, priors, second_order, epochs, base=0):
    """One sweep in float64, by the papers' formulas. `epochs` holds lists of cell numbers."""
    cells, gamma = counts.tocoo(), gamma.copy()
    alpha, beta = priors.doc_topic, priors.topic_word

    def moments(p):
        return np.stack([p, p * (1 - p)], axis=-2)

    by_doc, by_word = (np.zeros((n, 2, gamma.shape[1])) for n in counts.shape)
    np.add.at(by_doc, cells.row, cells.data[:, None, None] * moments(gamma))
    np.add.at(by_word, cells.col, cells.data[:, None, None] * moments(gamma))
    by_word[:, 0] += base
    for epoch in epochs:
        merged = by_word.sum(axis=0)
        for tile in epoch:
            total = merged.copy()
            for cell in tile:
                sums = by_doc[cells.row[cell]], by_word[cells.col[cell]], total
                own = min(cells.data[cell], 1) * moments(gamma[cell])
                means, variances = np.maximum(sums - own, 0).transpose(1, 0, 2)
                means = means + np.broadcast_arrays(alpha, beta, beta * counts.shape[1])
                logs = [1, 1, -1] @ (np.log(means) - second_order * variances / (2 * means**2))
                new = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
                for row in sums:
                    row += cells.data[cell] * (moments(new) - moments(gamma[cell]))
                gamma[cell] = new
    return gamma
