"""Follows release 2's command.md."""

import json

import pandas as pd

from dask_gpulda import LDA
from tests.cli.conftest import command


def run(line):
    return command(*line.split()).stdout


run("fit news.parquet --out model --topics 3 --sweeps 20 --chains 1 --schedule diagonal")
run("name model --set 2=Oil")
topics = json.loads(run("topics model --json --words 2"))
assert {"topic", "share", "words", "name", "empty", "stability"} <= {*topics[0]}
run("shares-by model news.parquet --dates published --names --out by-month.csv")
assert "Oil" in pd.read_csv("by-month.csv")
run("transform model news.parquet --out shares.parquet --keep source")
assert len(pd.read_parquet("shares.parquet")) == 90
run("report model news.parquet --out report.html")
run("update model news.parquet --out model")
assert "unknown_share" in json.loads(run("drift model news.parquet --json"))
(fitted,) = LDA.load("model").metadata_["runs"]
assert fitted["files"][0]["url"].endswith("news.parquet")
