"""Mean topic shares by month, by source, or by any other columns.

python pipelines/shares_by_group.py model/ news/ --month published --by source --out trend.csv
"""

import argparse
from contextlib import nullcontext

import dask
import numpy as np
import pandas as pd
from distributed import Client
from scipy import sparse

from dask_gpulda import LDA, read_corpus, write_shares
from dask_gpulda.spgemm import spgemm


def month_of(dates: pd.Series, date_format: str | None) -> pd.Series:
    """The month on the writer's own calendar. Whether 01/02 is in January is never guessed."""
    text = dates.astype("string").str.strip()
    if date_format is None:
        text, date_format = text.str[:7], "%Y-%m"
    try:
        return pd.to_datetime(text, format=date_format).dt.strftime("%Y-%m")
    except ValueError as error:
        reason = str(error).partition(". ")[0]
        raise ValueError(f"column {dates.name!r}: {reason}; give --date-format") from None


def sums(shares: pd.DataFrame, groups: pd.DataFrame, args: argparse.Namespace) -> pd.DataFrame:
    """One partition's total shares and number of documents, for each group."""
    keys = groups[args.by]
    if args.month:
        keys = keys.assign(month=month_of(groups[args.month], args.date_format))
    group = keys.groupby(list(keys), dropna=False).ngroup().to_numpy()
    sizes = keys.assign(documents=1).groupby(list(keys), dropna=False, as_index=False).sum()
    # Groups by documents, times documents by topics.
    members = np.ones(len(keys)), (group, np.arange(len(keys)))
    membership = sparse.csr_matrix(members, shape=(len(sizes), len(keys)))
    totals = spgemm(membership, sparse.csr_matrix(shares.to_numpy("float64"))).toarray()
    return pd.concat([sizes, pd.DataFrame(totals, columns=shares.columns)], axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("inputs", nargs="+", help="tables of text, or their URLs")
    parser.add_argument("--out", required=True, help="a .csv or .parquet file")
    parser.add_argument("--text-column")
    parser.add_argument("--by", nargs="+", default=[], metavar="COLUMN")
    parser.add_argument("--month", metavar="COLUMN", help="a column of dates")
    parser.add_argument("--date-format", help="for dates not like 2024-01-31, as in %%d/%%m/%%Y")
    parser.add_argument("--overwrite", action="store_true")
    parser.add_argument("--scheduler", help="a Dask scheduler; without one, this process works")
    args = parser.parse_args()
    if not args.by and not args.month:
        parser.error("give --by, --month or both")

    lda = LDA.load(args.model)
    with Client(args.scheduler) if args.scheduler else nullcontext():
        keep = args.by + ([args.month] if args.month else [])
        corpus = read_corpus(args.inputs, text_column=args.text_column, keep=keep)
        pairs = zip(lda.transform(corpus).to_delayed(), corpus.columns.to_delayed(), strict=True)
        parts = dask.compute(*(dask.delayed(sums)(*pair, args) for pair in pairs))

    keys = args.by + (["month"] if args.month else [])
    totals = pd.concat(parts).groupby(keys, dropna=False, as_index=False).sum()
    means = totals[lda.get_feature_names_out()].div(totals["documents"], axis=0)
    write_shares(means, args.out, columns=totals[[*keys, "documents"]], overwrite=args.overwrite)
    print(f"Wrote {len(totals):,} groups")


if __name__ == "__main__":
    main()
