import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from benchmarks.findings import Planted, of_term
from dask_gpulda import LDA, CovariateLDA, LabeledLDA, editing, inspection
from dask_gpulda.backend import twin
from dask_gpulda.base import alignment
from dask_gpulda.base.cells import as_cells
from dask_gpulda.errors import InputError
from dask_gpulda.findings import prevalence, words


@pytest.mark.parametrize("size", [5, 100])
def test_prevalence_covers_the_share_of_small_and_large_groups(size):
    planted = Planted(prior=0.1)
    counts, _ = planted.experiment(size * 80, 20, 0)
    found = inspection.prevalence(planted.lda, counts, np.arange(size * 80) // size)
    assert list(found) == ["group", "topic", "name", "documents", "share", "low", "high"]
    assert found.eval("low <= 0.2 <= high").mean() >= 0.92
    assert found.eval("0 <= low <= share <= high <= 1").all()
    assert (found["documents"] == size).all()
    np.testing.assert_allclose(found.groupby("group")["share"].sum(), 1)


@pytest.mark.parametrize("cluster", ["speaker", None])
def test_prevalence_and_trends_agree_with_effects(cluster):
    planted = Planted()
    counts, frame = planted.speakers(200, 20, mean_size=5)
    lda, clusters = planted.lda, cluster and frame[cluster]
    means = inspection.prevalence(lda, counts, frame["treated"], cluster=clusters)
    expected = inspection.effects(lda, counts, "0 + C(treated)", frame, cluster)
    expected = expected.sort_values(["term", "topic"])
    np.testing.assert_allclose(means["share"], expected["estimate"], atol=1e-6)
    np.testing.assert_allclose(means.eval("high - low"), expected.eval("high - low"), rtol=0.05)
    # With no clusters, few dates leave documents independent.
    frame["day"] = frame["speaker"] % 5
    changes = inspection.trends(lda, counts, frame["day"], clusters).sort_values("topic")
    expected = of_term(inspection.effects(lda, counts, "day", frame, cluster), "day")
    np.testing.assert_allclose(changes["change"], 4 * expected["estimate"], atol=1e-6)
    np.testing.assert_allclose(changes["p_value"], expected["p_value"], rtol=1e-3)


def test_trends_find_the_planted_rise_and_fall():
    planted, days = Planted(), np.arange(3000) // 10
    counts = planted.counts(planted.shares(planted.priors(0.15 * days / 299)), 20)
    dates = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"))
    found = inspection.trends(planted.lda, counts, dates.dt.strftime("%d/%m/%Y").mask(days == 7))
    assert list(found) == ["topic", "name", "change", "low", "high", "p_value", "q_value"]
    assert found["topic"].iloc[[0, -1]].tolist() == [0, 1]
    assert found.assign(truth=[0.15, 0, 0, 0, -0.15]).eval("low < truth < high").all()
    assert (found["q_value"] < 0.01).tolist() == [True, False, False, False, True]
    with pytest.raises(InputError, match="at least two dates"):
        inspection.trends(planted.lda, counts[:10], dates[:10])
    with pytest.warns(UserWarning, match="far from the rest"):
        found = inspection.trends(planted.lda, counts[:300], [pd.Timestamp(0), *dates[1:300]])
    assert found["p_value"].isna().all()


def test_the_documents_of_one_date_are_not_taken_as_independent():
    planted, p_values = Planted(n_topics=10), {"by date": [], "by document": []}
    for _ in range(15):
        counts, frame = planted.speakers(20, 10, mean_size=30)
        for seen, cluster in zip(p_values.values(), [None, range(len(frame))], strict=True):
            seen += inspection.trends(planted.lda, counts, frame["speaker"], cluster)[
                "p_value"
            ].tolist()
    assert np.less(p_values["by date"], 0.05).mean() <= 0.07
    assert np.less(p_values["by document"], 0.05).mean() > 0.3


def test_correlations_are_zero_under_the_prior_and_find_a_planted_pair(device):
    planted = Planted()
    planted.prior[0] = 2
    lda, priors = planted.lda.set_params(device=device), planted.priors(np.zeros(4000))
    found = inspection.correlations(lda, planted.counts(planted.shares(priors), 50))
    assert len(found) == 10
    assert found["correlation"].abs().max() < 0.05
    priors[::2, 2:4] *= 10
    found = inspection.correlations(lda, planted.counts(planted.shares(priors), 50))
    assert found.iloc[0, :2].tolist() == [2, 3]
    assert found["correlation"][0] > 0.25


def test_words_by_finds_each_groups_own_words(device, monkeypatch):
    """A word that both topics have goes to the topic of its document."""
    monkeypatch.setattr(words, "_MOST_ENTRIES", 1)
    weights = [[40, 20, 20, 0, 0, 20], [0, 0, 0, 40, 40, 20]]
    vocabulary = ["tax", "relief", "fairness", "war", "army", "reform"]
    lda = LDA.from_topic_word(weights, vocabulary, 0.01).set_topic_names({0: "Tax"})
    texts = ["tax tax relief", "tax tax fairness", "war army reform", "war army army"] * 500
    lda, party = lda.set_params(device=device), ["R", "D"] * 1000
    found = inspection.words_by(lda, texts, party, n_words=1)
    assert list(found) == ["topic", "group", "rank", "word", "probability", "overall", "name"]
    assert found["word"].tolist() == ["fairness", "relief", "army", "reform"]
    assert found["probability"][0] == pytest.approx((500 + 20) / (1500 + 100), rel=0.01)
    assert found["overall"][0] == pytest.approx((500 + 20) / (3000 + 100), rel=0.01)
    assert inspection.words_by(lda, texts, party, n_words=1, topics="Tax").equals(found[:2])


@pytest.mark.gpu
def test_both_devices_deal_the_same_halves():
    counts = Planted().experiment(100, 200, 0)[0]
    counts.data[::7], counts.data[::11] = 2.5, 3000
    cells = as_cells(counts.astype(np.float32))
    on_gpu = twin("cuda").findings.hidden_counts(*map(twin("cuda").xp.asarray, cells))
    assert np.array_equal(on_gpu.get(), twin("cpu").findings.hidden_counts(*cells))


def every_statistic(lda, posts):
    text = posts["text"]
    return [
        inspection.effects(lda, text, "party * age + bs(day, df=4)", posts),
        inspection.effects(lda, text, "party + age", posts, "speaker"),
        inspection.prevalence(lda, text, posts[["day", "party"]], "quarter"),
        inspection.prevalence(lda, text, posts["party"], cluster=posts["speaker"]),
        inspection.trends(lda, text, posts["day"]),
        inspection.words_by(lda, text, posts["party"]),
        inspection.correlations(lda, text),
    ]


@pytest.fixture(scope="module")
def posts():
    planted = Planted()
    counts, frame = planted.speakers(40, 15, mean_size=10)
    frame["text"] = [
        " ".join(np.repeat(planted.words, row.astype(int))) for row in counts.toarray()
    ]
    frame.loc[100:170, "text"] = ""
    frame["party"] = frame["treated"].map({0: "D", 1: "R"})
    frame["age"] = planted.rng.uniform(20, 80, len(frame))
    frame["day"] = np.datetime64("2024-01-01") + planted.rng.integers(300, size=len(frame))
    return frame


@pytest.mark.filterwarnings("ignore:there are only")
def test_partitions_change_no_bit(posts, device, monkeypatch):
    monkeypatch.setattr(alignment, "RUN", 64)
    monkeypatch.setattr(prevalence, "_MOST_CLUSTERS", 25)
    lda, lazy = Planted().lda.set_params(device=device), dd.from_pandas(posts, 9)
    kept = "speaker < 20 or speaker > 30"  # which leaves a partition empty
    expected = every_statistic(lda, posts.query(kept))
    for found, same in zip(every_statistic(lda, lazy.query(kept)), expected, strict=True):
        assert len(found)
        pd.testing.assert_frame_equal(found, same, check_exact=True, check_dtype=False)


@pytest.mark.gpu
def test_frames_on_the_gpu_change_no_bit(posts):
    import cudf

    lda = Planted().lda.set_params(device="cuda")
    posts = posts.astype({"party": "category"})
    expected, on_gpu = every_statistic(lda, posts), cudf.from_pandas(posts)
    for frame in on_gpu, dd.from_pandas(on_gpu, 3):
        for found, same in zip(every_statistic(lda, frame), expected, strict=True):
            pd.testing.assert_frame_equal(found, same, check_exact=True, check_dtype=False)


def test_a_cluster_changes_no_bit(posts, client):
    lda = Planted().lda.set_params(device="cpu")
    on_workers = every_statistic(lda, dd.from_pandas(posts, 3))
    for found, same in zip(on_workers, every_statistic(lda, posts), strict=True):
        pd.testing.assert_frame_equal(found, same, check_exact=True, check_dtype=False)


def test_variants_are_judged_without_their_own_priors(posts):
    """A prior that follows the party would give the parties' effect to texts that have none."""
    for lda in [
        CovariateLDA(3, "party", max_iter=10, n_init=1).fit(posts["text"], covariates=posts),
        LabeledLDA(max_iter=10, n_free=1).fit(posts["text"], posts["party"]),
    ]:
        same_texts = pd.concat([posts.assign(party=party) for party in "DR"], ignore_index=True)
        found = inspection.effects(lda, same_texts["text"], "party", same_texts)
        assert of_term(found, "party[T.R]")["estimate"].abs().max() < 1e-12


def test_a_dropped_topic_takes_its_words_and_has_no_row(device):
    planted = Planted()
    counts, frame = planted.experiment(3000, 40, 0.15)
    lda = editing.drop(planted.lda.set_params(device=device), [4])
    found = of_term(inspection.effects(lda, counts, "treated", frame), "treated")
    truth = np.array([1, -1, 0, 0]) * 0.15 / 0.8
    assert (abs(found["estimate"] - truth) < 3 * found["std_error"]).all()
    assert set(inspection.words_by(lda, counts, frame["treated"])["topic"]) == {0, 1, 2, 3}
    assert len(inspection.correlations(lda, counts)) == 6
