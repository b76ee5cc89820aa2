"""Train on the files in a bucket, with checkpoints. If the job is killed, run it again.

    python pipelines/train_from_bucket.py s3://bucket/news/ --out s3://bucket/models/news \\
        --topics 200 --scheduler tcp://scheduler:8786
"""

import argparse
import json
from contextlib import nullcontext

from distributed import Client

from dask_gpulda import LDA, read_corpus


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("inputs", nargs="+", help="files, globs or folders, or their URLs")
    parser.add_argument("--out", required=True, help="the model's folder")
    parser.add_argument("--text-column")
    parser.add_argument("--topics", type=int, default=100)
    parser.add_argument("--sweeps", type=int, help="by default, chosen by the fit")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint-every", default="60s")
    parser.add_argument("--storage-options", type=json.loads, help="JSON, for fsspec")
    parser.add_argument("--scheduler", help="a Dask scheduler; without one, this process works")
    args = parser.parse_args()

    with Client(args.scheduler) if args.scheduler else nullcontext():
        corpus = read_corpus(
            args.inputs, text_column=args.text_column, storage_options=args.storage_options
        )
        # A checkpoint only fits the run that wrote it, so other files or topics get a new folder.
        run = f"{corpus.fingerprint[:16]}-{args.topics}-{args.seed}"
        lda = LDA(
            n_components=args.topics,
            max_iter=args.sweeps or "auto",
            random_state=args.seed,
            checkpoint_dir=f"{args.out.rstrip('/')}-checkpoints/{run}",
            checkpoint_every=args.checkpoint_every,
            storage_options=args.storage_options,
            verbose=1,
        ).fit(corpus)

    # With this record, nightly_refresh.py can carry on from here.
    counted = {file.url: file.version for file in corpus.files}
    lda.save(args.out, metadata={"counted": counted}, storage_options=args.storage_options)
    for topic, words in enumerate(lda.top_words(8)):
        print(topic, ", ".join(words) or "(empty)")


if __name__ == "__main__":
    main()
