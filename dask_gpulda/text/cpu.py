"""Cuts text into runs with Arrow. The twin of gpu.py."""

from __future__ import annotations

import contextlib
import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from dask_gpulda.text import terms
from dask_gpulda.text.documents import Column
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.terms import Tokens

#: Text handled at once. Working memory is about twenty times this.
BATCH_BYTES = 8 << 20

#: Held while a batch is worked on; any number of threads may.
WORKING = contextlib.nullcontext()

xp = np
encode = terms.encode
csr_matrix = scipy.sparse.csr_matrix


def as_values(counts: np.ndarray) -> np.ndarray:
    """Integer counts as the values of a sparse matrix."""
    return counts


def split(texts: Column, rules: Rules) -> Tokens:
    """The runs of each string in `texts`."""
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[texts.offset :][: len(texts) + 1]
    raw = data[offsets[0] : offsets[-1]].to_pybytes()
    spaced = pa.LargeStringArray.from_buffers(
        len(texts), pa.py_buffer(offsets - offsets[0]), pa.py_buffer(raw.translate(rules.run_table))
    )
    present = [character for character in rules.uncuttable if character.encode() in raw]
    if not present:
        return terms.from_arrow(pc.ascii_split_whitespace(spaced))
    whole = functools.reduce(pc.or_, (pc.match_substring(texts, mark) for mark in present))
    runs = terms.from_arrow(pc.ascii_split_whitespace(pc.if_else(whole, "", spaced)))
    rows = np.flatnonzero(whole).astype(np.int32)
    return terms.concatenate([runs, Tokens(rows, *terms.encode(texts.filter(whole)))])
