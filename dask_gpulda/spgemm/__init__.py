"""Exact sparse matrix products, and the counts that are such products."""

from dask_gpulda.spgemm.lazy import transpose
from dask_gpulda.spgemm.product import ACCUMULATORS, count_pairs, spgemm

__all__ = ["ACCUMULATORS", "count_pairs", "spgemm", "transpose"]
