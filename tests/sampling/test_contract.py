"""What every sampler owes the cluster, on both devices."""

import dataclasses
import sys
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from dask_gpulda import LDA
from dask_gpulda.backend import make_sampler, twin
from dask_gpulda.base.devices import to_host
from dask_gpulda.cluster.parts import make_chunk, scan
from dask_gpulda.cpu import tokens as cpu_tokens
from dask_gpulda.sampling import batches, cuts
from dask_gpulda.sampling.methods import METHODS
from dask_gpulda.sampling.protocol import Priors, Settings
from tests.corpora import planted, purity, same_model, zipfian


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


class Bench:
    """One chunk and its counts, outside any cluster."""

    def __init__(self, device, method, counts, n_topics, n_blocks=1):
        n_words, self.xp = counts.shape[1], twin(device).xp
        part = scan([counts], n_words, method, "cpu")
        blocks = cuts.word_blocks(part.sums.frequency, n_blocks)
        self.slots, self.edges = cuts.number_by_block(blocks, n_blocks)
        self.sampler = make_sampler(Settings(device, method, n_topics, n_words, 0, self.edges))
        chunk = make_chunk(part.cells, np.diff(part.ends), 0, self.slots, self.edges)
        self.tokens = self.sampler.prepare(chunk)
        self.state = self.sampler.start(self.tokens)
        self._like = (n_words, METHODS[method].width(n_topics)), METHODS[method].dtype
        self.word_topic = self.recount()
        self.totals = self.word_topic.sum(axis=0, dtype=np.int64)

    def recount(self):
        counts = self.xp.zeros(*self._like)
        self.sampler.add_counts(self.tokens, self.state, 0, counts)
        return counts

    def sample(self, block, priors, sweep):
        rows = self.word_topic[self.edges[block] : self.edges[block + 1]]
        self.sampler.sample(self.tokens, self.state, block, rows, self.totals, priors, sweep)

    def sweeps(self, n_sweeps, priors):
        for sweep in range(1, n_sweeps + 1):
            for block in range(len(self.edges) - 1):
                self.sample(block, priors, sweep)


def with_a_long_document():
    long = np.zeros((1, 400), np.int64)
    long[0, :200], long[0, 7] = 10, 3000
    return sparse.vstack([zipfian(60), sparse.csr_matrix(long)], format="csr")


@pytest.mark.parametrize(("n_topics", "n_blocks"), [(1, 1), (5, 3), (128, 1), (300, 2), (600, 2)])
def test_live_counts_equal_a_recount_from_the_state(device, method, n_topics, n_blocks):
    bench = Bench(device, method, with_a_long_document(), n_topics, n_blocks)
    before = to_host(bench.word_topic).copy()
    bench.sweeps(2, Priors(np.full(n_topics, 0.1), 0.01))
    after = to_host(bench.word_topic)
    assert np.array_equal(after, to_host(bench.recount()))
    assert np.array_equal(to_host(bench.totals), after.sum(axis=0))
    assert np.array_equal(after, before) == (n_topics == 1)


@pytest.mark.parametrize("n_topics", [3, 130, 1025])
def test_gibbs_counts_are_those_of_the_assignments(device, n_topics):
    counts = with_a_long_document()
    bench = Bench(device, "gibbs", counts, n_topics)
    bench.sweeps(2, Priors(np.full(n_topics, 0.1), 0.01))
    topics, lengths = to_host(bench.state), np.asarray(counts.sum(axis=1)).ravel()
    word_topic, doc_topic = np.zeros((400, n_topics)), np.zeros((len(lengths), n_topics))
    np.add.at(word_topic, (np.repeat(counts.indices, counts.data), topics), 1)
    np.add.at(doc_topic, (np.repeat(np.arange(len(lengths)), lengths), topics), 1)
    assert np.array_equal(to_host(bench.word_topic), word_topic)
    found = to_host(bench.sampler.doc_topic(bench.tokens, bench.state))
    assert np.array_equal(found.toarray(), doc_topic)


def test_sampling_a_block_leaves_the_others_alone(device, method):
    bench = Bench(device, method, zipfian(60), 8, n_blocks=3)
    before = to_host(bench.recount())
    bench.sample(1, Priors(np.full(8, 0.1), 0.01), 1)
    changed = np.flatnonzero((to_host(bench.recount()) != before).any(axis=1))
    assert bench.edges[1] <= changed.min() < changed.max() < bench.edges[2]


@pytest.mark.parametrize("n_topics", [3, 17, 515])
@pytest.mark.parametrize("prior", [1e-40, 1e20])
def test_no_prior_puts_a_draw_past_the_last_topic(device, n_topics, prior):
    bench = Bench(device, "gibbs", zipfian(60), n_topics)
    first = to_host(bench.state).copy()
    bench.sweeps(2, Priors(np.full(n_topics, prior), prior))
    assert to_host(bench.state).max() < n_topics
    assert np.mean(to_host(bench.state) != first) > 0.1


