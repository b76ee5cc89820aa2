"""`dask-gpulda fit` and `dask-gpulda update`."""

import logging
import shlex
import time
from contextlib import ExitStack
from typing import Annotated, Any

import typer

from dask_gpulda.cli import flags, models, record, tables, values, variants
from dask_gpulda.cli.connect import running_on
from dask_gpulda.cli.groups import flag
from dask_gpulda.cli.log import event, interactive
from dask_gpulda.errors import InputError

_TOPICS = 10

#: Unlike the estimator, the command is repeatable, and records a curve for the report.
_DEFAULTS = {"random_state": 0, "evaluate_every": 20}

#: The text flags that are not named as the vectorizer's argument is.
_TEXT_ARGUMENTS = {"ngrams": "ngram_range", "phrase_list": "phrases"}


def fit(
    *,
    inputs: flags.Inputs,
    out: flags.ModelOut,
    start_from: Annotated[
        str | None, flag("Keep this model's topic numbers, names and text flags.", metavar="MODEL")
    ] = None,
    scores: Annotated[
        str | None, flag("With --topics auto, write the table of candidates.", metavar="URL")
    ] = None,
    overwrite: flags.Overwrite = False,
    tokenizer: flags.Tokenizer = None,
    modelling: flags.Modelling,
    variant: variants.VariantFlags,
    sampling: flags.Sampling,
    reading: flags.Reading,
    text: flags.Text,
    placement: flags.Placement,
    running: flags.Running,
    common: flags.Common,
    context: typer.Context = None,  # type: ignore[assignment]
) -> None:
    """Learn the topics of a corpus, and save the model."""
    if modelling.chooses and start_from is not None:
        raise InputError("--start-from keeps a model's topics, so their number cannot be auto")
    if scores is not None and not modelling.chooses:
        raise InputError("--scores is for --topics auto")
    variant.check(modelling)

    from dask_gpulda.io import list_files

    storage = common.storage_options
    files = list_files(inputs, storage)  # A wrong name need not wait for the other imports.

    from dask_gpulda.cli.ledger import Ledger, digests
    from dask_gpulda.cli.rehearsal import rehearsing
    from dask_gpulda.cli.watch import Watcher
    from dask_gpulda.estimator.retraining import text_settings
    from dask_gpulda.model.identity import identity

    watcher = Watcher(log_progress=not interactive(common))
    with watcher.serving(running.metrics_address):
        old = None if start_from is None else models.load(start_from, None, storage)
        size = modelling.size(default=_TOPICS if old is None else old.n_components)
        parameters = {**_DEFAULTS, **size, **modelling.arguments(), **sampling.arguments()}
        words = text.arguments(storage)
        vectorizer = text_settings(old and old.model_)
        if old is not None:
            words = _typed(words, context)
            _compare_text_flags(vectorizer.get_params(), words)
        vectorizer.set_params(**words)
        if tokenizer is not None:
            vectorizer.set_params(tokenizer=values.tokenizer(tokenizer))
        settings = {
            **parameters,
            **variants.given(variant),
            "device": placement.device,
            "text": {**words, "tokenizer": tokenizer},
            "reading": _reading_settings(reading, storage),
        }
        in_place = start_from is not None and models.same_place(start_from, out, storage)
        if old is not None:
            # In place, a retry finds the new model where the old one was.
            settings["start_from"] = "in place" if in_place else identity(old.model_)
        planned = record.extended([], settings, record.stamps(files))
        if models.is_written(out, planned, overwrite or in_place, storage):
            return
        scored = tables.TableOutput(scores, overwrite=overwrite)
        scored.check(common)

        parameters |= {"vectorizer": vectorizer, **_for_this_run(placement, running, common)}
        with running_on(placement), watcher.deferring_sigterm():
            began = time.monotonic()
            corpus = models.read(inputs, reading, storage, keep=variant.keep)
            # Files may have arrived while the workers were starting.
            runs = record.extended([], settings, record.stamps(corpus.files))
            _announce(corpus)
            contents = digests(corpus.files)
            if modelling.chooses:
                from dask_gpulda import choose_topics

                choice = choose_topics(corpus, callbacks=[watcher], **parameters)
                lda, table = choice.best, choice.table.reset_index()
            else:
                lda, table = variant.estimator(parameters), None
                with ExitStack() if variant.keep else rehearsing(lda, corpus):
                    lda.set_callbacks(watcher).fit(corpus, variant.y(corpus), start_from=old)
            Ledger(lda, reading.arguments()).enter(corpus.files, contents)
            if old is not None:
                lda._origins = old._origins  # In place, this is a change to that model.
            if models.save(lda, out, runs, overwrite or in_place, storage):
                _conclude(lda, out, watcher.progress, began, lda.n_tokens_)
        _name_boilerplate(lda)
        if table is not None:
            scored.give(table, common)


