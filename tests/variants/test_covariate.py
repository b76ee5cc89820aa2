"""`CovariateLDA` recovers how topics depend on covariates, and uses that on new documents."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dask_gpulda import CovariateLDA, read_corpus
from dask_gpulda.errors import InputError
from dask_gpulda.sampling.regression import Regression
from tests.corpora import lazy, same_model, texts

N_TOPICS, WORDS_EACH = 4, 6
WORDS = [f"{letter}{number}" for letter in "abcd" for number in range(WORDS_EACH)]
SEEDS = {letter.upper(): [f"{letter}0", f"{letter}1"] for letter in "abcd"}
#: Of the intercept, party[T.R], party[T.S] and age.
PLANTED = np.array(
    [[-1, 0.5, -2, -1], [1.2, -0.8, 0, 0.4], [-1, 0, 1.1, 0.6], [0, -0.03, 0.03, 0.01]]
)


def drawn(alpha, length=12, seed=0):
    rng = np.random.default_rng(seed)
    shares = rng.gamma(alpha) + 1e-9
    probs = (shares / shares.sum(axis=1, keepdims=True)).repeat(WORDS_EACH, axis=1) / WORDS_EACH
    return sparse.csr_matrix(rng.multinomial(length, probs))


def survey(n_docs=1500, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"party": rng.choice(list("DRS"), n_docs), "age": rng.uniform(20, 80, n_docs)}
    )
    design = np.column_stack([np.ones(n_docs), *(frame["party"] == p for p in "RS"), frame["age"]])
    return drawn(np.exp(design @ PLANTED), seed=seed), frame


COUNTS, FRAME = survey()


def fitted(formula="party + age", counts=COUNTS, frame=FRAME, **options):
    quick = {"max_iter": 40, "n_init": 1, "random_state": 0, "device": "cpu", "seed_words": SEEDS}
    lda = CovariateLDA(N_TOPICS, formula, topic_word_prior=0.01, **quick | options)
    return lda.fit(counts, covariates=frame, vocabulary=WORDS)


@pytest.fixture(scope="module")
def varied():
    return fitted(max_iter=200)


def test_planted_coefficients_come_back_in_the_covariates_own_units(device):
    found = fitted(max_iter=220, device=device).coef_
    assert found.index.tolist() == ["Intercept", "party[T.R]", "party[T.S]", "age"]
    assert found.columns.tolist() == [f"topic_{k}" for k in range(N_TOPICS)]
    assert found.to_numpy()[1:3] == pytest.approx(PLANTED[1:3], abs=0.3)
    assert found.loc["age"].to_numpy() == pytest.approx(PLANTED[3], abs=0.008)
    assert found.loc["Intercept"].to_numpy() == pytest.approx(PLANTED[0], abs=0.5)


def test_a_fit_that_ends_during_the_cooling_still_finds_them():
    assert np.corrcoef(fitted().coef_.to_numpy()[1:3].ravel(), PLANTED[1:3].ravel())[0, 1] > 0.95


def test_neither_the_reference_category_nor_a_numbers_unit_changes_the_prior():
    few = {"counts": COUNTS[:150], "coef_scale": 0.3}
    other = FRAME.assign(
        party=pd.Categorical(FRAME["party"], list("SRD")), age=FRAME["age"] * 1e6 + 1e9
    )
    expected = fitted(frame=FRAME[:150], **few).prior(FRAME[:9])
    found = fitted(frame=other[:150], **few)
    assert "party[T.D]" in found.coef_.index
    assert found.prior(other[:9]).to_numpy() == pytest.approx(expected.to_numpy(), abs=0.005)


def test_a_spline_of_the_date_gives_a_topic_that_rises_and_falls():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=900)})
    alpha = np.full((900, N_TOPICS), 0.3)
    alpha[:, 2] = 0.03 + 3 * np.exp(-(((np.arange(900) - 450) / 130) ** 2))
    lda = fitted("bs(day, df=6)", drawn(alpha), days)
    shares = lda.prior({"day": ["2020-02-01", "2021-03-26", "2022-05-01"]}, names=True)["C"]
    assert shares.to_numpy() == pytest.approx([0.03, 0.77, 0.03], abs=0.08)


def test_the_prior_is_the_exponential_of_the_design_times_the_coefficients(varied):
    asked = pd.DataFrame({"party": ["R", "D", None], "age": [30, 70, 50]}, index=list("xyz"))
    alpha = np.exp(np.array([[1, 1, 0, 30], [1, 0, 0, 70]]) @ varied.coef_.to_numpy())
    alpha = np.vstack([alpha, varied.doc_topic_prior_])
    prior = varied.prior(asked)
    assert prior.index.tolist() == list("xyz")
    assert prior.to_numpy() == pytest.approx(alpha / alpha.sum(axis=1, keepdims=True), rel=1e-4)
    assert varied.prior(dd.from_pandas(asked, 2)).compute().to_numpy() == pytest.approx(prior)
    with pytest.raises(InputError, match="'Whig'"):
        varied.prior({"party": "Whig", "age": 30})


def inferred(lda, counts, alpha):
    """Expected counts plus alpha, by expectation maximisation."""
    topics = lda.components_ / lda.components_.sum(axis=1, keepdims=True)
    weights = np.ones((counts.shape[0], N_TOPICS))
    for _ in range(100):
        weights = weights * ((counts.toarray() / (weights @ topics)) @ topics.T) + alpha
    return weights


def test_transform_adds_each_documents_own_prior(varied, device):
    counts, frame = survey(30, seed=1)
    frame.loc[0, "age"], frame.loc[1, "party"] = np.nan, "Whig"
    lda = fitted(max_iter=200, device=device) if device == "cuda" else varied
    design = np.column_stack([np.ones(30), *(frame["party"] == p for p in "RS"), frame["age"]])
    alpha = np.exp(design @ lda.coef_.to_numpy())
    alpha[:2] = lda.doc_topic_prior_
    found = lda.transform(counts, covariates=frame, normalize=False)
    assert found == pytest.approx(inferred(lda, counts, alpha), abs=0.05)
    plain = inferred(lda, counts, lda.doc_topic_prior_)
    assert lda.transform(counts, normalize=False) == pytest.approx(plain, abs=0.05)
    assert np.abs(found - plain).max() > 0.5
    for covariates in (frame, dd.from_pandas(frame, 2)):
        lazily = lda.transform(lazy(counts, [15]), covariates=covariates, normalize=False)
        assert np.array_equal(lazily.compute(), found)


def test_covariates_predict_held_out_words(varied):
    counts, frame = survey(500, seed=1)
    with_them, shuffled = (varied.perplexity(counts, covariates=f) for f in (frame, FRAME[:500]))
    assert with_them < varied.perplexity(counts) < shuffled


def test_kept_columns_are_used_when_a_corpus_has_them(tmp_path):
    posts = pd.DataFrame(
        {"text": texts(60), "desk": ["space", "food", "sport"] * 20, "n": range(60)}
    )
    posts.to_csv(tmp_path / "posts.csv", index=False)
    corpus = read_corpus(tmp_path / "posts.csv", keep=["desk", "n"])
    lda = CovariateLDA(3, "desk * n", max_iter=20, random_state=0)
    shares = lda.fit_transform(corpus).compute().to_numpy()
    eager = CovariateLDA(3, "desk * n", max_iter=20, random_state=0)
    assert np.array_equal(eager.fit_transform(posts["text"], covariates=posts), shares)
    assert same_model(lda, eager) and lda.coef_.equals(eager.coef_)
    bare = lda.transform(read_corpus(tmp_path / "posts.csv", keep=["desk"])).compute().to_numpy()
    assert np.array_equal(bare, lda.transform(texts(60))) and not np.array_equal(bare, shares)
    series = dd.from_pandas(posts["text"], 3)
    assert lda.transform(series, covariates=posts).divisions == series.divisions


def test_a_document_with_a_missing_value_has_no_say_in_the_coefficients():
    """Those without a party are all about one topic."""
    alpha = np.tile([1e-3, 1e-3, 1e-3, 9], (500, 1))
    counts = sparse.vstack([COUNTS, drawn(alpha)], "csr")
    frame = pd.concat([FRAME, FRAME[:500].assign(party=None)], ignore_index=True)
    found = fitted(counts=counts, frame=frame, max_iter=200).prior(FRAME[:20]).to_numpy()
    assert found == pytest.approx(fitted(max_iter=200).prior(FRAME[:20]).to_numpy(), abs=0.03)


@pytest.mark.parametrize(
    ("formula", "frame", "message"),
    [
        (None, FRAME, "formula must be text"),
        ("party", None, "pass covariates="),
        ("partie", FRAME, "'partie'"),
        ("0 + party", FRAME, "intercept"),
        ("party", FRAME[:-1], "1,500 documents, but .*covariates for 1,499"),
        ("party + print(age)", FRAME, "print"),
        ("age", FRAME.assign(age=np.inf), "age"),
        ("a + b", pd.DataFrame({"a": [1, 2, None] * 500, "b": [None, None, 1] * 500}), "all of"),
    ],
)
def test_bad_covariates_are_refused_by_name(formula, frame, message):
    with pytest.raises(InputError, match=message):
        fitted(formula, frame=frame)


def test_an_update_is_refused_with_the_way_round_it(varied):
    assert not hasattr(varied, "partial_fit")
    with pytest.raises(AttributeError, match="start_from"):
        varied.partial_fit(COUNTS)


def test_newtons_step_is_that_of_the_dense_system():
    rng, (first, second) = np.random.default_rng(0), np.triu_indices(4)
    design, means = rng.normal(size=(50, 4)), rng.random((50, 3))
    curvature = (design[:, first] * design[:, second]).T @ means
    before, gradient = rng.normal(size=(2, 4, 3))
    after = Regression(4, first * 4 + second, 2.0, ((1, 2),)).stepped(before, gradient, curvature)
    precision = np.diag([0.01, 0.25, 0.25, 0.25])
    precision[1:3, 1:3] -= 0.25 / 3
    for k in range(3):
        hessian = design.T * means[:, k] @ design + precision
        step = np.linalg.solve(hessian, gradient[:, k] - precision @ before[:, k])
        assert after[:, k] == pytest.approx(
            before[:, k] + np.sign(step) * np.log1p(abs(step)), abs=1e-3
        )
