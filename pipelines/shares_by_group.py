"""Mean topic shares by month, by source, or by any other columns.

python pipelines/shares_by_group.py model/ news/ --month published --by source --out trend.csv
"""

import argparse
from contextlib import nullcontext

from distributed import Client

from dask_gpulda import LDA, read_corpus
from dask_gpulda.io import write_table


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
    keep, by_month = args.by, {}
    if args.month:
        keep, by_month = [args.month, *keep], {"period": "month", "date_format": args.date_format}
    with Client(args.scheduler) if args.scheduler else nullcontext():
        corpus = read_corpus(args.inputs, text_column=args.text_column, keep=keep)
        table = lda.shares_by(corpus, keep, **by_month)

    # A group whose documents all lack a known word has no shares, and so no top topic.
    shares = table[lda.get_feature_names_out()]
    top_topic = shares.set_axis(range(lda.n_components), axis=1).fillna(0).idxmax(axis=1)
    table.insert(2, "top_topic", top_topic.astype("Int32").where(table["documents"] > 0))
    table = table.reset_index().rename(columns={args.month: "month"})
    write_table(table, args.out, overwrite=args.overwrite)
    print(f"Wrote {len(table):,} groups")


if __name__ == "__main__":
    main()