def update(
    *,
    model: flags.Model,
    inputs: flags.Inputs,
    out: flags.ModelOut,
    decay: Annotated[
        float, flag("Multiply the old counts by this first.", metavar="X", min=0, max=1)
    ] = 1.0,
    grow_vocabulary: Annotated[bool, flag("Add the new words.", "--grow-vocabulary")] = False,
    count_changed: Annotated[
        bool, flag("Take a counted file that has changed for a new one.", "--count-changed")
    ] = False,
    count_again: Annotated[
        bool, flag("Go on though most documents have been counted before.", "--count-again")
    ] = False,
    overwrite: flags.Overwrite = False,
    tokenizer: flags.Tokenizer = None,
    labelling: variants.Labelling,
    sampling: flags.Sampling,
    reading: flags.Reading,
    placement: flags.Placement,
    running: flags.Running,
    common: flags.Common,
) -> None:
    """Add the files that a model has not counted yet. Topics keep their numbers.

    --out may be MODEL itself. A retry never counts a file twice.
    """
    from dask_gpulda.cli.ledger import Ledger
    from dask_gpulda.cli.watch import Watcher
    from dask_gpulda.io import list_files
    from dask_gpulda.model.identity import identity

    watcher = Watcher(log_progress=not interactive(common))
    with watcher.serving(running.metrics_address), ExitStack() as stack:
        storage = common.storage_options
        lda = models.load(model, tokenizer, storage)
        labelling.check_update(lda)
        ledger = Ledger(lda, reading.arguments())
        settings = {
            **sampling.arguments(),
            **variants.given(labelling),
            "decay": decay,
            "grow_vocabulary": grow_vocabulary,
            "reading": _reading_settings(reading, storage),
            "model": identity(lda.model_),
        }
        unseen = ledger.unseen(list_files(inputs, storage))
        runs = record.extended(record.of(lda), settings, record.stamps(unseen))
        in_place = models.same_place(model, out, storage)
        if models.is_written(out, runs, overwrite or in_place, storage):
            return
        new = {}
        if unseen:
            stack.enter_context(running_on(placement))
            new = ledger.uncounted(unseen, count_changed)
        if not new:
            if not in_place:
                models.save(lda, out, runs, overwrite, storage)
            event("unchanged", f"Nothing to add: {out} has counted every file")
            return

        stack.enter_context(watcher.deferring_sigterm())
        began = time.monotonic()
        # Files that have arrived while the workers were starting wait for the next run.
        others = {file.url for file in list_files(inputs, storage)} - new.keys()
        corpus = models.read_for(lda, inputs, reading, storage, exclude=others, keep=labelling.keep)
        if changed := set(corpus.files) - set(unseen):
            raise InputError(f"{changed.pop().url} is still being written; run this again")
        _announce(corpus)
        lda.set_params(**sampling.arguments(), **_for_this_run(placement, running, common))
        lda.set_callbacks(watcher)
        lda.partial_fit(
            corpus,
            labelling.y(corpus),
            decay=decay,
            grow_vocabulary=grow_vocabulary,
            count_again=count_again,
        )
        ledger.enter(corpus.files, new)
        if models.save(lda, out, runs, overwrite or in_place, storage):
            total = round(lda.model_.with_dropped.counts.sum(dtype=float))
            _conclude(lda, out, watcher.progress, began, total)


def _reading_settings(reading: flags.Reading, storage: dict[str, Any]) -> dict[str, Any]:
    from dask_gpulda.io import list_files

    settings = reading.arguments()
    settings.pop("partition_size", None)
    if reading.vocabulary is not None:
        settings["vocabulary"] = record.stamps(list_files(reading.vocabulary, storage))
    return settings


def _typed(words: dict[str, Any], context: typer.Context | None) -> dict[str, Any]:
    """Those of the vectorizer's arguments whose flags were typed, or set in the environment."""
    if context is None:
        return {}
    sources = {name: context.get_parameter_source(name) for name in context.params}
    given = {name for name, source in sources.items() if source and source.name != "DEFAULT"}
    given |= {_TEXT_ARGUMENTS[name] for name in given & _TEXT_ARGUMENTS.keys()}
    return {name: value for name, value in words.items() if name in given}


def _compare_text_flags(old: dict[str, Any], typed: dict[str, Any]) -> None:
    """Topics are carried over by their words, so other rules for text blur them."""
    if others := sorted(name for name, value in typed.items() if value != old[name]):
        message = f"the model of --start-from had other text settings: {', '.join(others)}"
        event("warning", message, logging.WARNING)


def _for_this_run(
    placement: flags.Placement, running: flags.Running, common: flags.Common
) -> dict[str, Any]:
    """The parameters of `LDA` that a run does not take from the model, nor record."""
    return {
        **running.arguments(),
        **placement.arguments(),
        "storage_options": common.storage_options,
        "verbose": int(interactive(common)),
    }


def _announce(corpus: Any) -> None:
    column = f", column {corpus.text_column!r}" if corpus.text_column else ""
    message = f"Reading {len(corpus.files):,} file(s) as {corpus.format}{column}"
    event("reading", message, files=len(corpus.files), format=corpus.format)


def _conclude(lda: Any, out: str, progress: Any, began: float, n_tokens: int) -> None:
    """`n_tokens` are the whole model's."""
    from dask_gpulda.estimator.progress import speed

    facts = {
        "topics": lda.n_components,
        "words": lda.n_features_in_,
        "tokens": n_tokens,
        "new_tokens": lda.n_tokens_,
        "sweeps": lda.n_iter_,
        "device": lda.device_,
        "seconds": round(time.monotonic() - began, 1),
    }
    new = "" if n_tokens == lda.n_tokens_ else f", {lda.n_tokens_:,} of them new"
    summary = (
        "{topics:,} topics, {words:,} words, {tokens:,} tokens{new}; {sweeps:,} sweeps on "
        "{device}, {seconds} s in all"
    ).format(**facts, new=new)
    if progress is not None:
        summary += f", {speed(progress.tokens_per_second)} at the end"
    event("saved", f"Saved {out}: {summary}", **facts)


def _name_boilerplate(lda: Any) -> None:
    if lda.vectorizer_ is not None and (words := lda.boilerplate_words_):
        listed = shlex.quote(",".join(words))
        message = f"These lead many topics, and may belong in --extra-stop-words: {listed}"
        event("boilerplate", message, words=words)
