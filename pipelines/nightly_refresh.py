"""Bring a model up to date with a folder of files. Topics keep their numbers and names.

    python pipelines/nightly_refresh.py s3://bucket/models/news s3://bucket/news/

The model is one that train_from_bucket.py or this job saved. It holds the list of the files that
it has counted, and both are replaced in one step, so a run that is repeated does nothing twice.
"""

import argparse
import copy
import sys
from contextlib import nullcontext

from distributed import Client
from sklearn.base import clone

from dask_gpulda import LDA, read_corpus
from dask_gpulda.io import list_files

#: The exit code of `dask-gpulda drift --check`.
ALARM = 6


def print_drift(drift) -> None:
    """What the new documents have that the model was not made for."""
    words = ", ".join(drift.unknown_words[:10])
    print(f"Unknown tokens: {drift.unknown_share:.1%}" + (f", such as {words}" if words else ""))
    print("\n".join(f"Alarm: {alarm}" for alarm in drift.alarms) or "No alarm")


def print_changes(new: LDA, old: LDA, least_similarity: float) -> None:
    """The topics whose numbers no longer mean what they did."""
    pairs = new.match(old)
    same = (pairs["topic"] == pairs["other_topic"]) & (pairs["similarity"] >= least_similarity)
    print(f"Topics that kept their meaning: {same.sum()} of {len(pairs)}")
    before, after = old.top_words(5), new.top_words(5)
    for topic in pairs["topic"][~same]:
        was, now = (", ".join(words[topic]) or "(empty)" for words in (before, after))
        print(f"Topic {topic} was {was}; it is now {now}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("inputs", nargs="+", help="the folder or glob that new files arrive in")
    parser.add_argument("--text-column")
    parser.add_argument("--sweeps", type=int, help="by default, as many as the model had")
    parser.add_argument(
        "--decay", type=float, help="sample only the new files, and weigh the old counts by this"
    )
    parser.add_argument(
        "--check", action="store_true", help=f"on an alarm, keep the model and exit with {ALARM}"
    )
    parser.add_argument("--similarity", type=float, default=0.7, help="below this, a topic is new")
    parser.add_argument("--scheduler", help="a Dask scheduler; without one, this process works")
    args = parser.parse_args()

    old = LDA.load(args.model)
    counted = old.metadata_.get("counted")
    if counted is None:
        sys.exit("the model does not list its files; train it with train_from_bucket.py")
    files = list_files(args.inputs)
    new_files = [file for file in files if file.url not in counted]
    for file in files:
        if counted.get(file.url, file.version) != file.version:
            print(f"{file.url} was rewritten since the model counted it", file=sys.stderr)
    print(f"New files: {len(new_files)}" if new_files else "No new files")
    if not new_files:
        return

    settings = {"max_iter": args.sweeps or old.max_iter, "checkpoint_dir": None}
    with Client(args.scheduler) if args.scheduler else nullcontext():
        corpus = read_corpus(args.inputs, text_column=args.text_column, exclude=counted)
        drift = old.drift(corpus)
        print_drift(drift)
        if args.check and drift.alarms:
            print("The model is unchanged; to accept the new files, run again without --check")
            sys.exit(ALARM)
        if args.decay is None:
            corpus, counted = read_corpus(args.inputs, text_column=args.text_column), {}
            new = clone(old).set_params(**settings).fit(corpus, start_from=old)
        else:
            new = copy.deepcopy(old).set_params(**settings)
            new.partial_fit(corpus, decay=args.decay, grow_vocabulary=old.vocabulary_ is not None)
    counted |= {file.url: file.version for file in corpus.files}
    new.save(args.model, metadata={**old.metadata_, "counted": counted})
    print_changes(new, old, args.similarity)


if __name__ == "__main__":
    main()
