"""Fits on real worker processes."""

import gc
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, SchedulerPlugin, wait

from benchmarks.timing import Watcher
from dask_gpulda import LDA
from dask_gpulda.base.client import default_threads
from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.cluster import costs, tasks
from dask_gpulda.cluster.visit import Shard, Visit
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import partitions
from tests.corpora import lazy, same_model, texts, zipfian


def quick(**options):
    return LDA(**{"n_components": 6, "max_iter": 4, "random_state": 0, "device": "cpu", **options})


def here(lda, X):
    """The fit in this process, although there is a client."""
    with pytest.MonkeyPatch.context() as patch, dask.config.set(scheduler="sync"):
        patch.setattr("distributed.default_client", lambda: None)
        return lda.fit(X)


def overlap(monkeypatch):
    """Give small shards the second block that large ones have."""
    monkeypatch.setattr(costs, "_TOKENS_TO_OVERLAP", {"cpu": 1, "cuda": 1})


@contextmanager
def ctrl_c():
    """Gives a function that presses it, and expects the interrupt."""
    # A process that a shell started in the background would ignore the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield partial(os.kill, os.getpid(), signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, before)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.mark.parametrize(
    "layout", [{"n_shards": 1}, {"n_shards": 3}, {"n_shards": 3, "schedule": "allreduce"}]
)
def test_workers_and_partitions_do_not_change_the_model(client, layout):
    counts = zipfian()
    expected = here(quick(**layout), counts)
    assert same_model(quick(**layout).fit(counts), expected)
    assert same_model(quick(**layout).fit(lazy(counts, [0, 10, 10, 290])), expected)


@pytest.mark.parametrize("schedule", ["diagonal", "allreduce"])
@pytest.mark.parametrize(("n_shards", "transport"), [(2, "peer"), (5, "dask")])
def test_blocks_that_travel_beside_the_sampling_give_the_same_model(
    client, schedule, n_shards, transport, monkeypatch
):
    layout = {"n_shards": n_shards, "schedule": schedule, "transport": transport}
    in_turn = here(quick(**layout), zipfian())
    overlap(monkeypatch)
    lda = quick(**layout).fit(zipfian())
    assert same_model(lda, here(quick(**layout), zipfian()))
    assert same_model(lda, here(quick(**layout, accumulator="dense", evaluate_every=1), zipfian()))
    assert np.array_equal(lda.word_topic_.sum(axis=1), zipfian().sum(axis=0).T)
    assert not same_model(lda, in_turn)


def test_a_worker_takes_up_other_tasks_while_one_that_runs_ahead_is_at_work(client, tmp_path):
    runner, (worker, _), flag = DaskRunner(client), client.nthreads(), tmp_path / "go on"
    waiting = runner.task(eventually, flag.exists, on=worker, ahead=True)
    threads = runner.task(lambda seen: seen * default_threads(), waiting, on=worker, ahead=True)
    (handle,), _ = runner.run([threads])
    client.submit(flag.touch, workers=[worker]).result()
    assert handle.result() == client.nthreads()[worker]  # a handle is copied as its result


def test_a_result_that_is_still_being_made_weighs_what_the_state_before_it_did(client):
    runner, (worker, _) = DaskRunner(client), client.nthreads()
    shard = runner.put(Shard([np.zeros(100_000, np.uint8)], np.zeros(1)), on=worker)
    first = runner.task(tasks.part, shard, on=worker, ahead=True)
    (handle,), _ = runner.run([runner.task(tasks.part, first, on=worker, ahead=True)])
    assert runner.sizes([handle]) == [pytest.approx(100_000, abs=1000)]


def test_an_error_in_a_task_that_runs_ahead_reaches_the_client(client):
    runner, (worker, _) = DaskRunner(client), client.nthreads()
    failing = runner.task(int, "seven", on=worker, ahead=True)
    following = runner.task(abs, failing, on=worker, ahead=True)
    with pytest.raises(ValueError, match="seven"):
        runner.fetch([runner.task(abs, following, on=worker)])


@pytest.mark.parametrize("n_shards", [1, 2])
def test_priors_are_learned_alike_on_workers(client, n_shards):
    options = {"max_iter": 165, "n_shards": n_shards, "schedule": "allreduce"}
    lda = quick(**options).fit(zipfian(60, 50))
    assert same_model(lda, here(quick(**options), zipfian(60, 50)))
    assert np.ptp(lda.doc_topic_prior_) > 0


def test_text_is_fitted_transformed_and_scored_on_the_workers(client, monkeypatch):
    series = pd.Series(texts())
    partitioned = dd.from_pandas(series, npartitions=4)
    lda = quick(n_shards=2).fit(partitioned)
    assert same_model(lda, here(quick(n_shards=2), series))
    for graph_bytes in (10**7, 0):  # the model in the graph, and sent to the workers
        monkeypatch.setattr(partitions, "_GRAPH_BYTES", graph_bytes)
        pd.testing.assert_frame_equal(lda.transform(partitioned).compute(), lda.transform(series))
        assert lda.score(partitioned) == pytest.approx(lda.score(series))


