"""Add the files that are new since the last run to a model. Topics keep their numbers.

    python pipelines/nightly_refresh.py s3://bucket/models/news s3://bucket/news/ --decay 0.98

The model is one that train_from_bucket.py or this job saved. It holds the list of the files that
it has counted, and both are replaced in one step, so a run that is repeated counts nothing twice.
"""

import argparse
import sys
from contextlib import nullcontext

from distributed import Client

from dask_gpulda import LDA, read_corpus
from dask_gpulda.io import list_files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("inputs", nargs="+", help="the folder or glob that new files arrive in")
    parser.add_argument("--text-column")
    parser.add_argument("--sweeps", type=int, default=100)
    parser.add_argument("--decay", type=float, default=1.0, help="below 1, old documents fade")
    parser.add_argument("--scheduler", help="a Dask scheduler; without one, this process works")
    args = parser.parse_args()

    lda = LDA.load(args.model)
    counted = (lda.metadata_ or {}).get("counted")
    if counted is None:
        sys.exit("the model does not list its files; train it with train_from_bucket.py")
    files = list_files(args.inputs)
    for file in files:
        if counted.get(file.url, file.version) != file.version:
            print(f"{file.url} was rewritten; the model keeps its earlier text", file=sys.stderr)
    if all(file.url in counted for file in files):
        print("No new files")
        return

    before = lda.top_words(10)
    lda.set_params(max_iter=args.sweeps, checkpoint_dir=None)
    with Client(args.scheduler) if args.scheduler else nullcontext():
        corpus = read_corpus(args.inputs, text_column=args.text_column, exclude=counted)
        lda.partial_fit(corpus, decay=args.decay, grow_vocabulary=lda.vocabulary_ is not None)
    counted |= {file.url: file.version for file in corpus.files}
    lda.save(args.model, metadata={**lda.metadata_, "counted": counted})

    print(f"New files: {len(corpus.files)}")
    for topic, (old, new) in enumerate(zip(before, lda.top_words(10), strict=True)):
        if risen := [word for word in new if word not in old]:
            print(f"Topic {topic} ({', '.join(new[:3])}) gains: {', '.join(risen)}")


if __name__ == "__main__":
    main()
