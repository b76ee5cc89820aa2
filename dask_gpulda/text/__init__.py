"""From text to a sparse matrix of counts, with the same result on the CPU and the GPU."""

from dask_gpulda.text.boilerplate import boilerplate
from dask_gpulda.text.documents import is_text
from dask_gpulda.text.vectorizer import CountVectorizer, default_vectorizer

__all__ = ["CountVectorizer", "boilerplate", "default_vectorizer", "is_text"]
