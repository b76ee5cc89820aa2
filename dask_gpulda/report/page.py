"""Fills the templates. Words and documents reach the page as JSON, and are only set as text."""

from __future__ import annotations

import base64
import functools
import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.report import trust
from dask_gpulda.report.contents import Findings, page_data
from dask_gpulda.report.words import RELEVANCE_STEPS
from dask_gpulda.version import __version__

#: They share one scope, and `start` alone does more than define things.
_SCRIPTS = (
    "common edits query search list address topic documents map tree views charts findings export "
    "start"
)
_SUMMARY_TOPICS, _SUMMARY_WORDS = 12, 8
_DIVERSITY_WORDS = 25

#: What the page tells its reader to do, in the spelling of whatever made it.
_ADVICE = {
    "python": {
        "corpus": 'lda.report("report.html", texts)',
        "curve": "evaluate_every=10",
        "chains": "n_init=8",
        "cluster": "cluster=",
        "edits": 'dask_gpulda.editing.apply(lda, "topic-edits.json").save(path)',
    },
    "command": {
        "corpus": "dask-gpulda report MODEL INPUT",
        "curve": "--evaluate-every 10",
        "chains": "--chains 8",
        "cluster": "--cluster COLUMN",
        "edits": "dask-gpulda edit MODEL topic-edits.json --out NEW",
    },
}


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["thousands"] = lambda number: f"{round(number):,}"
    return environment


def _inline(*names: str) -> dict[str, str]:
    """The files' text, and the hash by which the page's security policy allows only that."""
    assets = resources.files(__package__) / "assets"
    text = "\n".join((assets / name).read_text(encoding="utf-8") for name in names)
    return {"text": text, "hash": base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}


def render_report(
    model: TopicModel,
    find: Callable[[], Findings],
    *,
    n_sweeps: int,
    history: Sequence[Mapping[str, Any]] = (),
    spelling: str = "python",
) -> str:
    """The report, as one HTML page that needs no other file and no network."""
    curve = [(entry["sweep"], entry.get("log_likelihood")) for entry in history]
    data = {
        **page_data(model, find),
        "curve": [(int(x), float(y)) for x, y in curve if y is not None and math.isfinite(y)],
        "applyEdits": _ADVICE[spelling]["edits"],
    }
    scored = [value for value in data["coherence"] or () if value is not None]
    template = _templates().get_template("page.html")
    return template.render(
        data=data,
        **_sizes(model),
        n_sweeps=n_sweeps,
        diversity=model.diversity(_DIVERSITY_WORDS),
        mean_coherence=np.mean(scored) if scored else None,
        trust=trust.verdict(model) if model.stability is not None else None,
        has_doubts=any(trust.doubts(model)),
        relevance_step=1 / RELEVANCE_STEPS,
        advice=_ADVICE[spelling],
        style=_inline("page.css"),
        script=_inline(*(f"{name}.js" for name in _SCRIPTS.split())),
        version=__version__,
    )


def render_summary(heading: str, model: TopicModel, n_sweeps: int) -> str:
    """A table of the largest topics for a notebook, with no script and no style sheet."""
    shares, top_words = model.shares, model.top_words(_SUMMARY_WORDS)
    largest = np.argsort(-shares, kind="stable")[:_SUMMARY_TOPICS].tolist()
    rows = [(k, model.given_names.get(k, ""), shares[k], top_words[k]) for k in largest]
    template = _templates().get_template("summary.html")
    return template.render(
        heading=heading,
        rows=rows,
        has_names=bool(model.given_names),
        n_sweeps=n_sweeps,
        **_sizes(model),
    )


def _sizes(model: TopicModel) -> dict[str, float]:
    return {
        "n_words": model.n_words,
        "n_topics": model.n_topics,
        "n_tokens": model.topic_totals.sum(),
        "n_empty": model.empty.sum(),
    }
