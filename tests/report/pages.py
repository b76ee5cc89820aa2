"""Small models to make reports of, and what a test reads off a page."""

import functools
import json
import re

import numpy as np
import pandas as pd
from scipy import sparse

from dask_gpulda.estimator import timelines
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.report.contents import ByGroups, Findings, OverTime
from dask_gpulda.report.page import render_report
from dask_gpulda.report.quotations import Quoted

#: Of `full_page`, by group or day. Topic 2 is highest on the last day, which has two documents.
SHARES = np.vstack([np.random.default_rng(0).dirichlet(np.ones(4), 9), [0, 0.01, 0.99, 0]])

MARKUP = [
    "</script><script>document.title='changed'</script>",
    "<img src=x onerror=\"document.title='changed'\">",
    "<!--<script>",
    "{{ 7 * 7 }} &amp; ${k} \\u0041 ']]>",
    "__proto__",
    "w" * 300,
]


def model_of(topics, **fields):
    """A model from each topic's {word: count}."""
    counts = pd.DataFrame(topics).fillna(0).T
    prior = np.ones(len(topics))
    return TopicModel(sparse.csr_matrix(counts), prior, 0.01, list(counts.index), **fields)


def ranked(*topics):
    """Counts under which each topic's words come in the order given, and so do the topics."""
    return [
        {word: 100 - 10 * topic - rank for rank, word in enumerate(words)}
        for topic, words in enumerate(topics)
    ]


def typical(*texts, **columns):
    """Each of `texts` as a typical document of topic 0."""
    rows = {"topic": 0, "row": range(len(texts)), "share": 0.5, "text": texts, "copies": 0}
    frame = pd.DataFrame({**rows, **columns})
    return Quoted(frame, frame[:0])


def prevalence(groups, documents, shares):
    """A frame like that of `inspection.prevalence`, with intervals of a tenth each way."""
    group, topic = np.indices(np.shape(shares)).reshape(2, -1)
    table = pd.DataFrame({"group": pd.Index(groups)[group], "topic": topic, "name": ""})
    table["documents"] = np.broadcast_to(documents, len(groups))[group]
    shares = np.ravel(shares)
    return table.assign(share=shares, low=0.9 * shares, high=1.1 * shares)


def by_groups(groups, documents, shares):
    overall = pd.DataFrame({"share": np.mean(shares, axis=0)})
    return ByGroups(prevalence(groups, documents, shares), overall, len(groups))


def over_time(days, documents, shares, changes):
    """Topics whose change is over 0.05 are taken to have risen or fallen."""
    timeline = timelines.timeline(pd.DataFrame({"day": pd.to_datetime(days)}))
    changes = np.array(changes)
    trends = pd.DataFrame({"change": changes, "low": changes - 0.05, "high": changes + 0.05})
    trends = trends.assign(topic=trends.index, q_value=np.where(abs(changes) > 0.05, 0.01, 0.5))
    words = pd.DataFrame({"topic": 0, "group": [0, 0, 4], "word": ["tide", "ferry", "ferry"]})
    table = prevalence(pd.PeriodIndex(days, freq="D"), documents, shares)
    return OverTime(timeline, table, trends.sort_values("change", ascending=False), words)


@functools.cache
def full_page():
    """A page with every part that a report of a plain model can have. Topic 3 is empty."""
    topics = ranked(["tide", "ferry"], ["oven", "tide"], ["jury"], [])
    days = [f"2024-03-{day:02}" for day in (1, 2, 3, 4, 7, 8, 9, 10, 11, 12)]
    return page_of(
        model_of(topics, given_names={1: "Baking"}, stability=np.array([0.4, 1, 0.125, 0])),
        quoted=typical("the tide turned", "a ferry sailed", label=["7", "1"]),
        coherence=np.array([0.1, 0.2, np.nan, np.nan]),
        by_group=by_groups(list("abcdefghij"), 50, SHARES),
        over_time=over_time(days, [50] * 9 + [2], SHARES, [0.01, -0.2, 0.3, 0]),
    )


def page_of(model, spelling="python", **findings):
    return render_report(model, lambda: Findings(**findings), n_sweeps=1, spelling=spelling)


def data_of(html):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', html, re.DOTALL)[1])


def text_of(quote):
    return "".join(part if isinstance(part, str) else part[0] for part in quote["parts"])


def chosen(page):
    return int(page.text_content("#topic-name").removeprefix("Topic "))


def listed(page):
    return [int(number) for number in page.locator("#list .number").all_text_contents()]


def shown_words(page):
    return page.locator("#words button").all_text_contents()


def found(page, selector="#found"):
    """What the search says, without the marks that isolate right-to-left words."""
    return re.sub("[\u2068\u2069]", "", page.text_content(selector))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