@pytest.mark.parametrize("layout", [{}, {"n_shards": 3}, {"n_shards": 3, "schedule": "allreduce"}])
def test_planted_topics_are_recovered(device, method, layout):
    """High priors keep a chain out of a local optimum, which low ones meet at 6% of seeds."""
    options = {"doc_topic_prior": 1, "topic_word_prior": 3, "random_state": 0, **layout}
    lda = LDA(4, max_iter=60, learning_method=method, device=device, **options)
    assert purity(lda.fit(planted())) > 0.9


def test_planted_topics_are_recovered_from_twenty_short_documents(device):
    counts = planted(n_docs=20, n_topics=2, words_per_topic=6, length=8)
    assert purity(LDA(2, device=device, random_state=0).fit(counts), 2) > 0.85


@pytest.mark.parametrize(("n_topics", "times"), [(10, 50_000), (520, 70_000)])
def test_one_word_very_many_times_in_a_document_that_is_most_of_the_corpus(device, n_topics, times):
    counts = zipfian().tolil()
    counts[5, 3] = times
    lda = LDA(n_topics, max_iter=3, device=device, random_state=0).fit(counts)
    assert np.array_equal(lda.word_topic_.sum(axis=1), counts.sum(axis=0).T)


@pytest.mark.parametrize("n_topics", [20, 600])
def test_the_seed_alone_decides_the_model(device, method, n_topics):
    def fit(seed, n_jobs):
        options = {"learning_method": method, "device": device, "n_jobs": n_jobs}
        return LDA(n_topics, max_iter=2, random_state=seed, **options).fit(counts)

    counts = zipfian(n_docs=120_000 // n_topics)  # enough to be shared among threads
    first = fit(0, 1)
    assert same_model(first, fit(0, 3))
    assert not same_model(first, fit(1, 1))


def test_one_batch_with_several_pieces_of_a_document_keeps_counts_right_and_repeats(
    device, monkeypatch
):
    def fit(n_jobs):
        return LDA(300, max_iter=3, device=device, n_jobs=n_jobs, random_state=0).fit(counts)

    import_module("dask_gpulda.cluster.effort")  # or the fit would, and it would keep the patch
    monkeypatch.setattr("dask_gpulda.sampling.batches.batch_shape", lambda *sizes: (1, 1024))
    counts = zipfian(60, 200, mean_length=1500)
    lda = fit(1)
    assert np.array_equal(lda.word_topic_.sum(axis=1), counts.sum(axis=0).T)
    assert lda.word_topic_.min() >= 0
    assert same_model(lda, fit(3))


def test_a_giant_document_keeps_a_large_chunk_with_the_dense_kernel():
    settings = batches.Settings("cuda", "gibbs", 128, 10, seed=0, block_edges=(0, 10))
    even = np.full(30_000, 333)
    assert not batches.is_dense(settings, even)
    assert batches.is_dense(settings, np.append(even, even.sum()))


def test_the_most_topics_work(device):
    counts = zipfian(n_docs=20, n_words=50)
    lda = LDA(32_768, max_iter=2, device=device, random_state=0).fit(counts)
    assert np.array_equal(lda.word_topic_.sum(axis=1), counts.sum(axis=0).T)
    assert np.allclose(lda.transform(counts[:2]).sum(axis=1), 1, atol=1e-3)


@pytest.mark.gpu
@pytest.mark.parametrize("n_topics", [600, 2000, 4100, 32_768])
def test_a_gpu_with_little_shared_memory_gives_the_same_model(n_topics, monkeypatch):
    def fit():
        return LDA(n_topics, max_iter=2, device="cuda", random_state=0).fit(with_a_long_document())

    roomy = fit()
    monkeypatch.setattr("dask_gpulda.gpu.sparse._OTHER_SHARED_BYTES", 2**30)
    assert same_model(fit(), roomy)


@pytest.mark.gpu
@pytest.mark.parametrize(("n_topics", "length"), [(200, 10), (600, 300), (4100, 300)])
def test_marks_and_copies_in_shared_memory_change_no_draw(n_topics, length, monkeypatch):
    def fit():
        options = {"max_iter": 3, "device": "cuda", "random_state": 0}
        return LDA(n_topics, **options).fit(zipfian(60, 200, mean_length=length))

    usual = fit()
    monkeypatch.setattr("dask_gpulda.gpu.sparse._UNMARKED_BYTES", 0)
    monkeypatch.setattr("dask_gpulda.gpu.sparse._copy_quads", lambda *sizes: 1)
    assert same_model(fit(), usual)


def test_a_new_method_is_a_module_and_an_entry(monkeypatch):
    class Still(batches.Batched):
        token_kernels = cpu_tokens

        def sample(self, tokens, state, block, word_topic, topic_total, priors, sweep):
            swept.append(sweep)

    swept, counts = [], zipfian(20)
    monkeypatch.setitem(sys.modules, "dask_gpulda.cpu.still", SimpleNamespace(Sampler=Still))
    monkeypatch.setitem(METHODS, "still", dataclasses.replace(METHODS["gibbs"], module="still"))
    lda = LDA(3, learning_method="still", max_iter=4, device="cpu").fit(counts)
    assert swept == [1, 2, 3, 4]
    assert lda.word_topic_.sum() == counts.sum()
