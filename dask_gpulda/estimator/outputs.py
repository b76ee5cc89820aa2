"""The forms in which `transform` returns topic shares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dask_gpulda.base.alignment import in_pandas
from dask_gpulda.estimator.inputs import is_table
from dask_gpulda.model.origins import noted
from dask_gpulda.model.topic_model import numbered_topics

DETAILS = ("tokens", "known_share", "outlier")


@dataclass(frozen=True, eq=False)
class ShareForm:
    """An array, a CSR matrix of the `top` shares, or a frame of either."""

    identity: str
    #: The row of a document with no known word.
    prior_shares: np.ndarray
    top: int | None
    #: The topics' names, if they were asked for.
    names: list[str] | None
    #: Whether `DETAILS` follow the shares, and whether the model can tell outliers.
    details: bool
    has_baseline: bool
    as_frame: bool
    in_cudf: bool

    def empty(self, documents: Any) -> Any:
        """The result for no documents, which Dask calls the meta."""
        shares = np.empty((0, len(self.prior_shares)), np.float32)
        shares = shares if self.top is None else sparse.csr_matrix(shares)
        details = [np.empty(0)] * len(DETAILS) if self.details else None
        return self.shaped(shares, documents, details)

    def shaped(self, shares: Any, documents: Any, details: list[np.ndarray] | None) -> Any:
        """`shares` in this form; a frame gets the index of `documents`, if they have one."""
        if not self.as_frame:
            return shares
        if self.top is None:
            columns = self.names or numbered_topics(shares.shape[1])
            frame = pd.DataFrame(shares, columns=columns, copy=False)
        else:
            frame = self._ranks(shares, self.top)
        if details is not None:
            frame = pd.concat([frame, self._details(*details)], axis=1)
        index = documents.index if is_table(documents) else frame.index
        if self.in_cudf:
            import cudf

            frame = cudf.from_pandas(frame)
        frame.index = index if self.in_cudf else in_pandas(index)
        return frame

    def _details(self, tokens: np.ndarray, known_share: np.ndarray, flags: np.ndarray) -> Any:
        outlier: Any = flags.astype(bool)
        if not self.has_baseline:
            outlier = pd.arrays.BooleanArray(outlier, mask=np.ones(len(flags), bool))
        columns = np.rint(tokens).astype(np.int64), known_share.astype(np.float32), outlier
        return pd.DataFrame(dict(zip(DETAILS, columns, strict=True)))

    def _ranks(self, shares: sparse.csr_matrix, top: int) -> pd.DataFrame:
        known, columns = np.diff(shares.indptr) > 0, {}
        for rank in range(top):
            topic, share = np.full(len(known), -1, np.int32), np.full(len(known), np.nan, "f4")
            topic[known], share[known] = shares.indices[rank::top], shares.data[rank::top]
            columns[f"top_topic_{rank + 1}"] = pd.arrays.IntegerArray(topic, ~known)
            columns[f"top_share_{rank + 1}"] = share
            if self.names is not None:
                names = pd.array(self.names, "string")
                columns[f"top_name_{rank + 1}"] = names.take(topic, allow_fill=True)
        return pd.DataFrame(columns, copy=False)

    def described(self, shares: Any) -> Any:
        """`shares`, noted so that `write_shares` knows their model, columns and empty rows."""
        names = self.names if self.top is None else None
        return noted(shares, identity=self.identity, prior_row=self.prior_shares, names=names)
