"""Topic modelling (LDA) on Dask, with a GPU collapsed Gibbs sampler."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dask_gpulda.version import __version__

if TYPE_CHECKING:
    from dask_gpulda.choice import Choice, choose_topics
    from dask_gpulda.io import Corpus, read_corpus, write_shares
    from dask_gpulda.lda import LDA, LatentDirichletAllocation
    from dask_gpulda.model.topic_model import TopicModel
    from dask_gpulda.text import CountVectorizer, default_vectorizer
    from dask_gpulda.variants.covariate import CovariateLDA
    from dask_gpulda.variants.labeled import LabeledLDA

__all__ = [
    "LDA",
    "Choice",
    "Corpus",
    "CountVectorizer",
    "CovariateLDA",
    "LabeledLDA",
    "LatentDirichletAllocation",
    "TopicModel",
    "__version__",
    "choose_topics",
    "default_vectorizer",
    "read_corpus",
    "write_shares",
]

# Imported on first use: the command's `--help` should not wait for scikit-learn, Dask and Numba.
_HOMES = {
    "LDA": "lda",
    "LatentDirichletAllocation": "lda",
    "LabeledLDA": "variants.labeled",
    "CovariateLDA": "variants.covariate",
    "TopicModel": "model.topic_model",
    "Choice": "choice",
    "choose_topics": "choice",
    "Corpus": "io",
    "read_corpus": "io",
    "write_shares": "io",
    "CountVectorizer": "text",
    "default_vectorizer": "text",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
