"""Topic modelling (LDA) on Dask, with a GPU collapsed Gibbs sampler."""

from dask_gpulda.version import __version__

__all__ = ["__version__"]
