"""Fits on real worker processes."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, SchedulerPlugin, wait

from benchmarks.timing import Watcher
from dask_gpulda import LDA
from dask_gpulda.base.client import default_threads
from dask_gpulda.cluster import costs
from dask_gpulda.cluster.runner import DaskRunner
from dask_gpulda.cluster.visit import Visit
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import apply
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
@pytest.mark.parametrize("n_shards", [2, 5])
def test_blocks_that_travel_beside_the_sampling_give_the_same_model(
    client, schedule, n_shards, monkeypatch
):
    layout = {"n_shards": n_shards, "schedule": schedule}
    in_turn = here(quick(**layout), zipfian())
    overlap(monkeypatch)
    lda = quick(**layout).fit(zipfian())
    assert same_model(lda, here(quick(**layout), zipfian()))
    assert same_model(lda, here(quick(**layout, accumulator="dense", evaluate_every=1), zipfian()))
    assert np.array_equal(lda.word_topic_.sum(axis=1), zipfian().sum(axis=0).T)
    assert not same_model(lda, in_turn)


def test_a_worker_takes_up_other_tasks_while_one_that_runs_ahead_is_at_work(client, tmp_path):
    runner, (worker, _), signal = DaskRunner(client), client.nthreads(), tmp_path / "go on"
    waiting = runner.task(eventually, signal.exists, on=worker, ahead=True)
    threads = runner.task(lambda seen: seen * default_threads(), waiting, on=worker, ahead=True)
    (handle,), _ = runner.run([threads])
    client.submit(signal.touch, workers=[worker]).result()
    assert handle.result() == client.nthreads()[worker]  # a handle is copied as its result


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
        monkeypatch.setattr(apply, "_GRAPH_BYTES", graph_bytes)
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
    lda = quick(n_shards=2).fit(counts)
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
    quick(n_shards=2, checkpoint_every=2, evaluate_every=2).fit(lazy(zipfian(50_000, 20, 8), [9]))
    assert 0 < max(sizes) < 20_000


def test_no_two_tasks_of_an_epoch_share_a_document_or_a_word(monkeypatch):
    touched, sample = [], Visit.sample

    def recording(visit, priors, sweep):
        (tokens,), block = visit._chunks, visit._block
        pieces = np.concatenate([tokens.pieces[slice(*batch)] for batch in tokens.batches(block)])
        words = np.concatenate([tokens.words[start:end] for _, start, end, _ in pieces])
        touched.append((set(tokens.first_row + pieces[:, 0]), set(words), len(words)))
        sample(visit, priors, sweep)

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


@pytest.mark.parametrize(
    ("device", "n_tokens", "expected"),
    [("cuda", 10**8, {1}), ("cuda", 10**11, {7, 8}), ("cpu", 10**4, {1}), ("cpu", 10**9, {8})],
)
def test_more_shards_are_chosen_only_where_they_pay(device, n_tokens, expected):
    work = costs.Work(n_tokens, n_tokens // 2, n_tokens // 300, 100_000, 128, device)
    room = costs.Capacity(10**12, 10**12 if device == "cuda" else None, 1)
    assert work.best_shards(8, room) in expected


def test_chunks_that_dask_cuda_would_spill_are_streamed():
    work, room = costs.Work(10**10, 10**9, 10**7, 100_000, 128), costs.Capacity(10**12, 10**11, 1)
    assert work.resident_chunks(1, 1, room) == work.chunks_per_shard(1)
    resident = work.resident_chunks(1, 1, room._replace(unspilled=10**10))
    assert 0.9e10 < resident * work.chunk_bytes(1, states=2) < 1e10
    assert work.resident_chunks(1, 1, room._replace(unspilled=1)) == 0


def test_a_model_too_large_for_one_gpu_is_given_more_shards():
    work = costs.Work(10**8, 10**7, 10**5, 1_000_000, 10_000)
    assert work.best_shards(8, costs.Capacity(10**12, 40 * 10**9, 1)) >= 5
