"""Both variants work with the rest: clusters, losses, checkpoints, files and scikit-learn."""

import pickle
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from benchmarks.timing import Watcher
from benchmarks.workers import forked_workers
from dask_gpulda import LDA, CovariateLDA, LabeledLDA
from dask_gpulda.cluster import costs
from dask_gpulda.cluster.budget import Budget
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import inputs
from dask_gpulda.model.identity import identity
from dask_gpulda.sampling import row_learning
from tests.cluster.test_recovery import at_sweep, kill
from tests.corpora import lazy, texts, zipfian

COUNTS = zipfian(120, 60, 15)
FRAME = pd.DataFrame({"tag": ["a", "b", None, "c", "b"] * 24, "x": np.arange(120) % 7})

pytestmark = pytest.mark.filterwarnings("ignore:.*topics are empty")
both = pytest.mark.parametrize("kind", [LabeledLDA, CovariateLDA])


def make(kind, **options):
    own = {"n_free": 2} if kind is LabeledLDA else {"formula": "tag + x", "n_init": 1}
    return kind(**{"max_iter": 12, "random_state": 0, "device": "cpu", **own, **options})


def fit(lda, counts=COUNTS, frame=FRAME):
    if isinstance(lda, LabeledLDA):
        return lda.fit(counts, frame["tag"])
    return lda.fit(counts, covariates=frame)


