"""Merging, dropping, splitting and reducing, and what the results can then do."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

from dask_gpulda import LDA, CovariateLDA, LabeledLDA, TopicModel, editing
from dask_gpulda.errors import InputError
from dask_gpulda.model import edits
from dask_gpulda.model.identity import identity
from tests.cli.conftest import command
from tests.editing.conftest import SUBJECTS, mails

NEW = mails(60, seed=1)


def words_of(lda):
    return [set(words) for words in lda.top_words(5)]


def test_a_merged_topic_has_the_counts_priors_and_shares_of_its_parts(fitted):
    before = identity(fitted.model_)
    merged = editing.merge(fitted, [["hockey", 0]])
    assert merged.origins_ == [[0, 2], [1], [3]]
    assert merged.topic_names_ == ["hockey", "baking", "footer"]
    sums = np.eye(3)[[0, 1, 0, 2]]
    assert np.array_equal(merged.word_topic_.toarray(), fitted.word_topic_ @ sums)
    np.testing.assert_allclose(merged.doc_topic_prior_, [0.2, 0.1, 0.1])
    np.testing.assert_allclose(merged.transform(NEW), fitted.transform(NEW) @ sums, atol=0.01)
    assert identity(fitted.model_) == before and not hasattr(fitted, "origins_")
    assert set(merged.seed_words[0]) == {*SUBJECTS["space"].split(), *SUBJECTS["hockey"].split()}


def test_a_dropped_topic_is_in_no_output_and_spills_nothing(fitted, device):
    lda = editing.drop(fitted, ["footer"]).set_params(device=device)
    assert (lda.origins_, lda.n_components, len(lda.components_)) == ([[0], [1], [2]], 3, 3)
    assert lda.topic_shares().sum() == pytest.approx(1)
    shares = lda.transform(NEW)
    assert shares.shape == (60, 3) and shares[np.arange(60), np.arange(60) % 3].min() > 0.98
    np.testing.assert_allclose(shares.sum(axis=1), 1, rtol=1e-5)
    assert lda.perplexity(NEW) == pytest.approx(fitted.perplexity(NEW), rel=1e-4)
    assert len(lda.drift(NEW).topics) == 3 == lda.topics_frame()["topic"].nunique()
    assert editing.drop(lda, [0]).model_.n_dropped == 2


def test_exports_have_only_the_visible_topics(fitted):
    pyldavis = pytest.importorskip("pyLDAvis")
    prepared = pyldavis.prepare(**editing.drop(fitted, [3]).to_pyldavis(NEW), n_jobs=1)
    assert len(prepared.topic_coordinates) == 3 and "NaN" not in prepared.to_json()


def test_a_split_undoes_a_merge_and_changes_no_other_topic(fitted, device):
    merged = editing.drop(editing.merge(fitted, [[0, 2]]), ["footer"]).set_params(device=device)
    lda = editing.split(merged, "space", mails())
    assert (lda.origins_, lda.model_.given_names) == ([[0], [1], [0]], {1: "baking"})
    subjects = [set(SUBJECTS[name].split()) for name in ("space", "hockey")]
    assert sorted(map(sorted, lda.top_words(8)[::2])) == sorted(map(sorted, subjects))
    old, new = (one.model_.with_dropped.counts.toarray() for one in (merged, lda))
    assert np.array_equal(new @ np.eye(3, dtype=int)[[0, 1, 0, 2]], old)
    assert lda.doc_topic_prior_[::2].sum() == pytest.approx(merged.doc_topic_prior_[0])
    assert lda.drift(mails(600, seed=2)).alarms == []


def test_reduce_joins_the_pieces_of_one_subject_first(fitted):
    lda = editing.split(fitted, "baking", mails(), into=3)
    assert editing.hierarchy(lda).shape == (5, 4)
    assert editing.reduce(lda, 4).origins_ == [[0], [1, 4, 5], [2], [3]]
    assert editing.reduce(lda, 6).origins_ == [[k] for k in range(6)]
    assert editing.reduce(lda, 1).transform(NEW).tolist() == [[1]] * 60


def test_an_edited_model_saves_updates_reports_and_starts_another(fitted, tmp_path):
    edited = editing.drop(editing.merge(fitted, [[1, 2]]), ["footer"])
    edited.save(tmp_path)
    lda = LDA.load(tmp_path)
    assert (identity(lda.model_), lda.origins_) == (identity(edited.model_), [[0], [1]])
    assert "baking" in lda.report(X=NEW)
    later = [f"{text} parsnip" for text in NEW]
    updated = copy.copy(lda).partial_fit(later, grow_vocabulary=True)
    larger = clone(lda).set_params(n_components=3, doc_topic_prior=0.1).fit(later, start_from=lda)
    for one in (updated, larger):
        assert (one.model_.n_dropped, one.topic_names_[0]) == (1, "space")
        assert not set().union(*words_of(one)) & set(SUBJECTS["footer"].split())
    assert updated.model_.with_dropped.counts.sum() == 300 * 25 + 60
    np.testing.assert_allclose(updated.doc_topic_prior_, [0.1, 0.2])


def test_a_dropped_topic_never_hides_another_subject(fitted):
    lda = editing.drop(fitted, ["footer"])
    assert clone(lda).fit(mails(footers=False), start_from=lda).model_.n_dropped == 0
    court = [f"judge jury verdict lawyer appeal unsubscribe case{i % 9} " * 4 for i in range(90)]
    with pytest.warns(UserWarning, match=r"shown again, which makes n_components 4: topic 3"):
        lda.partial_fit(court + NEW[::2], decay=0.01, grow_vocabulary=True)
    assert "jury" in lda.top_words(6)[3]
    assert lda.partial_fit(mails(30, seed=5), decay=1).transform(NEW).shape == (60, 4)


def test_the_reports_file_names_merges_and_drops(fitted, tmp_path):
    edits = {"version": 1, "model": identity(fitted.model_), "names": {"0": "Sky"}}
    assert editing.apply(fitted, edits).topic_names_[0] == "Sky" != fitted.topic_names_[0]
    edits |= {"merge": [["space", 2]], "drop": [3]}
    (tmp_path / "edits.json").write_text(json.dumps(edits), encoding="utf-16")
    lda = editing.apply(fitted, tmp_path / "edits.json")
    assert (lda.topic_names_, lda.origins_) == (["Sky", "baking"], [[0, 2], [1]])
    with pytest.raises(InputError, match=f"was made for the model {edits['model']}"):
        editing.apply(lda, edits)
    for wrong, cause in [
        ({"version": 2}, "has version 2"),
        ({"merges": []}, "'merges', which is no edit"),
        ({"merge": [0, 2]}, "in this form"),
        ({"drop": 3}, "in this form"),
        ({"names": {"9": "Far"}}, "no topic '9'"),
    ]:
        with pytest.raises(InputError, match=cause):
            editing.apply(fitted, edits | wrong)


@pytest.mark.parametrize(
    ("edit", "arguments", "cause"),
    [
        (editing.merge, [[[0, "law"]]], "no topic 'law': they are 0 to 3, named 0 'space', 1 'bak"),
        (editing.merge, [[0, 1]], r"as in \[\[3, 7\]\], but 0 is no list"),
        (editing.merge, [[[0]]], "two topics or more"),
        (editing.merge, [[[0, 1], [1, 2]]], "topic 1 is given twice"),
        (editing.drop, ["footer"], "'footer' is no list"),
        (editing.drop, [range(4)], "every topic"),
        (editing.reduce, [5], "n_topics"),
        (editing.split, [0, NEW, 1], "into"),
        (editing.split, [0, ["bread flour"]], r"too few tokens of topic 0 \(space\)"),
        (editing.with_baseline, [["parsnip"]], "too few words"),
    ],
)
def test_a_wrong_edit_is_named(fitted, edit, arguments, cause):
    with pytest.raises(InputError, match=cause):
        edit(fitted, *arguments)


def test_an_edited_variant_is_a_plain_lda(tmp_path):
    texts, labels = mails(), list(SUBJECTS)[:3] * 80
    tagged = LabeledLDA(n_free=1, max_iter=10, random_state=0).fit(texts, labels)
    varied = CovariateLDA(4, "desk", max_iter=10, n_init=1, random_state=0)
    varied.fit(texts, covariates=pd.DataFrame({"desk": labels}))
    for lda in (varied, tagged):
        editing.drop(editing.split(lda, 0, texts), [3]).save(tmp_path / "edited")
        edited = LDA.load(tmp_path / "edited").partial_fit(NEW)
        assert type(edited) is LDA and not {"labels", "covariates"} & set(edited.model_.annexes)
        assert type(editing.with_baseline(lda, NEW)) is type(lda)
    assert edited.topic_names_[1:3] == ["hockey", "space"]
    tagged.save(tmp_path / "tagged")
    in_place = [tmp_path / "tagged", "--drop", 3, "--out", tmp_path / "tagged", "--overwrite"]
    assert "may not replace the original" in command("edit", *in_place, code=2).stderr


def test_a_dropped_topic_stays_dropped_under_covariates(fitted, device, tmp_path):
    desks = pd.DataFrame({"desk": ["sky", "oven", "ice"] * 80})
    varied = CovariateLDA(3, "desk", max_iter=40, random_state=0, device=device)
    varied.fit(mails(), covariates=desks, start_from=editing.drop(fitted, ["footer"]))
    varied.save(tmp_path)
    varied = LDA.load(tmp_path)
    fewer = editing.drop(varied, [0])
    assert np.array_equal(fewer.coef_, varied.coef_.iloc[:, 1:])
    assert fewer.transform(NEW[:3], covariates=desks[:3]).argmax(axis=1)[1:].tolist() == [0, 1]
    assert not set().union(*words_of(varied)) & set(SUBJECTS["footer"].split())
    assert varied.coef_.shape == (3, 3)
    assert varied.prior(desks[:3]).to_numpy().argmax(axis=1).tolist() == [0, 1, 2]
    shares = varied.transform(NEW, covariates=desks[:60])
    assert (shares.reshape(20, 3, 3).diagonal(axis1=1, axis2=2) > 0.97).all()
    assert varied.perplexity(NEW, covariates=desks[:60]) < varied.perplexity(NEW)
    assert "desk[T.sky]" in varied.report()


def test_a_dropped_topic_that_comes_back_has_its_own_coefficients():
    counts = sparse.csr_matrix(np.eye(3))
    annexes = {"covariates": {"coefficients": np.array([[0.0, 1.0, 2.0]])}}
    model = edits.regrouped(TopicModel(counts, np.ones(3), 0.1, annexes=annexes), [[0], [2], [1]])
    assert model.annexes["covariates"]["coefficients"].tolist() == [[0, 2, 1]]
