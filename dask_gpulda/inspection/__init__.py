"""Questions about a fitted model and a corpus. Each takes any kind of model, and gives a frame."""

from dask_gpulda.inspection.explanation import explain
from dask_gpulda.inspection.statistics import correlations, effects, prevalence, trends, words_by

__all__ = ["correlations", "effects", "explain", "prevalence", "trends", "words_by"]
