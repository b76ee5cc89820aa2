"""Edits, details and drift."""

from dask_gpulda import editing
from dask_gpulda.model.identity import identity
from tests.matrix.table import row


@row
def edits(s):
    lda = editing.split(s.model.set_params(max_iter=4), 0, s.text, into=3, random_state=1)
    file = {"version": 1, "model": identity(lda.model_), "merge": [[0, 3]], "drop": [4]}
    edited = editing.apply(lda, file, storage_options={})
    others = editing.drop(editing.merge(lda, [[1, 2]]), [0]), editing.reduce(lda, 2)
    return edited, edited.transform(s.text), editing.hierarchy(lda), others


@row
def dropped_topics_in_updates_and_starts(s):
    lda = editing.merge_and_drop(s.model.set_params(max_iter=3), [], [2])
    started = s.lda(n_components=2).fit(s.text, start_from=lda)
    return started, lda.partial_fit(s.text + " puck", count_again=True)


@row
def details_and_alarms(s):
    lda = editing.with_baseline(s.model, s.text)
    strange = s.text + " wombat zebra quokka"
    return lda, lda.transform(strange, details=True), lda.drift(strange).alarms