@pytest.fixture
def learning_early(monkeypatch):
    """For this process, and for workers that are forked from it."""
    monkeypatch.setattr(row_learning.TableUpdate, "next_sweep", lambda _, sweep: sweep // 4 * 4 + 4)


@both
def test_threads_and_partitions_change_no_bit(kind, device, learning_early):
    counts, frame = sparse.vstack([COUNTS] * 50, "csr"), pd.concat([FRAME] * 50, ignore_index=True)
    whole = fit(make(kind, device=device, n_jobs=1), counts, frame)
    cut = fit(make(kind, device=device, n_jobs=2), lazy(counts, [7, 900]), dd.from_pandas(frame, 4))
    assert identity(cut.model_) == identity(whole.model_)


def test_each_schedule_gives_the_same_model_on_a_cluster_that_loses_a_worker(learning_early):
    options = {"max_iter": 6, "checkpoint_every": 2}
    models = [
        make(LabeledLDA, schedule="allreduce", n_shards=2, **options),
        make(CovariateLDA, schedule="2x2", **options),
        make(LabeledLDA, schedule="2x2", **options),
        make(CovariateLDA, schedule="diagonal", n_shards=2, **options),
    ]
    expected = [identity(fit(clone(lda)).model_) for lda in models]
    with forked_workers(2) as client:
        for lda, alone in zip(models, expected, strict=True):
            reports = []
            if lda.n_shards:
                lda.set_callbacks(at_sweep(5, lambda: kill(client), reports))
            fit(lda, lazy(COUNTS, [50]), dd.from_pandas(FRAME, 3))
            assert identity(lda.model_) == alone
            assert not lda.n_shards or reports[-1].recoveries


@pytest.mark.gpu
@both
@pytest.mark.parametrize("many", [False, True])
@pytest.mark.parametrize("n_shards", [1, 2])
def test_a_streamed_fit_equals_a_resident_one(kind, many, n_shards, monkeypatch, learning_early):
    from dask_gpulda.gpu import streaming

    size = {"n_free" if kind is LabeledLDA else "n_components": 150} if many else {}
    options = {"device": "cuda", "n_shards": n_shards, "evaluate_every": 6, **size}
    uploads, fill = [], streaming._Staging.fill
    monkeypatch.setattr(costs, "CHUNK_TOKENS", 300)
    monkeypatch.setattr(streaming._Staging, "fill", lambda *args: uploads.append(1) or fill(*args))
    resident = fit(make(kind, **options))
    assert not uploads
    monkeypatch.setattr(Budget, "resident_chunks", lambda *sizes: 1)
    streamed = fit(make(kind, **options))
    assert uploads and identity(streamed.model_) == identity(resident.model_)
    assert streamed.history_[-1]["log_likelihood"] == resident.history_[-1]["log_likelihood"]


@both
def test_a_checkpoint_is_resumed_only_with_the_same_columns(kind, device, tmp_path, learning_early):
    def first_sweep_and_model(frame):
        reports, lda = [], make(kind, device=device, checkpoint_dir=tmp_path)
        fit(lda.set_callbacks(Watcher(reports.append)), frame=frame)
        return reports[0].sweep, identity(lda.model_)

    fit(make(kind, device=device, max_iter=7, checkpoint_dir=tmp_path))
    assert first_sweep_and_model(FRAME) == (8, identity(fit(make(kind, device=device)).model_))
    assert first_sweep_and_model(FRAME[::-1])[0] == 1


@both
def test_a_saved_or_pickled_model_comes_back_as_its_class(kind, tmp_path):
    lda = fit(make(kind))
    lda.save(tmp_path)
    for again in (LDA.load(tmp_path), kind.load(tmp_path), pickle.loads(pickle.dumps(lda))):
        assert type(again) is kind and again.get_params() == lda.get_params()
        if kind is LabeledLDA:
            assert np.array_equal(again.predict_proba(COUNTS), lda.predict_proba(COUNTS))
        else:
            assert again.coef_.equals(lda.coef_) and again.prior(FRAME).equals(lda.prior(FRAME))


@both
@pytest.mark.parametrize("partitions", [(2, 0), (0, 2), (2, 2), (3, 2)])
def test_columns_in_another_order_than_the_documents_are_refused(kind, partitions):
    frame = FRAME.assign(text=texts(120))
    sides = frame["text"], frame.sample(frac=1, random_state=0)
    documents, columns = (
        dd.from_pandas(side, n, sort=False) if n else side
        for side, n in zip(sides, partitions, strict=True)
    )
    with pytest.raises(InputError, match="two orders"):
        fit(make(kind), documents, columns)


@pytest.mark.parametrize("as_given", [lambda frame: frame, partial(dd.from_pandas, npartitions=2)])
def test_scoring_refuses_columns_that_dask_has_sorted_apart_from_the_documents(as_given):
    frame = FRAME.assign(text=texts(120))
    lda, shuffled = fit(make(CovariateLDA), frame["text"]), frame.sample(frac=1, random_state=0)
    columns = as_given(shuffled)
    documents = dd.from_pandas(shuffled["text"], 2, sort=isinstance(columns, pd.DataFrame))
    with pytest.raises(InputError, match="two orders"):
        lda.transform(documents, covariates=columns)
    with pytest.raises(InputError, match="two orders"):
        lda.shares_by(documents, columns["tag"])


@both
def test_a_parameter_that_it_lacks_is_refused(kind):
    with pytest.raises(TypeError, match="no parameter 'n_processors'"):
        kind(n_processors=2)


@both
def test_topics_from_elsewhere_are_left_to_lda(kind):
    with pytest.raises(InputError, match="no (labels|covariates); LDA takes them"):
        kind.from_topic_word([[1, 2], [3, 0]], ["a", "b"])


class WithRowParity(CovariateLDA):
    """scikit-learn's checks pass no covariates."""

    def fit(self, X, y=None, **given):
        n_docs = inputs.as_matrix(X).shape[0]
        return super().fit(X, covariates={"odd": np.arange(max(n_docs, 1)) % 2})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lda", [LabeledLDA(), WithRowParity(3, "odd", n_init=1)], ids=type)
def test_scikit_learns_checks_pass_once_their_input_is_rounded(lda, monkeypatch):
    as_matrix = inputs.as_matrix
    monkeypatch.setattr(
        inputs, "as_matrix", lambda X: sparse.csr_matrix(as_matrix(X), dtype=float).rint()
    )
    results = check_estimator(lda.set_params(max_iter=2, device="cpu"), on_skip=None, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
