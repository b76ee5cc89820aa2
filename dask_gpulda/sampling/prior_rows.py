"""A prior for each document, which the Gibbs kernels work out whenever they take the document up.

A document has a sparse row of values, and its prior is that row times a small table, or else the
exponential of that product. So nothing of the size of documents by topics is ever stored. A
document with an empty row has the common prior, `Priors.doc_topic`.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dask_gpulda.base.devices import Array, array_module

#: An exponent is clamped to this, either way, which keeps a prior within the kernels' range.
LARGEST_EXPONENT = 27

#: Sums that priors are learned from are integers, in units of two to the minus this.
FRACTION_BITS = 24


class DocumentRows(NamedTuple):
    """A chunk's rows, as CSR arrays with ascending columns."""

    starts: Array
    columns: Array
    values: Array
    #: The most entries of one row.
    longest: int

    def prior(self, table: np.ndarray, common: np.ndarray, exponential: bool) -> RowPrior:
        """The prior of these rows under a table on the host."""
        xp = array_module(self.starts)
        table, common = (xp.asarray(np.ascontiguousarray(a, np.float32)) for a in (table, common))
        return RowPrior(self.starts, self.columns, self.values, table, common, exponential)


class RowPrior(NamedTuple):
    """The rows and the table, on the device. A topic whose prior is 0 is never drawn."""

    starts: Array
    columns: Array
    values: Array
    #: Columns by topics, in float32.
    table: Array
    #: The prior of a document with an empty row.
    common: Array
    exponential: bool


def document_rows(matrix: Any, xp: ModuleType) -> DocumentRows:
    """A matrix on the host, with a row for each document, on the device of `xp`."""
    rows = sparse.csr_matrix(matrix).sorted_indices()
    return DocumentRows(
        starts=xp.asarray(rows.indptr.astype(np.int64)),
        columns=xp.asarray(rows.indices.astype(np.int32)),
        values=xp.asarray(rows.data.astype(np.float32)),
        longest=int(np.diff(rows.indptr).max(initial=0)),
    )
