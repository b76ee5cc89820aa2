"""Dask input, on the local scheduler and on real worker processes."""

import gc
import os
import pickle
import signal
import time

import dask
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from dask.sizeof import sizeof
from distributed import Client, futures_of
from sklearn.feature_extraction.text import CountVectorizer as Reference

from dask_gpulda.base.dask_runner import DaskRunner
from dask_gpulda.base.devices import on_gpu, to_host
from dask_gpulda.base.graph_runner import GraphRunner
from dask_gpulda.errors import InputError
from dask_gpulda.text import CountVectorizer, default_vectorizer, partitions, source
from tests.conftest import start_cluster
from tests.text.support import AWKWARD, bags, dense, stories

EXPECTED = Reference().fit_transform(AWKWARD).toarray()
EDGES = [0, 0, 3, 3, 4, len(AWKWARD)]


def with_empty_partitions():
    series = pd.Series(AWKWARD)
    return dd.from_map(lambda i: series[EDGES[i] : EDGES[i + 1]], range(5), meta=series[:0])


def test_fit_transform_gives_one_block_a_partition_with_known_chunks(device):
    counts = CountVectorizer(device=device).fit_transform(with_empty_partitions())
    assert counts.chunks == (tuple(np.diff(EDGES)), (EXPECTED.shape[1],))
    blocks = dask.compute(*counts.to_delayed().ravel())
    assert all(on_gpu(block) == (device == "cuda") for block in blocks)
    assert [block.shape[0] for block in blocks] == list(counts.chunks[0])
    assert np.array_equal(dense(counts), EXPECTED)
    assert scipy.sparse.issparse(counts._meta) and counts.dtype == blocks[0].dtype


def test_a_given_vocabulary_also_gives_known_chunks():
    counts = CountVectorizer(vocabulary=["dog"]).fit_transform(with_empty_partitions())
    assert counts.chunks == (tuple(np.diff(EDGES)), (1,)) and dense(counts).sum() == 41


def test_parquet_files_stay_one_block_each(tmp_path):
    frame = pd.DataFrame({"text": AWKWARD, **dict.fromkeys("abcdef", 1.0)})
    dd.from_pandas(frame, npartitions=5).to_parquet(tmp_path)
    texts = dd.read_parquet(tmp_path)["text"]
    vectorizer = CountVectorizer()
    for counts in (vectorizer.fit_transform(texts), vectorizer.transform(texts)):
        assert counts.numblocks == (5, 1) and np.array_equal(dense(counts), EXPECTED)


def test_fit_transform_tokenises_once_and_transform_is_lazy():
    calls = []
    vectorizer = CountVectorizer(tokenizer=lambda text: calls.append(text) or text.split())
    texts = dd.from_pandas(pd.Series(["a b", "c", "d"]), npartitions=2)
    vectorizer.fit_transform(texts).compute()
    lazy = vectorizer.transform(texts)
    assert sorted(calls) == ["a b", "c", "d"]
    assert lazy.compute().sum() == 4 and len(calls) == 6
    assert lazy.compute_chunk_sizes().chunks == ((2, 1), (4,))


def test_workers_count_dask_input(client, device):
    vectorizer = CountVectorizer(device=device)
    with dask.config.set({"gpulda.text.bucket-terms": 20}):
        counts = vectorizer.fit_transform(with_empty_partitions())
    lazy = vectorizer.transform(with_empty_partitions())
    assert b"cupy" not in pickle.dumps(lazy._meta)
    for result in (counts, lazy):
        assert np.array_equal(dense(result.map_blocks(to_host, meta=result._meta)), EXPECTED)


def test_a_tokenizer_runs_on_the_workers_even_for_a_list(client):
    vectorizer = CountVectorizer(tokenizer=lambda text: [str(os.getpid())], device="cpu")
    counts = vectorizer.fit_transform(["any", "text"])
    assert scipy.sparse.issparse(counts) and counts.sum() == 2
    assert set(vectorizer.vocabulary_) <= {str(pid) for pid in client.run(os.getpid).values()}


@pytest.mark.parametrize("container", [list, pd.Series])
def test_eager_text_from_a_client_with_no_gpu_comes_back_as_scipy(
    container, client, device, monkeypatch
):
    monkeypatch.setattr(source, "gpu_problem", lambda: "none here")
    monkeypatch.setattr(partitions, "_SENT_BYTES", 200)
    vectorizer = CountVectorizer(device=device)
    for count in (vectorizer.fit_transform, vectorizer.transform):
        counts = count(container(AWKWARD))
        assert scipy.sparse.issparse(counts) and counts.dtype == np.int64
        assert np.array_equal(counts.toarray(), EXPECTED)


def test_errors_are_the_same_from_a_worker(client):
    with pytest.raises(InputError, match="5 is int"):
        default_vectorizer().fit(["words", 5])
    with pytest.raises(InputError, match="no terms remain"):
        CountVectorizer(min_df=9).fit(with_empty_partitions())


@pytest.mark.parametrize("origin", ["independent", "persisted", "shared"])
def test_small_partitions_are_merged_for_training(origin, client):
    texts = dd.from_pandas(pd.Series([f"w{i} all" for i in range(70)]), npartitions=70)
    if origin == "persisted":
        texts = texts.persist()
    if origin == "shared":
        texts = texts.map_partitions(
            lambda part, end: part + end, dask.delayed(str)(""), meta=texts
        )
    vectorizer = CountVectorizer(device="cpu")
    counts = vectorizer.fit_corpus(texts).counts
    assert counts.chunks[0] == (8,) * 8 + (6,)
    assert bags(vectorizer, counts) == [{f"w{i}": 1, "all": 1} for i in range(70)]
    own = partitions._own_graphs([[part] for part in partitions.of_collection(texts)])
    assert (own is not None) == (origin == "independent")


