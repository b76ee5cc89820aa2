"""The flags that shape a model."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from dask_gpulda.cli import values
from dask_gpulda.cli.groups import flag
from dask_gpulda.errors import InputError

_model = partial(flag, rich_help_panel="Model")
_sampling = partial(flag, rich_help_panel="Sampling")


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
        str,
        _model(
            "Fit from the consensus of N chains; auto suits the corpus, and is 1 with --sweeps.",
            metavar="N",
        ),
    ] = "auto"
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
        _model(
            "Name or number a topic, and pull it toward words: Space=nasa,orbit. Repeatable.",
            metavar="TOPIC=WORDS",
        ),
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
        if self.chains != "auto" and not (self.chains.isdecimal() and int(self.chains)):
            raise InputError(f"--chains must be auto or a number from 1, not {self.chains!r}")
        return {
            "n_init": "auto" if self.chains == "auto" else int(self.chains),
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
        _sampling(
            "Passes over all tokens: chosen by the fit, or for update the model's.",
            metavar="N",
            min=1,
        ),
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
