import dask
import dask.dataframe as dd
import pandas as pd
import pytest

from dask_gpulda.base import alignment
from dask_gpulda.errors import InputError

FRAME = pd.DataFrame({"number": range(20)})


def test_runs_are_the_same_whatever_the_partitions(monkeypatch):
    monkeypatch.setattr(alignment, "RUN", 8)
    gapped = dd.from_pandas(pd.DataFrame({"number": [-1] * 10 + [*range(20)] + [-1] * 5}), 7)
    for frame in FRAME, dd.from_pandas(FRAME, 3), gapped[gapped.number >= 0]:
        runs = alignment.fold(frame, lambda run: run.number.tolist(), list)
        assert runs == [[*range(8)], [*range(8, 16)], [*range(16, 20)]]


def test_an_eager_frame_in_another_order_is_refused_across_partitions():
    documents = dd.from_pandas(FRAME.number, 4)
    with pytest.raises(InputError, match="two orders"):
        alignment.zipped(documents, {"groups": FRAME[::-1]}, labelled=True)
    assert len(alignment.zipped(documents, {"groups": FRAME.set_axis(range(5, 25))}, True)) == 4


def test_a_shuffled_frame_stays_with_its_documents():
    shuffled = dd.from_pandas(FRAME.assign(twice=FRAME.number * 2), 4).shuffle("number")
    for numbers, frame in dask.compute(
        *alignment.zipped(shuffled.number, {"x": shuffled[["twice"]]})
    ):
        assert (numbers * 2).tolist() == frame.twice.tolist()
