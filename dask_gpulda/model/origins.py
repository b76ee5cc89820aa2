"""Which model some shares came from, and so which of their rows stand for no known word.

Such a row is that model's prior. A frame says so in its `attrs`. An array has none, and a frame
loses them in some operations, so the process also remembers the priors that it has handed out.
"""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

#: The key of a model's identity in the metadata of a Parquet file.
MODEL_KEY = b"dask_gpulda.model"

_handed_out: deque[bytes] = deque(maxlen=1024)


def noted(shares: Any, *, identity: str, prior_row: Any, names: list[str] | None = None) -> Any:
    """`shares`, with what `write_shares` has to know. `names` are those that head the columns."""
    prior = np.asarray(prior_row, np.float32)
    if prior.tobytes() not in _handed_out.copy():
        _handed_out.append(prior.tobytes())
    if not isinstance(shares, np.ndarray):
        # As bytes, since pandas copies `attrs` deeply at every step; in hex, to save them as JSON.
        shares.attrs = {"model": identity, "prior": prior.tobytes().hex(), "names": names}
    return shares


def notes_on(shares: Any, lda: Any) -> dict[str, Any]:
    """What is known here of the origin of `shares`. `lda` is the model that made them, if given."""
    notes = {"handed_out": list(_handed_out), **getattr(shares, "attrs", {})}
    if lda is not None:
        from dask_gpulda.model.identity import identity
        from dask_gpulda.model.inference import Inference

        notes["handed_out"].append(Inference(lda.model_, "cpu").prior_shares.tobytes())
        notes["model"] = identity(lda.model_)
        notes["names"] = lda.model_.column_names(named=True)
    return notes


def wordless(rows: np.ndarray, notes: dict[str, Any]) -> np.ndarray:
    """Whether each row of shares is the prior. With one topic they all are, so none counts."""
    priors = [bytes.fromhex(notes["prior"])] if "prior" in notes else notes["handed_out"]
    found = np.zeros(len(rows), bool)
    for data in priors:
        prior = np.frombuffer(data, np.float32)
        if len(prior) == rows.shape[1] > 1:
            alike = np.flatnonzero(rows[:, 0] == prior[0])
            found[alike[(rows[alike] == prior).all(axis=1)]] = True
    return found
