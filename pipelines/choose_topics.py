"""Choose the number of topics, by held-out perplexity and coherence.

    python pipelines/choose_topics.py news.parquet --topics 20 50 100 200 --out scores.csv

Perplexity tends to fall for as long as topics are added, after they have stopped making sense. So
the choice is the most coherent of the models whose perplexity is near the best.
"""

import argparse
import sys
from contextlib import nullcontext

import pandas as pd
from distributed import Client

from dask_gpulda import LDA, default_vectorizer, read_corpus


def split(documents: pd.Series, held_out: bool) -> pd.Series:
    """One document in ten is held out. Going by content keeps copies on the same side."""
    hashes = pd.util.hash_pandas_object(documents.map(str), index=False).to_numpy()
    return documents[(hashes % 10 == 0) == held_out]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("inputs", nargs="+", help="files of text, or their URLs")
    parser.add_argument("--text-column")
    parser.add_argument("--topics", type=int, nargs="+", default=[10, 20, 50, 100])
    parser.add_argument("--sweeps", type=int, default=300)
    parser.add_argument("--tolerance", type=float, default=0.05, help="what 'near the best' means")
    parser.add_argument("--out", help="a CSV file for the scores")
    parser.add_argument("--scheduler", help="a Dask scheduler; without one, this process works")
    args = parser.parse_args()

    rows = []
    with Client(args.scheduler) if args.scheduler else nullcontext():
        corpus = read_corpus(args.inputs, text_column=args.text_column)
        if corpus.text_column is None:
            sys.exit("this job takes text or token lists, not counts")
        train, test = (corpus.documents.map_partitions(split, side) for side in (False, True))
        # The text is counted once, and the counts stay on the workers for all the fits.
        vectorizer = default_vectorizer()
        train, test = (
            vectorizer.fit_transform(train).persist(),
            vectorizer.transform(test).persist(),
        )
        for n_topics in args.topics:
            lda = LDA(n_components=n_topics, max_iter=args.sweeps, random_state=0).fit(train)
            rows.append((n_topics, lda.perplexity(test), lda.coherence(train).mean()))

    scores = pd.DataFrame(rows, columns=["topics", "perplexity", "coherence"]).set_index("topics")
    if args.out:
        scores.to_csv(args.out)
    near_best = scores["perplexity"] <= (1 + args.tolerance) * scores["perplexity"].min()
    print(scores.round(3).to_string())
    print(f"Choose {scores['coherence'][near_best].idxmax()} topics")


if __name__ == "__main__":
    main()
