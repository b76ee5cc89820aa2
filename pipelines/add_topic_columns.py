"""Copy chosen columns of a table, and add each row's topics.

    python pipelines/add_topic_columns.py model/ tickets.csv --out tickets.parquet \\
        --keep id opened --top 3
"""

import argparse
from contextlib import nullcontext

from distributed import Client

from dask_gpulda import LDA, read_corpus, write_shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("inputs", nargs="+", help="files, globs or folders, or their URLs")
    parser.add_argument("--out", required=True, help="a .parquet or .csv file, or a folder")
    parser.add_argument("--text-column")
    parser.add_argument("--keep", nargs="+", default=[], metavar="COLUMN")
    parser.add_argument("--top", type=int, help="write only this many shares a row")
    parser.add_argument("--names", action="store_true", help="use names, not topic numbers")
    parser.add_argument("--details", action="store_true", help="add known_share and outlier")
    parser.add_argument("--overwrite", action="store_true")
    parser.add_argument("--scheduler", help="a Dask scheduler; without one, this process works")
    args = parser.parse_args()

    lda = LDA.load(args.model)
    with Client(args.scheduler) if args.scheduler else nullcontext():
        corpus = read_corpus(args.inputs, text_column=args.text_column, keep=args.keep)
        shares = lda.transform(corpus, top=args.top, names=args.names, details=args.details)
        n_rows = write_shares(shares, args.out, columns=corpus.columns, overwrite=args.overwrite)
    print(f"Wrote {n_rows:,} rows")


if __name__ == "__main__":
    main()
