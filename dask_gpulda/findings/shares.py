"""Documents' topic shares, estimated so that their means are not shrunk.

`transform` is right about one document, but pulls all of them towards the prior, and gives the
words that topics share to the wrong one now and then. Both shrink a difference between groups, and
the more so the shorter the documents. Here the prior's own tokens are left out and its pull is
eased. What bias remains is measured, as the difference between a document and its two halves, and
taken off: a split-half jackknife.
"""

from __future__ import annotations

import copy
from weakref import WeakKeyDictionary

import numpy as np

from dask_gpulda.backend import twin
from dask_gpulda.base.cells import Cells
from dask_gpulda.base.devices import Array, array_module
from dask_gpulda.model.inference import Slice

#: The part of the prior that is kept. Less gains little, and inference then takes more steps.
_PRIOR_KEPT = np.float32(0.25)

#: The bias falls as 1/N for a topic that a document of N tokens has, and as 1/sqrt(N) for one that
#: it lacks. At N^(-3/4), it is 1 / (2^(3/4) - 1) times what halving the document adds to it.
_EXTRAPOLATION = 1.5

#: Shares are whole multiples of this, which float32 holds exactly from -1.5 to 2.5.
_STEP = 2.0**-22

#: The questions of one pass share a slice's result.
_found: WeakKeyDictionary[Slice, Array] = WeakKeyDictionary()


def unshrunk(documents: Slice) -> Array:
    """Documents by topics, in float32. A row sums to 1, or to 0 if the document has no topic.

    One document's entries may lie outside 0 to 1: they are for averaging, not for reading.
    """
    if documents not in _found:
        _found[documents] = _estimate(documents)
    return _found[documents]


def _estimate(documents: Slice) -> Array:
    cells, xp = documents.cells, array_module(documents.cells.counts)
    hidden = twin(documents.inference.device).findings.hidden_counts(*cells)
    of_whole = _as_shares(_topic_units(documents, cells))
    of_halves = _topic_units(documents, _with_counts(cells, hidden))
    of_halves += _topic_units(documents, _with_counts(cells, cells.counts - hidden))
    of_halves = _as_shares(of_halves)
    # Dropped topics may take all of both halves.
    correction = _EXTRAPOLATION * (of_whole - of_halves) * of_halves.any(axis=1, keepdims=True)
    shares = (of_whole + correction) * (documents.lengths > 0)[:, None]
    return (xp.rint(shares / _STEP) * _STEP).astype(np.float32)


def _topic_units(documents: Slice, cells: Cells) -> Array:
    """Each visible topic's expected tokens in `cells`, as whole numbers, whose sums are exact."""
    whole = documents.with_dropped
    eased = copy.copy(whole.inference)
    eased.alpha = eased.alpha * _PRIOR_KEPT
    tokens = Slice(whole.rows, cells, eased, whole.whole_model).doc_topic
    return array_module(tokens).rint(tokens[:, : documents.inference.model.n_topics] / _STEP)


def _as_shares(units: Array) -> Array:
    return units / units.sum(axis=1, keepdims=True).clip(1, None)


def _with_counts(cells: Cells, counts: Array) -> Cells:
    """The cells with other counts, less those that are then empty."""
    xp = array_module(counts)
    kept = xp.flatnonzero(counts > 0)
    return Cells(xp.searchsorted(kept, cells.starts), cells.words[kept], counts[kept])
