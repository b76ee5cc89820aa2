"""The flags that several commands share, in groups. A field's name is its flag's."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

import typer

from dask_gpulda.cli import values
from dask_gpulda.cli.groups import flag
from dask_gpulda.errors import InputError

Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Files, folders, globs or URLs.")
]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="The folder or URL of a saved model.")]
ModelOut = Annotated[str, flag("The folder or URL for the model.", "--out", "-o", metavar="MODEL")]
AsJson = Annotated[bool, flag("Print JSON.", "--json", envvar="GPULDA_JSON")]
Names = Annotated[bool, flag("Use the topics' names in place of their numbers.", "--names")]
Dates = Annotated[str | None, flag("A column of dates, for shares over time.", metavar="COLUMN")]
DateFormat = Annotated[
    str | None, flag("For dates not like 2024-01-31, as in %d/%m/%Y.", metavar="FORMAT")
]
Overwrite = Annotated[bool, flag("Replace what is at --out, once the new is whole.", "--overwrite")]
Tokenizer = Annotated[
    str | None,
    flag("A function from text to tokens, such as jieba:lcut.", metavar="MODULE:NAME"),
]

_reading = partial(flag, rich_help_panel="Reading (each is found from the files unless given)")
_text = partial(flag, rich_help_panel="Text")
_model = partial(flag, rich_help_panel="Model")
_sampling = partial(flag, rich_help_panel="Sampling")
_cluster = partial(flag, rich_help_panel="Where it runs")
_common = partial(flag, rich_help_panel="Storage and logs")


@dataclass(frozen=True)
class Reading:
    """The arguments of `read_corpus`."""

    text_column: Annotated[str | None, _reading("The column of documents.", metavar="NAME")] = None
    format: Annotated[
        str | None,
        _reading("parquet, csv, tsv, jsonl, lines, files, long, uci, ldac or mm.", metavar="NAME"),
    ] = None
    vocabulary: Annotated[
        str | None, _reading("The words of a count format, one a line.", metavar="FILE")
    ] = None
    encoding: Annotated[str | None, _reading("Such as utf-8 or cp1252.", metavar="NAME")] = None
    delimiter: Annotated[str | None, _reading("A character, or tab.", metavar="CHAR")] = None
    quote: Annotated[str | None, _reading("A character, or none.", metavar="CHAR")] = None
    escape: Annotated[str | None, _reading("A character, or none.", metavar="CHAR")] = None
    header: Annotated[bool | None, _reading("Whether the first row names the columns.")] = None
    skip_rows: Annotated[int | None, _reading("Lines above the table.", metavar="N", min=0)] = None
    partition_size: Annotated[
        str | None, _reading("Text that one task reads, such as 64MB.", metavar="SIZE")
    ] = None

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Text:
    """The arguments of `default_vectorizer`."""

    stop_words: Annotated[
        str, _text("auto, none, languages such as de,fr, or a file of words.", metavar="LIST")
    ] = "auto"
    extra_stop_words: Annotated[
        str | None, _text("More words to leave out, as in mr,http.", metavar="WORDS")
    ] = None
    min_df: Annotated[
        str, _text("Keep words in at least this many documents, or this share.", metavar="N")
    ] = "auto"
    max_df: Annotated[
        str, _text("Keep words in at most this many documents, or this share.", metavar="N")
    ] = "auto"
    max_features: Annotated[
        int, _text("Keep this many of the commonest words.", metavar="N", min=1)
    ] = 100_000
    clean: Annotated[bool, _text("Leave out links, e-mail addresses and HTML tags.")] = True
    phrases: Annotated[bool, _text("Learn phrases, such as interest rate.")] = False
    phrase_list: Annotated[
        str | None, _text("Use these phrases, one a line, and learn none.", metavar="FILE")
    ] = None
    lemmatize: Annotated[bool, _text("Fold inflected forms into one word.")] = False
    ngrams: Annotated[
        int, _text("Count every run of up to N words.", metavar="N", min=1, max=8)
    ] = 1
    token_pattern: Annotated[str | None, _text("What a token is.", metavar="REGEX")] = None
    lowercase: Annotated[bool, _text("Fold letter case.")] = True
    strip_accents: Annotated[bool, _text("Read é as e.")] = False
    normalize: Annotated[bool, _text("Apply Unicode's NFKC.")] = True
    keep_marks: Annotated[bool, _text("Keep combining marks inside words.")] = True
    cjk_bigrams: Annotated[bool, _text("Cut scripts without spaces into pairs.")] = True
    drop_numbers: Annotated[bool, _text("Drop tokens that have no letter.")] = True

    def arguments(self, storage_options: dict[str, Any]) -> dict[str, Any]:
        arguments = dataclasses.asdict(self) | {
            "stop_words": values.stop_words(self.stop_words, storage_options),
            "extra_stop_words": values.words(self.extra_stop_words or "") or None,
            "min_df": values.document_frequency("--min-df", self.min_df),
            "max_df": values.document_frequency("--max-df", self.max_df),
            "strip_accents": "unicode" if self.strip_accents else None,
        }
        arguments["ngram_range"] = (1, arguments.pop("ngrams"))
        del arguments["phrase_list"]
        if self.phrase_list is not None:
            arguments["phrases"] = values.lines(self.phrase_list, storage_options)
        if self.token_pattern is None:
            del arguments["token_pattern"]
        return arguments


@dataclass(frozen=True)
class Modelling:
    """The parameters of `LDA` that a model keeps through its updates."""

    topics: Annotated[
        str | None,
        _model(
            "The number of topics, or auto to choose it: 10, or that of --start-from.",
            "--topics",
            "-k",
            metavar="K",
        ),
    ] = None
    candidates: Annotated[
        str | None, _model("Choose among these numbers, as in 20,50,100.", metavar="LIST")
    ] = None
    chains: Annotated[
        int, _model("Fit from the consensus of this many chains.", metavar="N", min=1)
    ] = 1
    method: Annotated[
        str, _model("The sampler, such as gibbs, gibbs-strict, cvb or cvb0.", metavar="NAME")
    ] = "gibbs"
    doc_topic_prior: Annotated[
        float | None, _model("Alpha. It is learned unless given.", metavar="X")
    ] = None
    topic_word_prior: Annotated[
        float | None, _model("Beta. It is learned unless given.", metavar="X")
    ] = None
    seed_words: Annotated[
        list[str] | None,
        _model("Pull a topic toward words, as in 0=space,nasa. Repeatable.", metavar="TOPIC=WORDS"),
    ] = None

    @property
    def chooses(self) -> bool:
        """Whether the number of topics is left to `choose_topics`."""
        return self.topics == "auto" or self.candidates is not None

    def size(self, default: int) -> dict[str, Any]:
        """The number of topics for `LDA`, or the candidates for `choose_topics`."""
        if not self.chooses:
            return {
                "n_components": default if self.topics is None else values.n_topics(self.topics)
            }
        if self.topics not in (None, "auto"):
            raise InputError(f"--candidates is for --topics auto, not --topics {self.topics}")
        return {
            "candidates": None if self.candidates is None else values.candidates(self.candidates)
        }

    def arguments(self) -> dict[str, Any]:
        return {
            "n_init": self.chains,
            "learning_method": self.method,
            "doc_topic_prior": self.doc_topic_prior,
            "topic_word_prior": self.topic_word_prior,
            "seed_words": values.seed_words(self.seed_words or []) or None,
        }


@dataclass(frozen=True)
class Sampling:
    """The parameters of `LDA` that shape one run. Those not given are left as they are."""

    sweeps: Annotated[
        int | None,
        _sampling("Passes over all tokens: 500, or for update the model's.", metavar="N", min=1),
    ] = None
    seed: Annotated[
        int | None,
        _sampling("The random seed: 0, or for update the model's.", metavar="S", min=0),
    ] = None
    average: Annotated[
        bool | None, _sampling("Average late samples: done for Gibbs with learned priors.")
    ] = None
    evaluate_every: Annotated[
        int | None, _sampling("Sweeps between evaluations: 20; 0 is never.", metavar="N", min=0)
    ] = None
    tolerance: Annotated[
        float | None,
        _sampling("Stop when an evaluation gains less than this share.", metavar="X", min=0),
    ] = None
    shards: Annotated[
        int | None,
        _sampling("Document shards; at most one a worker by default.", metavar="P", min=1),
    ] = None
    schedule: Annotated[
        str | None,
        _sampling("How shards share counts, such as diagonal or allreduce.", metavar="NAME"),
    ] = None

    def arguments(self) -> dict[str, Any]:
        given = {
            "max_iter": self.sweeps,
            "random_state": self.seed,
            "average": self.average,
            "evaluate_every": self.evaluate_every,
            "perp_tol": self.tolerance,
            "n_shards": self.shards,
            "schedule": self.schedule,
        }
        return {name: value for name, value in given.items() if value is not None}


@dataclass(frozen=True)
class Running:
    """What a long run needs. None of it changes the model."""

    checkpoint_dir: Annotated[
        str | None, _cluster("Save progress here, and resume from it.", metavar="URL")
    ] = None
    checkpoint_every: Annotated[
        str, _cluster("A duration, or a number of sweeps.", metavar="WHEN")
    ] = "60s"
    memory_limit: Annotated[
        str | None, _cluster("Device memory for each worker, such as 8GB.", metavar="SIZE")
    ] = None
    transport: Annotated[
        Literal["auto", "nccl", "peer", "dask"], _cluster("How counts pass between workers.")
    ] = "auto"
    metrics_address: Annotated[
        str | None,
        _cluster("Serve Prometheus metrics; on loopback without a HOST.", metavar="[HOST:]PORT"),
    ] = None

    def arguments(self) -> dict[str, Any]:
        every = self.checkpoint_every
        return {
            "checkpoint_dir": self.checkpoint_dir,
            "checkpoint_every": int(every) if every.isdecimal() else every,
            "memory_limit": self.memory_limit,
            "transport": self.transport,
        }


@dataclass(frozen=True)
class Placement:
    """The cluster and the device."""

    device: Annotated[
        Literal["auto", "cuda", "cpu"], _cluster("auto is cuda if every worker has a GPU.")
    ] = "auto"
    scheduler: Annotated[
        str | None,
        _cluster(
            "Join this Dask cluster. The default is DASK_SCHEDULER_ADDRESS.",
            metavar="ADDRESS",
            envvar="DASK_SCHEDULER_ADDRESS",
        ),
    ] = None
    workers: Annotated[
        int | None,
        _cluster(
            "With a scheduler, wait for N workers; without, start N here. The default is one for "
            "each of several GPUs, or else 0, which works in this process.",
            metavar="N",
            min=0,
        ),
    ] = None
    worker_timeout: Annotated[
        str, _cluster("How long to wait for workers.", metavar="DURATION")
    ] = "10m"


@dataclass(frozen=True)
class Common:
    """What every command takes."""

    storage_option: Annotated[
        list[str] | None,
        _common("For fsspec, such as anon=true. Repeatable.", metavar="KEY=VALUE"),
    ] = None
    log_format: Annotated[
        Literal["auto", "plain", "json"],
        _common("auto is a progress bar on a terminal, else plain."),
    ] = "auto"
    quiet: Annotated[bool, _common("Log warnings and errors only.", "--quiet", "-q")] = False
    debug: Annotated[bool, _common("Show an error's traceback.", "--debug")] = False

    @property
    def storage_options(self) -> dict[str, Any]:
        return values.storage_options(self.storage_option or [])
