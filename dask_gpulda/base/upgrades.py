"""Brings what earlier releases stored into today's form, so that no other code knows the old ones.

All of it works on plain data. `tests/released/` opens a fixture of each.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

Stored = dict[str, Any]

#: The parameters of `LDA` that release 1 lacked, with the values under which it works as it did.
_NOT_IN_RELEASE_1 = {"average": False, "n_init": 1}


def model_manifest(content: Stored) -> Stored:
    """A model's manifest of any version, with the entries of today's."""
    if content["version"] < 2:
        content["parameters"] = {**_NOT_IN_RELEASE_1, **content["parameters"]}
        content["fitted"]["stability"] = None
        content["names"] = {}
    if content["version"] < 3:
        parameters = content["parameters"]
        if seeds := parameters["seed_words"]:
            parameters["seed_words"] = [[int(topic), words] for topic, words in seeds.items()]
        content["fitted"] |= {"n_init": parameters["n_init"], "schedule": parameters["schedule"]}
        content = {"average": None, **content, "estimator": "LDA"}
        content["annexes"] = _encoded(_annexes(content["metadata"]))
    return content


def estimator_state(state: Stored) -> Stored:
    """The pickled state of an `LDA`. Release 2's has a `TopicModel`, which needs no decoding."""
    if "_version" in state:
        return state
    state = {**_NOT_IN_RELEASE_1, **state, "_version": 3}
    if "word_topic_" in state:
        state["_encoded"] = _release_1_model(state)
        state["transport_"] = None
    elif "_model" in state:
        state["_model"].__dict__["annexes"] = _annexes(state["metadata_"])
    if "n_iter_" in state:
        state |= {"n_init_": state["n_init"], "schedule_": state["schedule"]}
    return state


def vectorizer_state(state: Stored) -> Stored:
    """The pickled state of a `CountVectorizer`, with what it has learned as JSON."""
    state = {"clean": False, "phrases": False, "lemmatize": False, "keep_words": None, **state}
    if "_stop_list" in state:  # Release 1.
        state["_learned"] = {"version": 1, "stop_list": state.pop("_stop_list")._asdict()}
    elif hasattr(state.get("_learned"), "to_json"):  # Release 2.
        state["_learned"] = state["_learned"].to_json()
    return state


def _release_1_model(state: Stored) -> Stored:
    """Takes out the attributes that were the model, and returns them as a manifest."""
    counts = state.pop("word_topic_").tocsr()
    del state["n_features_in_"]
    return {
        "shape": counts.shape,
        "fitted": {
            "doc_topic_prior": state.pop("doc_topic_prior_"),
            "topic_word_prior": state.pop("topic_word_prior_"),
            "stability": None,
        },
        "names": {},
        "blocks": [{"starts": counts.indptr, "topics": counts.indices, "counts": counts.data}],
        "average": None,
        "words": state.pop("_words"),
        "vectorizer": state.pop("vectorizer_"),
        "annexes": _encoded(_annexes(state["metadata_"])),
    }


def _annexes(metadata: Stored) -> Stored:
    """Before format 3, the files that a model had counted were only in the command's runs."""
    try:
        files = [
            {name: file[name] for name in ("url", "size", "version")} | {"ends": file["digest"]}
            for run in metadata.get("runs", [])
            for file in run["files"]
        ]
    except (TypeError, KeyError, AttributeError):  # These runs are a user's own metadata.
        return {}
    return {"counted": {"files": files}} if files else {}


def _encoded(annexes: Stored) -> Stored:
    return {name: {"values": annex, "arrays": []} for name, annex in annexes.items()}


def ends_digest(size: int, read: Callable[[int, int], bytes]) -> str:
    """What a file was known by before format 3. `read` takes a place and a length."""
    digest = hashlib.sha256(str(size).encode())
    for start in sorted({0, max(0, size - 2**16)}):
        digest.update(read(start, 2**16))
    return digest.hexdigest()[:24]
