"""A small table, and short ways to write and read it."""

import csv
import io

import pytest
from pyarrow.orc import ORCFile

from dask_gpulda.io import read_corpus

needs_orc = pytest.mark.skipif(not hasattr(ORCFile, "iter_batches"), reason="needs the orc extra")

TEXTS = [
    "The harbour café opened early, and the boats came in with the tide.",
    'The minister said "no comment" and left; reporters waited outside.',
    "NA",
    "Farmers planted wheat.\nIt's been a dry spring in the valley.",
    "null",
    "A late goal won the match for the home team in a full stadium.",
    "Shares fell sharply after the bank raised its rates again.",
]
IDS = [f"{number:03}" for number in range(7, 7 + len(TEXTS))]
ROWS = [["doc_id", "text"], *zip(IDS, TEXTS, strict=True)]


def as_csv(rows=ROWS, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return buffer.getvalue()


def texts(path, **options):
    documents = read_corpus(path, **options).documents.compute()
    return documents.to_numpy(object, na_value=None).tolist()


def kept(path, name, **options):
    return read_corpus(path, keep=name, **options).columns.compute()[name].tolist()


def dense(path, **options):
    return read_corpus(path, **options).documents.compute().toarray().tolist()
