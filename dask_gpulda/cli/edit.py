"""The commands that mend a model's topics: `edit`, and `hierarchy`, which lists its merges."""

from typing import TYPE_CHECKING, Annotated

import typer

from dask_gpulda.cli import flags, models, tables
from dask_gpulda.cli.groups import flag
from dask_gpulda.cli.log import event, say
from dask_gpulda.errors import InputError, StorageError

if TYPE_CHECKING:
    from dask_gpulda import LDA


def edit(
    *,
    model: flags.Model,
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE | INPUT...]",
            help="A report's edits; or for --split-topic and --baseline, a corpus.",
        ),
    ] = None,
    out: flags.ModelOut,
    merge: Annotated[
        list[str] | None,
        flag("Make one topic of these, as in 3,7 or Oil+Gas. Repeatable.", metavar="TOPICS"),
    ] = None,
    drop: Annotated[
        list[str] | None,
        flag("Leave these junk topics out of every output. Repeatable.", metavar="TOPICS"),
    ] = None,
    reduce: Annotated[
        int | None, flag("Merge the closest topics until N are left.", metavar="N", min=1)
    ] = None,
    split_topic: Annotated[
        str | None, flag("Sample this topic's tokens in INPUT again.", metavar="TOPIC")
    ] = None,
    into: Annotated[int, flag("The pieces that --split-topic makes.", metavar="N", min=2)] = 2,
    seed: Annotated[
        int | None, flag("Its seed; by default the model's.", metavar="N", min=0)
    ] = None,
    baseline: Annotated[
        bool, flag("Take INPUT as what is usual, for drift and outliers.", "--baseline")
    ] = False,
    overwrite: flags.Overwrite = False,
    tokenizer: flags.Tokenizer = None,
    reading: flags.Reading,
    placement: flags.Placement,
    common: flags.Common,
) -> None:
    """Merge, drop, split or reduce topics, by number or by name, and save a new model."""
    from dask_gpulda import editing

    files, storage = files or [], common.storage_options
    reads_corpus = split_topic is not None or baseline
    kinds = [merge or drop, reduce, split_topic is not None, baseline, files and not reads_corpus]
    if sum(map(bool, kinds)) != 1 or (len(files) > 1 and not reads_corpus):
        raise InputError(
            "edit takes one of these at a time, since each renumbers the topics: one FILE of "
            "edits, --merge and --drop, --reduce, --split-topic or --baseline"
        )
    if reads_corpus and not files:
        raise InputError("--split-topic and --baseline need a corpus, so give INPUT too")
    lda = models.load(model, tokenizer, storage)
    _check_out(out, overwrite, storage)

    if reads_corpus:
        topic = None if split_topic is None else lda.model_.topic_number(split_topic)
        source = models.ModelAndCorpus(
            model=model, inputs=files, tokenizer=tokenizer, reading=reading, placement=placement
        )
        with source.opened(common) as (placed, corpus):
            if topic is None:
                edited = editing.with_baseline(placed, corpus)
            else:
                edited = editing.split(placed, topic, corpus, into, random_state=seed)
        edited.set_params(**{name: getattr(lda, name) for name in placement.arguments()})
    elif files:
        edited = editing.apply(lda, files[0], storage_options=storage)
    elif reduce:
        edited = editing.reduce(lda, reduce)
    else:
        groups = [_topics(lda, typed) for typed in merge or []]
        junk = [topic for typed in drop or [] for topic in _topics(lda, typed)]
        edited = editing.merge_and_drop(lda, groups, junk)
    if type(edited) is not type(lda) and models.same_place(out, model, storage):
        raise InputError(
            f"an edited {type(lda).__name__} is a plain LDA, with no labels or coefficients, so it "
            "may not replace the original; choose another --out"
        )
    edited.save(out, overwrite=overwrite, storage_options=storage)
    if not baseline:
        _print_origins(edited)
    n_topics = edited.model_.n_topics
    event("written", f"Wrote {out}, which has {n_topics:,} topic(s)", topics=n_topics)


def _check_out(out: str, overwrite: bool, storage: models.Options) -> None:
    from dask_gpulda.base.storage import MANIFEST, Folder

    if not overwrite and MANIFEST in Folder(out, storage).names():
        raise StorageError(f"{out} holds a model; pass --overwrite to replace it")


def _topics(lda: "LDA", typed: str) -> list[int]:
    """Names may hold commas, so a list of them is joined by plus signs."""
    model = lda.model_
    parts = [typed] if typed in model.names else typed.split("+" if "+" in typed else ",")
    return [model.topic_number(part.strip()) for part in parts]


def _print_origins(lda: "LDA") -> None:
    """The topics whose number no longer means what it did."""
    origins = lda.origins_
    parents = [members[0] for members in origins]
    for topic, members in enumerate(origins):
        was = "a part of " if parents.count(members[0]) > 1 else ""
        if was or members != [topic]:
            say(f"{topic} was {was}{' + '.join(map(str, members))}: {lda.topic_names_[topic]}")


def hierarchy(*, model: flags.Model, output: tables.TableOutput, common: flags.Common) -> None:
    """List the merges that --reduce would make, in order, with the log likelihood each loses."""
    import numpy as np
    import pandas as pd

    from dask_gpulda import editing

    lda = models.load(model, None, common.storage_options)
    merges, sizes = editing.hierarchy(lda), lda.model_.topic_totals
    # A set of topics goes by the largest one in it.
    leaders, pairs = list(range(len(sizes))), []
    for nodes in merges[:, :2].astype(int):
        pairs.append(sorted((leaders[node] for node in nodes), key=lambda topic: -sizes[topic]))
        leaders.append(pairs[-1][0])
    first, second = np.array(pairs, int).reshape(-1, 2).T
    names = np.array(lda.topic_names_, object)
    table = {
        "topics_left": np.arange(len(merges), 0, -1),
        "topic": first,
        "other_topic": second,
        "loss": np.diff(merges[:, 2], prepend=0),
        "name": names[first],
        "other_name": names[second],
    }
    output.give(pd.DataFrame(table), common)
