"""What a variant of LDA builds on: columns that go with the chunks, a document prior, and hooks."""

from dataclasses import replace
from typing import ClassVar

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from dask_gpulda import LDA
from dask_gpulda.base.runner import Runner
from dask_gpulda.base.runners import make_runner
from dask_gpulda.base.storage import Folder
from dask_gpulda.cluster.columns import ScannedColumn
from dask_gpulda.cluster.fit import fit
from dask_gpulda.cluster.job import Saving
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.parameters import make_job
from dask_gpulda.sampling.document_prior import DocumentPrior
from dask_gpulda.sampling.hooks import PriorUpdate, Recount
from tests.corpora import lazy, zipfian

COUNTS = zipfian(40, 30)


class CountingTokens(PriorUpdate):
    """Adds the corpus's tokens to the coefficients, after every third sweep."""

    needs_sums: ClassVar[bool] = True

    def next_sweep(self, sweep):
        return sweep // 3 * 3 + 3

    def of_chunk(self, sampler, tokens, state, priors):
        return (np.array([len(state)]),)

    def learned(self, priors, evidence):
        return priors._replace(coefficients=priors.coefficients + evidence.sums[0])


class AllToTopicOne(Recount):
    def relabel(self, tokens, state):
        state[...] = 1


class Toy(DocumentPrior):
    def starting(self, priors):
        return priors._replace(coefficients=np.zeros(1, np.int64))

    def hooks(self, given):
        return [CountingTokens(), AllToTopicOne(7)]


def run(max_iter, client=None, device="cpu", n_shards=2, folder=None, columns=None):
    job = make_job(LDA(3, max_iter=max_iter, n_shards=n_shards, random_state=0), device)
    job = replace(job, sampler=replace(job.sampler, prior=Toy()), saving=Saving(folder, 60))
    heard = []
    result = fit(client, COUNTS, job, lambda p: heard.append(p.sweep) or False, columns)
    return result, heard


@pytest.mark.parametrize("n_shards", [1, 2])
def test_hooks_run_at_their_sweeps_and_at_the_end(client, device, n_shards):
    result, _ = run(7, client if device == "cpu" else None, device, n_shards)
    assert result.priors.coefficients.tolist() == [3 * COUNTS.sum()]
    assert result.word_topic.sum(axis=0).tolist() == [[0, COUNTS.sum(), 0]]


def test_a_checkpoint_keeps_coefficients_and_is_only_for_the_same_columns(tmp_path):
    saving, weights = {"folder": Folder(tmp_path)}, np.arange(40.0)[:, None]
    run(4, columns={"weights": weights}, **saving)
    resumed, heard = run(6, columns={"weights": da.from_array(weights, 7)}, **saving)
    assert (heard[0], resumed.priors.coefficients.tolist()) == (5, [3 * COUNTS.sum()])
    assert run(6, columns={"weights": weights[::-1]}, **saving)[1][0] == 1


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_columns_rows_are_found_however_it_is_partitioned(on_cluster, request):
    runner = make_runner(request.getfixturevalue("client") if on_cluster else None)
    whole = ScannedColumn(Runner(), "labels", COUNTS.toarray(), 40)
    cut = ScannedColumn(runner, "labels", lazy(COUNTS, [5, 5, 31]), 40)
    assert cut.fingerprint == whole.fingerprint
    cut.release()
    cut.load()
    (rows,) = runner.fetch([cut.rows(3, 33)])
    assert sparse.issparse(rows) and (rows != COUNTS[3:33]).nnz == 0
    with pytest.raises(InputError, match="41 documents, but labels for 40"):
        ScannedColumn(runner, "labels", COUNTS, 41)
