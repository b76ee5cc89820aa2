"""Choose the number of topics, and show how each candidate did.

python pipelines/choose_topics.py news.parquet --topics 20 50 100 200 --out scores.csv
"""

import argparse
from contextlib import nullcontext

from distributed import Client

from dask_gpulda import choose_topics, read_corpus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("inputs", nargs="+", help="files, globs or folders, or their URLs")
    parser.add_argument("--text-column")
    parser.add_argument("--topics", type=int, nargs="+", help="without these, it searches")
    parser.add_argument("--sweeps", type=int, help="by default, chosen by the fit")
    parser.add_argument("--out", help="a CSV file for the scores")
    parser.add_argument("--model", help="a folder for the chosen model")
    parser.add_argument("--scheduler", help="a Dask scheduler; without one, this process works")
    args = parser.parse_args()

    with Client(args.scheduler) if args.scheduler else nullcontext():
        corpus = read_corpus(args.inputs, text_column=args.text_column)
        choice = choose_topics(corpus, args.topics, max_iter=args.sweeps or "auto", random_state=0)

    if args.out:
        choice.table.to_csv(args.out)
    if args.model:
        choice.best.save(args.model)
    print(choice.table.round(3).to_string())
    print(f"Choose {choice.best.n_components} topics")


if __name__ == "__main__":
    main()
