"""Cuts documents and words into groups whose tiles take equally long on a diagonal."""

from dask_gpulda.sampling.processors import Entries, Partition, most_processors, partition

__all__ = ["Entries", "Partition", "most_processors", "partition"]
