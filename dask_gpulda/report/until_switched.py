"""The calls that the estimator makes until it holds a `TopicModel`."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.report import page
from dask_gpulda.report.contents import Findings


class Document(NamedTuple):
    row: int
    share: float
    text: str


def render_page(counts: Any, words: Any, *, coherence: Any, documents: Any, **rest: Any) -> str:
    rows = [(k, *document) for k, own in enumerate(documents or ()) for document in own]
    typical = pd.DataFrame(rows, columns=["topic", "document", "share", "text"])
    findings = Findings(typical if documents else None, coherence)
    return page.render_report(TopicModel(counts, np.ones(1), 1, list(words)), findings, **rest)


def render_summary(heading: str, model: Any, *rest: Any, **named: Any) -> str:
    if isinstance(model, TopicModel):
        return page.render_summary(heading, model, *rest, **named)
    words = np.full(model.shape[0], "", object)
    words[TopicModel(model, np.ones(1), 1).top_columns(8, filled=True)] = rest[0]
    return page.render_summary(heading, TopicModel(model, np.ones(1), 1, list(words)), rest[1])