@pytest.mark.gpu
def test_counts_beyond_the_memory_limit_wait_on_the_host():
    texts = db.from_sequence(AWKWARD * 400, npartitions=4)
    vectorizer = CountVectorizer(device="cuda")
    for limit, on_device in [(None, True), (100_000, False)]:
        for count in (vectorizer.fit_corpus, vectorizer.hold_corpus):
            counts = count(texts, limit).counts
            matrices = dask.compute(*counts.to_delayed().ravel())
            assert [on_gpu(matrix) for matrix in matrices] == [on_device] * 4
            assert sizeof(matrices[0]) >= 8 * matrices[0].nnz
            assert np.array_equal(dense(counts), np.tile(EXPECTED, (400, 1)))


def read_anew(variants):
    """A Bag of one partition that is the next of `variants` each time that it is computed."""
    return db.from_sequence([0]).map_partitions(lambda _: variants.pop(0))


@pytest.fixture
def nothing_is_kept(monkeypatch):
    """As if a worker died after every step: whatever was persisted is computed again."""

    def run(runner, keep=(), fetch=()):
        planned = runner.postpone([*keep, *fetch])
        runner.__init__()  # The next graph needs another name.
        return planned[: len(keep)], list(dask.compute(*planned[len(keep) :]))

    monkeypatch.setattr(GraphRunner, "run", run)
    monkeypatch.setattr(GraphRunner, "start", lambda runner, keep: run(runner, keep)[0])


def test_a_partition_that_is_recomputed_in_another_order_keeps_its_words(nothing_is_kept):
    texts = ["aa aa", "bb", "cc cc cc"]
    turning = read_anew([texts[i % 3 :] + texts[: i % 3] for i in range(9)])
    assert dense(CountVectorizer().fit_transform(turning)).sum(axis=0).tolist() == [2, 1, 3]


def test_a_partition_that_is_recomputed_with_other_rows_is_refused(nothing_is_kept):
    variants = [["aa"]] * 9
    counts = CountVectorizer().fit_transform(read_anew(variants))
    variants[0] = ["aa", "aa"]
    with pytest.raises(InputError, match="had 1 documents, and has 2"):
        dense(counts)


def learning_everything():
    return default_vectorizer(phrases=True, lemmatize=True, ngram_range=(1, 2), device="cpu")


def test_no_pass_needs_a_result_that_the_scheduler_was_free_to_drop(client, monkeypatch):
    """The race between releasing a result and sending a graph that takes it, always lost."""
    pytest.importorskip("simplemma")
    send = client._graph_to_futures

    def send_late(*arguments, **options):
        gc.collect(1)
        time.sleep(0.05)
        return send(*arguments, **options)

    expected = dense(learning_everything().fit_transform(stories()))
    monkeypatch.setattr(client, "_graph_to_futures", send_late)
    with dask.config.set({"delayed_pure": True, "gpulda.text.bucket-terms": 2000}):
        # Nothing but the fit holds the persisted input.
        vectorizer = learning_everything()
        counts = vectorizer.fit_transform(db.from_sequence(stories(), npartitions=3).persist())
        lazy = vectorizer.transform(db.from_sequence(stories(), npartitions=3).persist())
        assert np.array_equal(dense(counts), expected) and np.array_equal(dense(lazy), expected)


def test_a_worker_may_lose_all_that_it_holds_between_any_two_passes(monkeypatch):
    pytest.importorskip("simplemma")
    expected = dense(learning_everything().fit_transform(stories()))
    start = DaskRunner.start
    with start_cluster(1, processes=False, protocol="tcp") as cluster, Client(cluster) as client:

        def start_on_a_new_worker(runner, keep):
            (old,) = cluster.workers.values()
            cluster.sync(old.close)
            cluster.workers.clear()
            cluster.sync(cluster._correct_state)
            return start(runner, keep)

        monkeypatch.setattr(DaskRunner, "start", start_on_a_new_worker)
        first = set(client.nthreads())
        counts = learning_everything().fit_transform(db.from_sequence(stories(), npartitions=3))
        assert np.array_equal(dense(counts), expected) and not first & set(client.nthreads())


def test_workers_may_die_during_the_fit_and_after_it(tmp_path):
    def dies_once(text):
        if "Größe" in text and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return text.lower()

    impatient = dask.config.set({"distributed.comm.timeouts.connect": "5s"})
    with impatient, start_cluster(2) as cluster, Client(cluster) as client:
        vectorizer = CountVectorizer(preprocessor=dies_once, device="cpu")
        counts = vectorizer.fit_transform(with_empty_partitions())
        assert (tmp_path / "died").exists() and np.array_equal(dense(counts), EXPECTED)
        holder = client.who_has(futures_of(counts)).popitem()[1][0]
        os.kill(client.run(os.getpid, workers=[holder])[holder], signal.SIGKILL)
        while holder in client.nthreads():
            time.sleep(0.05)
        assert np.array_equal(dense(counts), EXPECTED)
