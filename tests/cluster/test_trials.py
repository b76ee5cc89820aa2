"""The chains that a fit chooses, and those short ones on workers, on samples and in checkpoints."""

import shutil

import numpy as np
import pytest
from distributed import Client
from scipy import sparse

from benchmarks.timing import Watcher
from dask_gpulda import LDA
from dask_gpulda.base.cells import as_cells
from dask_gpulda.base.storage import Folder
from dask_gpulda.cluster import effort, trial_tasks, trials
from dask_gpulda.cluster.costs import Work
from dask_gpulda.cluster.trial_checkpoints import TrialCheckpoints
from dask_gpulda.errors import DeviceError, InputError
from dask_gpulda.estimator import parameters
from tests.cluster.test_chains import SMALL, planted_of, run, same, stop_at
from tests.cluster.test_checkpoints import FIXTURES
from tests.conftest import start_cluster
from tests.corpora import lazy, planted, purity, same_model


def chosen(n_tokens, n_topics=128, device="cuda", n_words=30_000, length=200, **options):
    work = Work(n_tokens, n_tokens, -(-n_tokens // length), n_words, n_topics, device)
    return effort.chosen_effort(parameters.make_job(LDA(n_topics, **options), device), work)


@pytest.fixture
def on_samples(monkeypatch):
    monkeypatch.setattr(effort, "_TOKENS_PER_TOPIC", 60)
    monkeypatch.setattr(effort, "_DOCUMENTS_PER_TOPIC", 4)


@pytest.fixture
def sweep_by_sweep(monkeypatch):
    monkeypatch.setattr(trials, "_WINDOW_SECONDS", 1e-9)


def test_a_default_fit_says_what_it_ran_and_those_numbers_repeat_it(device):
    counts, heard = planted(40), []
    lda = LDA(4, device=device, random_state=0).set_callbacks(Watcher(heard.append)).fit(counts)
    assert lda.n_init_ >= 8 and purity(lda) > 0.95 and lda.stability_.min() > 0.5
    last = heard[-1]
    assert (last.chain, last.n_chains, last.sweep) == (lda.n_init_, lda.n_init_ + 1, lda.n_iter_)
    left = [progress.sweeps_left for progress in heard]
    assert left == sorted(set(left), reverse=True) and left[-1] == 0
    again = LDA(4, n_init=lda.n_init_, max_iter=lda.n_iter_, device=device, random_state=0)
    assert same_model(again.fit(counts), lda)


@pytest.mark.parametrize(
    ("options", "n_sweeps"),
    [
        ({"max_iter": 300}, 300),
        ({"n_init": 1}, 500),
        ({"learning_method": "cvb0"}, 500),
        ({"n_topics": 1}, 500),
        ({"n_topics": 10_000, "n_words": 100_000}, 500),
    ],
)
def test_when_a_fit_is_one_chain(options, n_sweeps):
    assert chosen(10**7, **options)[:2] == (1, n_sweeps)


@pytest.mark.parametrize("n_tokens", [10**exponent for exponent in range(2, 13)])
@pytest.mark.parametrize("n_topics", [10, 128, 1024])
def test_a_cpu_samples_at_most_a_quarter_more_than_one_chain(n_tokens, n_topics):
    plan = chosen(n_tokens, n_topics, "cpu")
    assert plan.n_init >= 8 and plan.sample.chunks_per_shard(1) == 1
    assert plan.n_init * plan.trial_sweeps * plan.share + plan.max_iter <= 1.25 * 500


def test_a_gpu_spends_more_than_one_chain_only_where_that_is_quick():
    def sweeps(plan):
        return plan.n_init * plan.trial_sweeps * plan.share + plan.max_iter

    assert sweeps(chosen(2_000_000)) > 2000
    assert sweeps(chosen(1000)) <= 1.25 * 500 and sweeps(chosen(10**8)) < 500


@pytest.mark.parametrize("name", ["n_init", "max_iter"])
def test_a_wrong_word_for_auto_is_named(name):
    with pytest.raises(InputError, match=f"{name} must be 'auto' or a whole number, not 'Auto'"):
        LDA(2, **{name: "Auto"}).fit(SMALL)


def test_samples_that_follow_each_other_share_out_the_documents():
    counts = sparse.csr_matrix(np.diag(np.arange(1, 201)))
    stretch, quarter = (as_cells(counts), np.arange(1, 201)), 2**62
    samples = [trial_tasks.HashRange((9 + i * quarter) % 2**64, quarter) for i in range(4)]
    parts = [trial_tasks.sampled(stretch, 1000, sample) for sample in samples]
    assert sorted(np.concatenate([cells.words for cells, _ in parts])) == list(range(200))
    for cells, lengths in parts:
        assert 48 <= cells.n_docs <= 52 and np.array_equal(cells.counts, lengths)


def test_chains_on_samples_are_the_same_anywhere_and_the_model_counts_all(
    device, client, on_samples
):
    counts, options = planted(80, length=10), {"n_init": 3, "max_iter": 30, "device": device}
    here = run(counts, **options)
    assert sorted(planted_of(here)) == [0, 1, 2, 3] and here.word_topic.sum() == counts.sum()
    assert same(run(lazy(counts, [7, 7, 50]), client=client, **options), here)


def test_seeded_topics_keep_their_numbers_through_the_consensus(on_samples):
    seeds = tuple((12 * subject, topic) for subject, topic in [(0, 3), (2, 0)])
    found = planted_of(run(planted(80), n_init=4, max_iter=30, seeds=seeds))
    assert (found[3], found[0]) == (0, 2)


@pytest.mark.parametrize("sampled", [False, True])
def test_workers_run_chains_side_by_side_and_a_lost_one_changes_nothing(
    sampled, sweep_by_sweep, request
):
    if sampled:
        request.getfixturevalue("on_samples")
    options, heard = {"n_init": 5, "max_iter": 3}, []

    def lose_a_worker(progress):
        heard.append(progress)
        if (progress.chain, progress.sweep, progress.recoveries) == (2, 2, 0):
            client.sync(cluster.workers[0].close)
        return False

    with start_cluster(2, processes=False, protocol="tcp") as cluster, Client(cluster) as client:
        disturbed = run(client=client, report=lose_a_worker, **options)
    assert same(disturbed, run(**options))
    begun = [(progress.chain, progress.recoveries) for progress in heard if progress.sweep == 1]
    assert begun == [(0, 0), (2, 0), (2, 1), (3, 1), (4, 1), (5, 1)]


@pytest.mark.parametrize(("stop", "first"), [((0, 3), (0, 1)), ((1, 4), (1, 1)), ((3, 8), (3, 9))])
def test_a_fit_resumes_with_the_chains_that_had_ended(stop, first, sweep_by_sweep, tmp_path):
    options = {"n_init": 3, "save_sweeps": 4, "checkpoints": Folder(tmp_path)}
    stopped = run(report=stop_at(*stop), **options)
    assert stopped.word_topic.sum() == SMALL.sum() and stopped.n_init == max(stop[0], 1)
    heard, seed = [], None if stop[0] else 0
    resumed = run(report=lambda p: heard.append(p) or False, **options, seed=seed)
    assert (heard[0].chain, heard[0].sweep, heard[0].n_chains) == (*first, 4)
    assert same(resumed, run(n_init=3))


def test_damaged_chains_are_run_again(tmp_path):
    options = {"n_init": 3, "save_sweeps": 4, "checkpoints": Folder(tmp_path)}
    whole = run(**options)
    next(tmp_path.glob("*-trials/chains-001-002/data.*")).write_bytes(b"torn")
    with pytest.warns(UserWarning, match="passing over a checkpoint"):
        assert same(run(**options), whole)


def test_saved_chains_of_format_1_open():
    chains = TrialCheckpoints(Folder(FIXTURES / "trials-1"), "0123abcd", seed=7).load()
    expected = [[[3, 0], [0, 2], [1, 0]], [[0, 3], [2, 0], [0, 0]], [[0, 0], [1, 1], [0, 4]]]
    assert [chain.toarray().tolist() for chain in chains] == expected


@pytest.mark.filterwarnings("ignore:.*topics are empty")
def test_an_earlier_releases_checkpoint_stays_one_chain_and_todays_is_not_mistaken(tmp_path):
    counts = [[3, 0, 1, 2], [0, 2, 2, 0], [1, 1, 0, 4]]

    def fit(folder, stop=lambda progress: False, **options):
        heard = []
        lda = LDA(5, checkpoint_dir=folder, checkpoint_every=3, n_shards=2, **options)
        lda.set_params(device="cpu", random_state=0)
        lda.set_callbacks(Watcher(lambda progress: heard.append(progress) or stop(progress)))
        lda.fit(counts)
        return heard[0].sweep, heard[0].max_iter, heard[0].n_chains

    shutil.copytree(FIXTURES / "checkpoints-2", tmp_path / "old")
    assert fit(tmp_path / "old", lambda progress: progress.sweep >= 174) == (167, 500, 1)
    assert fit(tmp_path / "old", lambda progress: True) == (175, 500, 1)
    fit(tmp_path / "new", max_iter=166)
    assert fit(tmp_path / "new", lambda progress: progress.chain > 0)[2] > 8


def test_a_model_too_large_for_trials_runs_its_chains_on_the_shards(monkeypatch):
    monkeypatch.setattr(effort, "_LARGEST_TRIAL_MODEL", 10)
    heard = []
    options = {"n_init": 3, "max_iter": 30, "n_shards": 2}
    found = run(planted(40), report=lambda progress: heard.append(progress) or False, **options)
    assert {(p.chain, p.n_shards) for p in heard} == {(chain, 2) for chain in range(4)}
    assert (heard[0].sweeps_left, heard[-1].sweeps_left) == (119, 0)
    assert sorted(planted_of(found)) == [0, 1, 2, 3] and found.n_init == 3


def test_a_last_chain_that_cannot_run_is_refused_before_the_trials():
    with pytest.raises(DeviceError, match="needs GPUs"):
        run(n_init=2, transport="nccl", report=pytest.fail)
