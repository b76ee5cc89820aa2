"""Averaged samples, the consensus of several chains, and fits that start from another model."""

import dataclasses

import numpy as np
import pytest
from distributed import Client
from scipy import sparse

from dask_gpulda import LDA
from dask_gpulda.base.storage import Folder
from dask_gpulda.cluster.fit import fit
from dask_gpulda.estimator import parameters
from dask_gpulda.sampling import averaging
from dask_gpulda.sampling.consensus import Chains
from dask_gpulda.sampling.prior_values import GivenPriors
from tests.conftest import start_cluster
from tests.corpora import planted, zipfian

SMALL = zipfian(40, 60, 20)


def changed(job, **fields):
    """The job with these fields, its own or those of the values in it."""
    fields["folder"] = fields.pop("checkpoints", job.saving.folder)
    fields["every_sweeps"] = fields.pop("save_sweeps", job.saving.every_sweeps)
    given = {name: fields.pop(f"{name}_prior", None) for name in GivenPriors._fields}
    own = {"priors": GivenPriors(**given)}
    for name, value in vars(job).items():
        if name in fields:
            own[name] = fields.pop(name)
        elif dataclasses.is_dataclass(value):
            inside = {field: fields.pop(field) for field in vars(value).keys() & fields.keys()}
            own[name] = dataclasses.replace(value, **inside)
    assert not fields
    return dataclasses.replace(job, **own)


def run(counts=SMALL, client=None, report=lambda progress: False, **fields):
    job = parameters.make_job(LDA(4, max_iter=12, n_shards=1, random_state=0), "cpu")
    return fit(client, counts, changed(job, **{"average": True, **fields}), report)


def same(a, b):
    pairs = (a.word_topic, b.word_topic), (a.average, b.average)
    return all((x != y).nnz == 0 for x, y in pairs) and np.array_equal(a.stability, b.stability)


def stop_at(chain, sweep):
    return lambda progress: (progress.chain, progress.sweep) >= (chain, sweep)


@pytest.mark.parametrize("shape", [(1, "diagonal"), (2, "diagonal"), (2, "allreduce"), (4, "2x2")])
def test_the_average_is_the_mean_of_the_second_halfs_counts(device, shape, monkeypatch):
    monkeypatch.setattr(averaging, "_SLAB_ENTRIES", 50)
    options = {"device": device, "n_shards": shape[0], "schedule": shape[1], "seeds": ((3, 1),)}
    samples = [run(max_iter=n, average=False, **options).word_topic for n in (4, 5, 6)]
    result = run(max_iter=6, **options)
    assert (result.word_topic != samples[-1]).nnz == 0
    np.testing.assert_allclose(result.average.toarray(), sum(samples).toarray() / 3, atol=1e-4)


def test_by_default_samples_after_the_cooling_weigh_the_sweeps_since_the_last():
    samples = {n: run(max_iter=n, average=False).word_topic.toarray() for n in (165, 170, 172)}
    expected = (5 * samples[165] + 5 * samples[170] + 2 * samples[172]) / 12
    np.testing.assert_allclose(run(max_iter=172, average=None).average.toarray(), expected, 1e-6)


def test_by_default_only_gibbs_with_a_learned_prior_and_a_bounded_model_averages():
    job = parameters.make_job(LDA(1000), "cpu")

    def averages(n_tokens=10**6, **fields):
        return (
            changed(job, **{"average": None, **fields}).averaging(n_tokens, n_words=10**6)
            is not None
        )

    assert averages()
    assert averages(topic_word_prior=0.1)
    assert not averages(topic_word_prior=0.1, doc_topic_prior=np.ones(1000))
    assert not averages(method="cvb0")
    assert not averages(average=False)
    assert not averages(n_tokens=10**9)
    assert averages(n_tokens=10**9, average=True)


@pytest.mark.parametrize("n_shards", [1, 2])
def test_an_average_is_resumed_and_never_from_a_fit_that_kept_none(device, n_shards, tmp_path):
    options = {"device": device, "n_shards": n_shards, "average": None}
    saving = {**options, "checkpoints": Folder(tmp_path)}
    run(max_iter=167, **saving)
    run(max_iter=173, **{**saving, "average": False})
    sweeps = []
    resumed = run(max_iter=176, report=lambda p: sweeps.append(p.sweep) or False, **saving)
    assert sweeps[0] == 168
    assert same(resumed, run(max_iter=176, **options))


