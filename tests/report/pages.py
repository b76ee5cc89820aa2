"""Small models to make reports of, and what a test reads off a page."""

import functools
import json
import re

import numpy as np
import pandas as pd
from scipy import sparse

from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.report import Findings, render_report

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


def typical(*texts):
    """Each of `texts` as a typical document of topic 0."""
    return pd.DataFrame({"topic": 0, "document": range(len(texts)), "share": 0.5, "text": texts})


def shares_by(index, documents, shares):
    """A frame like that of `LDA.shares_by`."""
    frame = pd.DataFrame(shares, index=index).add_prefix("topic_")
    return frame.assign(documents=documents, without_topic=0)


def page_of(model, spelling="python", **findings):
    find = functools.partial(Findings, **findings)
    return render_report(model, find, n_sweeps=1, diversity=1, spelling=spelling)


def data_of(html):
    return json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', html, re.DOTALL)[1])


def chosen(page):
    return int(page.text_content("#topic-name").removeprefix("Topic "))


def listed(page):
    return [int(number) for number in page.locator("#list .number").all_text_contents()]


def shown_words(page):
    return page.locator("#words button").all_text_contents()


def found(page):
    """What the search says, without the marks that isolate right-to-left words."""
    return re.sub("[\u2068\u2069]", "", page.text_content("#found"))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
