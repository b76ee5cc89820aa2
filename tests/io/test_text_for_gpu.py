"""CSV and JSON Lines, cut and read as a GPU worker does, give the CPU reader's rows and errors."""

import json
import sys
from importlib import import_module

import pytest
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st

from dask_gpulda import CountVectorizer, read_corpus
from dask_gpulda.base.devices import to_host
from dask_gpulda.errors import InputError
from tests.io.samples import as_csv
from tests.io.test_properties import awkward, quick, sizes

#: For each format: what precedes the rows, how a text is written, and damaged rows.
FORMS = {
    "csv": (
        'id,text\n0,"sea, rain"\n',
        lambda text: as_csv([[1, text]]),
        [b"1,too,many\n", b"too few\n", b'1,"closed" early\n', b"1,caf\xe9\n"],
    ),
    "jsonl": (
        '{"text": "sea, rain"}\n',
        lambda text: json.dumps({"text": text}, ensure_ascii=False) + "\n",
        [b'{"text": "cut}\n', b'{"text": sea}\n', b'{"text": "caf\xe9"}\n'],
    ),
}


@pytest.fixture
def worker(device, monkeypatch):
    """One thread beside CuPy, or beside a stand-in for it, is what makes a GPU worker."""
    monkeypatch.setitem(sys.modules, "cupy", import_module("cupy") if device == "cuda" else pytest)
    options = {"processes": False, "dashboard_address": None, "protocol": "inproc://"}
    with Client(n_workers=1, threads_per_worker=1, silence_logs=50, **options) as client:
        yield client


def outcome(paths, device, scheduler, **options):
    """The rows and the collection that gave them, or else the message."""
    try:
        documents = read_corpus(paths, encoding="utf-8", **options).documents_on(device)
        return documents.compute(scheduler=scheduler).tolist(), documents
    except InputError as error:
        return str(error), None


@pytest.mark.parametrize("form", FORMS)
@settings(quick, max_examples=15)
@given(st.lists(awkward, max_size=8), st.booleans(), st.randoms(), sizes)
def test_the_rows_and_the_errors_are_the_same(
    write, worker, device, form, texts, is_damaged, random, size
):
    start, as_row, faults = FORMS[form]
    rows = [as_row(text).encode() for text in texts]
    if is_damaged:
        rows.insert(random.randint(0, len(rows)), random.choice(faults))
    # Only the first file is sampled, so a fault in the second is met by a task.
    paths = [write(f"1.{form}", start), write(f"2.{form}", start.encode() + b"".join(rows))]

    expected, _ = outcome(paths, "cpu", "sync")
    found, documents = outcome(paths, "cuda", worker, partition_size=size)
    assert found == expected
    if is_damaged:
        assert f"2.{form}, line " in found
        return
    assert found == ["sea, rain", "sea, rain", *texts]
    if device == "cuda":
        counts = CountVectorizer(device="cuda").fit_transform(documents).compute()
        on_cpu = CountVectorizer(device="cpu").fit_transform(found)
        assert to_host(counts).toarray().tolist() == on_cpu.toarray().tolist()
