"""Cuts text into runs with cuDF. The twin of cpu.py."""

from __future__ import annotations

import cudf
import cupy
import cupyx.scipy.sparse
import numpy as np

from dask_gpulda.hardware import on_gpu
from dask_gpulda.text import tokens
from dask_gpulda.text.documents import STRING, Column, contiguous
from dask_gpulda.text.rules import Rules
from dask_gpulda.text.tokens import Tokens

#: Text handled at once. Working memory is about twelve times this.
BATCH_BYTES = 256 << 20

COUNT = np.float32  # CuPy's sparse matrices hold no integers.
xp = cupy
csr_matrix = cupyx.scipy.sparse.csr_matrix


def split(texts: Column, rules: Rules) -> Tokens:
    """The runs of each string in `texts`."""
    texts = texts.reset_index(drop=True) if on_gpu(texts) else cudf.Series.from_arrow(texts)
    whole = cupy.zeros(len(texts), bool)
    for character in rules.contextual:
        whole |= texts.str.contains(character, regex=False).to_cupy()
    parts = []
    if whole.any():
        parts.append(_encode(texts[whole]))
        texts = texts[~whole]
    table = {chr(old): chr(new) for old, new in enumerate(rules.run_table or b"") if old != new}
    return tokens.concatenate([*parts, _encode(texts.str.translate(table).str.tokenize())])


def _encode(strings: cudf.Series) -> Tokens:
    """Strings, indexed by document, as numbers."""
    term, terms = strings.factorize()
    doc = strings.index.to_cupy().astype(np.int32)
    return Tokens(doc, term.astype(np.int32), contiguous(terms.to_arrow().cast(STRING)))