class Journal(SchedulerPlugin):
    """Where each task ran, and the most tasks that the scheduler knew at once."""

    name = "journal"

    def start(self, scheduler):
        self.scheduler, self.ran, self.most_tasks = scheduler, [], 0

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        self.most_tasks = max(self.most_tasks, len(self.scheduler.tasks))
        if (start, finish) == ("processing", "memory"):
            self.ran.append((str(key).rpartition("-")[0], worker))


@pytest.fixture
def journal(client):
    client.register_plugin(Journal())
    yield client.cluster.scheduler.plugins["journal"]
    client.unregister_scheduler_plugin("journal")


def test_data_on_one_worker_is_spread_evenly(client, journal):
    first, second = client.nthreads()
    counts = client.persist(lazy(zipfian(), [100]), workers=[first])
    wait(counts)
    lda = quick(n_shards=2, transport="dask").fit(counts)
    sampled_on = [worker for name, worker in journal.ran if name == "sample_block"]
    assert sampled_on.count(first) == sampled_on.count(second) == 4 * 2
    assert lda.balance_ > 0.95


def test_a_small_corpus_gets_one_shard_and_many_sweeps_a_task(client, journal):
    lda = quick(max_iter=300).fit(zipfian())
    assert lda.n_shards_ == 1
    assert 0 < sum(name == "sample_sweeps" for name, _ in journal.ran) < 30


def test_the_graph_does_not_grow_with_the_sweeps(client, journal):
    quick(n_shards=2, max_iter=4, checkpoint_every=2).fit(zipfian())
    after_few = journal.most_tasks
    quick(n_shards=2, max_iter=40, checkpoint_every=2).fit(zipfian())
    assert journal.most_tasks < 2 * after_few


def test_the_client_is_sent_nothing_that_grows_with_the_documents(client, monkeypatch):
    sizes, gather = [], Client.gather

    async def measured(self, futures, **options):
        values = await gather(self, futures, **options)
        sizes.append(dask.sizeof.sizeof(values))
        return values

    monkeypatch.setattr(Client, "gather", measured)
    large = []
    for n_docs in (50_000, 100_000):
        counts = lazy(zipfian(n_docs, 20, 8), [9])
        quick(n_shards=2, checkpoint_every=2, evaluate_every=2).fit(counts)
        large.append([size for size in sizes if size >= 20_000])
        sizes.clear()
    # The one large result is the sample of the documents' hashes, which is full by then.
    assert len(large[0]) == 1 and large[0] == large[1]


def test_no_two_tasks_of_an_epoch_share_a_document_or_a_word(monkeypatch):
    touched, sample = [], Visit.sample

    def recording(visit, block, *args):
        (tokens,) = visit.chunks
        pieces = np.concatenate([tokens.pieces[slice(*batch)] for batch in tokens.batches(block)])
        words = np.concatenate([tokens.words[start:end] for _, start, end, _ in pieces])
        touched.append((set(tokens.first_row + pieces[:, 0]), set(words), len(words)))
        sample(visit, block, *args)

    monkeypatch.setattr(Visit, "sample", recording)
    lda = quick(n_shards=4, max_iter=1).fit(zipfian())
    assert sum(n_tokens for _, _, n_tokens in touched) == lda.n_tokens_
    for epoch in range(4):
        docs, words, _ = zip(*touched[4 * epoch : 4 * epoch + 4], strict=True)
        assert all(len(set().union(*sets)) == sum(map(len, sets)) for sets in (docs, words))


def test_two_fits_at_once_each_get_the_result_that_they_get_alone(client):
    counts = zipfian()
    with ThreadPoolExecutor(2) as pool:
        fits = list(pool.map(lambda seed: quick(n_shards=2, random_state=seed).fit(counts), (0, 1)))
    for seed, lda in enumerate(fits):
        assert same_model(lda, here(quick(n_shards=2, random_state=seed), counts))


@pytest.mark.parametrize("bad", [-1, np.nan, 0.5])
def test_an_error_from_a_worker_is_the_one_raised_here(client, bad):
    counts = zipfian().astype(float)
    counts.data[-1] = bad
    with pytest.raises(InputError) as local:
        here(quick(), counts)
    with pytest.raises(InputError) as remote:
        quick().fit(lazy(counts, [100]))
    assert str(remote.value) == str(local.value)


def test_an_interrupt_frees_the_workers(client):
    def interrupt(progress):
        raise KeyboardInterrupt

    lda = quick(n_shards=2, max_iter=10**6).set_callbacks(Watcher(interrupt))
    with pytest.raises(KeyboardInterrupt):
        lda.fit(zipfian())
    gc.collect()
    assert eventually(lambda: not client.cluster.scheduler.tasks)
