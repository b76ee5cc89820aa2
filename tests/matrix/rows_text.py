"""Text to counts, and `explain`."""

import re

import dask
import numpy as np

from dask_gpulda import CountVectorizer, default_vectorizer, inspection
from dask_gpulda.base.devices import to_host
from tests.matrix.table import row


def on_host(counts):
    return counts.map_blocks(to_host, meta=counts._meta)


@row
def phrases_lemmas_and_ngrams(s):
    options = {"phrases": True, "lemmatize": True, "ngram_range": (1, 2), "keep_words": ["zebra"]}
    vectorizer = default_vectorizer(**options, extra_stop_words=["flour"], device=s.device)
    counts = on_host(vectorizer.fit_transform(s.text, None))
    assert "zebra" in vectorizer.vocabulary_ and vectorizer.lemmas_["ovens"] == "oven"
    grown = vectorizer.grown(s.frame["author"] + "yak", memory_limit=None)
    return counts, vectorizer.to_config(), grown.vocabulary_, on_host(grown.transform(s.text))


@row
def a_vectorizers_other_parameters(s):
    vectorizer = CountVectorizer(
        input="content",
        encoding="utf-8",
        decode_error="replace",
        strip_accents="unicode",
        lowercase=False,
        preprocessor=str.upper,
        tokenizer=re.compile(r"\w+").findall,
        token_pattern=None,
        analyzer="word",
        stop_words=["NEW"],
        min_df=2,
        max_df=0.9,
        max_features=20,
        vocabulary=None,
        binary=True,
        dtype=np.float64,
        device=s.device,
    ).fit(s.text, None)
    counts = on_host(vectorizer.transform(s.text))
    return counts, vectorizer.get_feature_names_out(None), vectorizer.inverse_transform(counts)


@row
def explanations(s):
    return inspection.explain(s.model, "The rockets, and <b>bread</b> for a yak").copy()


@row
def a_vectorizers_methods(s):
    options = dict.fromkeys(
        ["clean", "normalize", "keep_marks", "cjk_bigrams", "drop_numbers"], True
    )
    vectorizer = CountVectorizer(
        **options,
        phrases=["New York"],
        lemmatize=False,
        ngram_range=(1, 1),
        extra_stop_words=["the"],
        keep_words=["zebra"],
        device=s.device,
    )
    fitted = vectorizer.fit_corpus(s.text, None)
    words = vectorizer.get_feature_names_out()
    loaded = CountVectorizer.from_config(vectorizer.to_config(), words, tokenizer=None)
    few, text = loaded.for_words(words[:9]), "The New York yak"
    held = few.hold_corpus(s.text, None)
    counts, unknown = few.count_with_unknown([text], s.device)
    functions = loaded.build_preprocessor(), loaded.build_tokenizer(), loaded.build_analyzer()
    return [
        [on_host(fitted.counts), on_host(held.counts), dask.delayed(held.sample.unknown)],
        [to_host(counts), unknown.by_document, to_host(loaded.count_partition([text], s.device))],
        [loaded.sequence_partition([text], s.device), loaded.terms_of(text), loaded.locate(text)],
        [function(text) for function in functions],
        [sorted(loaded.get_stop_words()), loaded.for_refit().get_params()["phrases"]],
    ]
