"""The commands that answer with a table. Each is one method of `LDA`."""

import json
import math
from typing import Annotated, Any, Literal

import typer

from dask_gpulda.cli import flags, models, tables
from dask_gpulda.cli.groups import flag
from dask_gpulda.cli.log import say
from dask_gpulda.errors import InputError

#: The exit code of `drift --check`. The lower ones are errors.
_ALARM = 6

Count = Annotated[int, flag("How many documents.", "--documents", "-n", metavar="N", min=1)]
Words = Annotated[int, flag("Words for each topic.", metavar="N", min=1)]


def topics(
    *,
    model: flags.Model,
    words: Words = 10,
    ranking: Annotated[
        Literal["probability", "distinctive"],
        flag("List a topic's commonest words, or those that set it apart."),
    ] = "probability",
    as_json: flags.AsJson = False,
    common: flags.Common,
) -> None:
    """Print each topic's number, share of the corpus and top words, and any name it was given."""
    fitted = models.load(model, None, common.storage_options).model_
    shares, top_words = fitted.shares.tolist(), fitted.top_words(words, ranking)
    stability = None if fitted.stability is None else fitted.stability.tolist()
    if as_json:
        listed = [
            {
                "topic": topic,
                "share": shares[topic],
                "words": top_words[topic],
                "name": fitted.names[topic],
                "empty": not top_words[topic],
                "stability": stability and stability[topic],
            }
            for topic in range(fitted.n_topics)
        ]
        say(json.dumps(listed))
        return
    say(f"topic  share{'  stability' if stability else ''}  words")
    for topic, top in enumerate(top_words):
        found = f" {stability[topic]:>10.0%}" if stability else ""
        name = f"{fitted.given_names[topic]}: " if topic in fitted.given_names else ""
        say(f"{topic:>5} {shares[topic]:>6.1%}{found}  {name}{', '.join(top) or '(empty)'}")


def typical(
    *,
    source: models.ModelAndCorpus,
    count: Count = 5,
    output: tables.TableOutput,
    common: flags.Common,
) -> None:
    """List each topic's most typical documents."""
    with source.opened(common) as (lda, corpus):
        table = lda.typical_documents(corpus, count, quote=True)
    # Files have no index labels, so `document` is the row already.
    output.give(table.drop(columns="row"), common)


def similar(
    *,
    source: models.ModelAndCorpus,
    to: Annotated[str, flag("The text to compare the documents with.", metavar="TEXT")],
    count: Count = 5,
    output: tables.TableOutput,
    common: flags.Common,
) -> None:
    """List the documents whose topics are most like those of a text."""
    with source.opened(common) as (lda, corpus):
        table = lda.similar_documents(to, corpus, count, quote=True)
    output.give(table.drop(columns="row"), common)


def shares_by(
    *,
    source: models.ModelAndCorpus,
    by: flags.GroupsAndDates,
    names: flags.Names = False,
    output: tables.TableOutput,
    common: flags.Common,
) -> None:
    """Give the mean topic shares of each group, each period, or both."""
    grouping = by.arguments()
    with source.opened(common, *by.columns) as (lda, corpus):
        table = lda.shares_by(corpus, names=names, **grouping)
    columns = table.columns[-lda.model_.n_topics :]
    largest = [_largest(shares, lda.topic_names_) for shares in table[columns].to_numpy()]
    brief = table.drop(columns=columns).assign(**{"largest topics": largest})
    output.give(table.reset_index(), common, brief=brief.reset_index())


def _largest(shares: Any, names: list[str]) -> str:
    top = [topic for topic in (-shares).argsort(kind="stable")[:3] if shares[topic] > 0]
    return "; ".join(f"{shares[topic]:.0%} {names[topic]}" for topic in top)


def coherence(
    *,
    source: models.ModelAndCorpus,
    measure: Annotated[
        Literal["c_npmi", "c_v", "u_mass"], flag("gensim's measure of this name.")
    ] = "c_npmi",
    window: Annotated[
        int | None,
        flag("Words meet within N tokens: a whole document, or for c_v 110.", metavar="N", min=2),
    ] = None,
    words: Words = 10,
    output: tables.TableOutput,
    common: flags.Common,
) -> None:
    """Score how much each topic's top words keep company in a corpus."""
    import pandas as pd

    with source.opened(common) as (lda, corpus):
        scores = lda.coherence(corpus, measure, words, window=window)
    table = pd.DataFrame({"coherence": scores, "name": lda.topic_names_})
    output.give(table.reset_index(names="topic"), common)


def drift(
    *,
    source: models.ModelAndCorpus,
    check: Annotated[bool, flag(f"Exit with {_ALARM} if there is an alarm.", "--check")] = False,
    output: tables.TableOutput,
    common: flags.Common,
) -> None:
    """Compare new documents with what is usual for a model, and list the alarms."""
    with source.opened(common) as (lda, corpus):
        found = lda.drift(corpus)
    if check and not found.has_baseline:
        raise InputError(found.alarms[0])
    output.save(found.topics, common)
    perplexity = None if math.isnan(found.perplexity) else found.perplexity
    if output.as_json:
        topics = tables.records(found.topics)
        say(json.dumps({**vars(found), "perplexity": perplexity, "topics": topics}))
    else:
        say(f"Documents: {found.documents:,}, and {found.without_topic:,} with no known word")
        say(f"Unknown tokens: {found.unknown_share:.1%}")
        say(f"Commonest unknown words: {', '.join(found.unknown_words) or 'none'}")
        say(f"Perplexity of the known words: {f'{perplexity:,.1f}' if perplexity else 'too few'}")
        if output.out is None:
            say()
            tables.show(found.topics)
        say()
        for line in [f"Alarm: {alarm}" for alarm in found.alarms] or ["No alarm."]:
            say(line)
    if check and found.alarms:
        raise typer.Exit(_ALARM)


def match(
    *,
    model: flags.Model,
    other: Annotated[str, typer.Argument(metavar="OTHER", help="Another saved model.")],
    output: tables.TableOutput,
    common: flags.Common,
) -> None:
    """Pair the topics of two models."""
    first, second = (models.load(url, None, common.storage_options) for url in (model, other))
    output.give(first.match(second), common)