@pytest.mark.parametrize("n_shards", [1, 2])
def test_a_cluster_gives_the_same_consensus_and_average(client, n_shards):
    options = {"n_shards": n_shards, "n_init": 2, "max_iter": 6, "save_sweeps": 5}
    assert same(run(client=client, **options), run(**options))


def test_a_lost_worker_changes_neither_the_consensus_nor_the_average():
    options = {"n_shards": 2, "n_init": 2, "save_sweeps": 3, "evaluate_every": 10}
    options["start_from"], heard = run(seed=1).weights, []

    def lose_a_worker(progress):
        heard.append(progress)
        if (progress.chain, progress.sweep, progress.recoveries) == (2, 10, 0):
            client.sync(cluster.workers[0].close)
        return False

    with start_cluster(2, processes=False, protocol="tcp") as cluster, Client(cluster) as client:
        disturbed = run(client=client, report=lose_a_worker, **options)
    assert same(disturbed, run(**options))
    assert next((p.chain, p.sweep) for p in heard if p.recoveries) == (2, 10)


def planted_of(result, n_topics=4):
    """For each topic, the planted one that most of its tokens are of."""
    return result.weights.toarray().reshape(n_topics, 12, -1).sum(axis=1).argmax(axis=0).tolist()


def test_stability_tells_planted_topics_from_the_division_of_noise(device):
    found = run(planted(), n_init=4, max_iter=40, device=device)
    assert sorted(planted_of(found)) == [0, 1, 2, 3]
    assert found.stability.min() >= 0.75
    assert found.word_topic.sum() == planted().sum()
    noise = np.random.default_rng(0).poisson(0.03, (60, 1000))
    assert run(noise, n_init=4, max_iter=40, device=device).stability.max() <= 0.5


def test_the_consensus_takes_each_common_topic_once_at_the_number_that_it_had():
    def chain(*words):
        return sparse.csr_matrix(10 * np.eye(6)[:, words])

    chains = Chains(
        [chain(0, 1, 1), chain(0, 1, 1), chain(0, 1, 2), chain(4, 5, 2), chain(3, 0, 2)]
    )
    np.testing.assert_allclose(chains.consensus(3).toarray(), chain(0, 1, 2).toarray())
    assert chains.stability(chain(0, 1, 5)).tolist() == [0.8, 0.6, 0.2]


@pytest.mark.parametrize("options", [{}, {"n_shards": 2}, {"n_init": 2}, {"method": "cvb0"}])
@pytest.mark.parametrize("order", [[2, 0, 3, 1], [1, 3, 0, 2]])
def test_a_fit_keeps_the_topic_numbers_that_it_starts_from(device, options, order):
    probabilities = sparse.csr_matrix(np.kron(np.eye(4), np.full((12, 1), 1 / 12))[:, order])
    result = run(planted(), start_from=probabilities, device=device, average=False, **options)
    assert planted_of(result) == order
    assert result.word_topic.sum() == pytest.approx(planted().sum(), abs=0.5)


@pytest.mark.parametrize("n_shards", [1, 2])
def test_the_counts_that_a_fit_starts_from_leave_it_after_the_burn_in(device, n_shards, tmp_path):
    """An unused word has only those counts, and the likelihood would show them."""
    counts = sparse.hstack([np.zeros((40, 1), int), SMALL], format="csr")
    start = sparse.csr_matrix(([1.0], ([0], [2])), shape=(61, 4))
    fixed = {"doc_topic_prior": np.full(4, 0.5), "topic_word_prior": 0.1, "evaluate_every": 1}
    options = {"device": device, "n_shards": n_shards, **fixed}
    guided, free = run(counts, start_from=start, **options), run(counts, **options)
    gaps = [
        a["log_likelihood"] - b["log_likelihood"]
        for a, b in zip(guided.history, free.history, strict=True)
    ]
    assert min(gaps[:5]) > 0.3 > max(gaps[5:])
    assert guided.average[0].nnz == guided.word_topic[0].nnz == 0
    saving = {"start_from": start, "checkpoints": Folder(tmp_path), **options}
    for sweep in (5, 6, 7):
        run(counts, report=stop_at(0, sweep), **saving)
    assert same(run(counts, **saving), guided)
