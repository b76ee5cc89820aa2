import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from benchmarks.findings import Planted, of_term, on_transform
from dask_gpulda import LDA, inspection
from dask_gpulda.errors import InputError
from dask_gpulda.findings import effects


@pytest.mark.parametrize("length", [20, 200])
def test_intervals_cover_planted_effects_that_transform_shrinks(length, device):
    """Forty experiments, each with an effect of its own, in one regression."""
    planted, n_documents = Planted(word_prior=0.1, prior=1.0), 40 * (40_000 // (length + 30))
    counts, frame = planted.experiment(n_documents, length, 0.15)
    frame["trial"] = np.arange(n_documents) // (n_documents // 40)
    lda = planted.lda.set_params(device=device)
    found = inspection.effects(lda, counts, "0 + C(trial) / treated", frame)
    found = found[found["term"].str.endswith("treated")]
    truth = np.array([0.15, -0.15, 0, 0, 0])[found["topic"]]
    assert 0.9 <= ((found["low"] <= truth) & (truth <= found["high"])).mean() < 1
    assert found["estimate"][truth > 0].mean() == pytest.approx(0.15, rel=0.05)
    if length == 20:
        shares = lda.transform(counts)[:, 0]
        assert shares[1::2].mean() - shares[::2].mean() < 0.15 * 0.8


@pytest.mark.filterwarnings("ignore:.* too few clusters")
def test_clusters_keep_false_alarms_rare():
    planted, p_values = Planted(n_topics=10), {"speaker": [], None: []}
    for _ in range(30):
        counts, frame = planted.speakers(30, 10, unevenness=0.7, mean_size=12)
        for cluster, seen in p_values.items():
            found = inspection.effects(planted.lda, counts, "treated", frame, cluster)
            seen += of_term(found, "treated")["p_value"].tolist()
    assert 0.01 < np.less(p_values["speaker"], 0.05).mean() <= 0.07
    assert np.less(p_values[None], 0.05).mean() > 0.2


@pytest.mark.parametrize("cluster", ["speaker", None])
def test_long_documents_give_statsmodels_regression(cluster, device):
    pytest.importorskip("statsmodels")
    planted = Planted()
    counts, frame = planted.speakers(30, 2000, unevenness=0.5, mean_size=8)
    frame["age"] = planted.rng.uniform(20, 80, len(frame))
    lda, formula = planted.lda.set_params(device=device), "treated * age"
    found = inspection.effects(lda, counts, formula, frame, cluster)
    clustered = {"cov_type": "cluster", "cov_kwds": {"groups": frame["speaker"]}}
    fits = on_transform(
        lda, counts, frame, formula, **clustered if cluster else {"cov_type": "HC1"}
    )
    expected = pd.concat([fit.params for fit in fits])
    errors = np.concatenate([fit.bse for fit in fits])
    assert found["term"].tolist() == expected.index.tolist()
    np.testing.assert_allclose(found["std_error"], errors, rtol=0.02)
    assert (abs(found["estimate"].to_numpy() - expected) < 0.02 * (abs(expected) + errors)).all()


def test_q_values_are_corrected_over_the_topics_of_each_term():
    multitest = pytest.importorskip("statsmodels.stats.multitest")
    planted = Planted()
    counts, frame = planted.experiment(300, 20, 0.1)
    found = of_term(inspection.effects(planted.lda, counts, "treated", frame), "treated")
    np.testing.assert_allclose(found["q_value"], multitest.fdrcorrection(found["p_value"])[1])
    assert ((found["low"] > 0) | (found["high"] < 0)).equals(found["p_value"] < 0.05)


def test_pooled_clusters_give_nearly_the_same_errors(monkeypatch):
    planted = Planted()
    counts, frame = planted.speakers(1500, 10, mean_size=3)
    exact = inspection.effects(planted.lda, counts, "treated", frame, "speaker")
    monkeypatch.setattr(effects, "_MOST_ENTRIES", 1)
    pooled = inspection.effects(planted.lda, counts, "treated", frame, "speaker")
    assert pooled["estimate"].equals(exact["estimate"])
    assert 0 < abs(pooled["std_error"] / exact["std_error"] - 1).mean() < 0.08


def test_the_survey_experiment_has_stms_sign(corpus_file):
    answers = pd.read_parquet(corpus_file("gadarian.parquet"))
    lda = LDA(3, max_iter=300, random_state=0).fit(answers["text"])
    found = of_term(inspection.effects(lda, answers["text"], "treatment", answers), "treatment")
    largest = found.loc[found["estimate"].abs().idxmax()]
    assert 0.15 < largest["estimate"] < 0.4
    assert largest["q_value"] < 0.001


def test_documents_with_a_missing_value_or_no_word_are_left_out():
    planted = Planted()
    counts, frame = planted.experiment(200, 20, 0.1)
    expected = inspection.effects(planted.lda, counts[20:], "treated", frame[20:])
    frame["treated"] = frame["treated"].where(frame.index >= 10)
    counts = counts.multiply((np.arange(200) // 10 != 1)[:, None]).tocsr()
    with pytest.warns(UserWarning, match="10 documents lack a value"):
        found = inspection.effects(planted.lda, counts, "treated", frame)
    pd.testing.assert_frame_equal(found, expected)


def test_what_the_data_cannot_tell_gets_no_figure():
    planted = Planted()
    counts, frame = planted.speakers(8, 20)
    formula = "treated + I(1 - treated)"
    with pytest.warns(UserWarning, match=r"no estimate: I\(1 - treated\)"):
        found = inspection.effects(planted.lda, counts, formula, frame)
    assert of_term(found, "I(1 - treated)").iloc[:, 2:].isna().all(axis=None)
    assert of_term(found, "treated").notna().all(axis=None)
    frame["age"] = planted.rng.uniform(20, 80, len(frame))
    for formula, judged in [("0 + C(speaker) + age", {"age"}), ("I(speaker == 3)", {"Intercept"})]:
        with pytest.warns(UserWarning, match="only 8 cluster"), pytest.warns(match="too few clust"):
            found = inspection.effects(planted.lda, counts, formula, frame, "speaker")
        assert set(found.dropna()["term"]) == judged


def test_bad_arguments_name_their_cause():
    planted = Planted()
    counts, frame = planted.experiment(40, 10, 0.1)
    for arguments, message in [
        ((counts, "treated"), "pass data="),
        ((counts, "party", frame), "names 'party'"),
        ((counts, "treated", frame, "speaker"), "cluster='speaker' names no"),
        ((counts, "treated", frame[:30]), "40 documents meet covariates for 30"),
        ((counts[:2], "treated", frame[:2]), "2 terms need more than the 2 documents"),
        ((counts[:0], "1", frame[:0]), "no documents"),
    ]:
        with pytest.raises(InputError, match=message):
            inspection.effects(planted.lda, *arguments)
    for model in LDA(), planted.lda.model_:
        with pytest.raises(InputError, match="must be a fitted LDA"):
            inspection.effects(model, counts, "treated", frame)


def test_data_may_be_any_table_and_name_the_cluster():
    planted = Planted()
    counts, frame = planted.speakers(20, 10, mean_size=3)
    expected = inspection.effects(planted.lda, counts, "treated", frame, frame["speaker"])
    for data in pa.table(frame), frame.to_dict("list"):
        assert inspection.effects(planted.lda, counts, "treated", data, "speaker").equals(expected)
