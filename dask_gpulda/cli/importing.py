"""`dask-gpulda import`: another tool's model, saved as one of ours."""

from typing import Annotated, Any, Literal

import typer

from dask_gpulda.cli import flags, models, record, values
from dask_gpulda.cli.groups import flag
from dask_gpulda.cli.log import event
from dask_gpulda.errors import InputError


def import_model(
    *,
    kind: Annotated[
        Literal["gensim", "sklearn", "mallet", "matrix"],
        typer.Argument(metavar="KIND", help="gensim, sklearn, mallet or matrix."),
    ],
    file: Annotated[str, typer.Argument(metavar="FILE", help="What that tool saved.")],
    out: flags.ModelOut,
    vectorizer: Annotated[
        str | None, flag("For sklearn: the pickled, fitted vectorizer.", metavar="FILE")
    ] = None,
    vocabulary: Annotated[
        str | None, flag("For matrix: the word of each column, one a line.", metavar="FILE")
    ] = None,
    doc_topic_prior: Annotated[
        float | None, flag("For matrix: alpha; 1 / K unless given.", metavar="X")
    ] = None,
    overwrite: flags.Overwrite = False,
    common: flags.Common,
) -> None:
    """Save another tool's model as one of ours.

    The files of gensim and scikit-learn are pickles, which run code: import only your own.
    """
    from dask_gpulda import LDA
    from dask_gpulda.io import list_files

    if vectorizer is not None and kind != "sklearn":
        raise InputError(f"--vectorizer is for sklearn, not {kind}")
    if (vocabulary, doc_topic_prior) != (None, None) and kind != "matrix":
        raise InputError(f"--vocabulary and --doc-topic-prior are for matrix, not {kind}")
    storage = common.storage_options
    files = list_files([url for url in (file, vectorizer, vocabulary) if url], storage)
    settings = {"imported": kind, "doc_topic_prior": doc_topic_prior}
    runs = record.extended([], settings, record.stamps(files))
    if models.is_written(out, runs, overwrite, storage):
        return
    if kind == "gensim":
        lda = LDA.from_gensim(_gensim_model(file))
    elif kind == "sklearn":
        lda = LDA.from_sklearn(*_model_and_vectorizer(file, vectorizer, storage))
    elif kind == "mallet":
        lda = LDA.from_mallet(file, storage_options=storage)
    else:
        words = None if vocabulary is None else values.lines(vocabulary, storage)
        lda = LDA.from_topic_word(_matrix(file, storage), words, doc_topic_prior)
    if not models.save(lda, out, runs, overwrite, storage):
        return
    sizes: dict[str, Any] = {"topics": lda.n_components, "words": lda.n_features_in_}
    event("saved", f"Saved {out}: {sizes['topics']:,} topics, {sizes['words']:,} words", **sizes)


def _gensim_model(path: str) -> Any:
    from dask_gpulda.base.storage import explained

    # gensim opens the files that it wrote beside this one by itself.
    with explained("loaded by gensim", path, error=InputError):
        from gensim.models import LdaModel

        return LdaModel.load(path)


def _model_and_vectorizer(url: str, vectorizer: str | None, storage: models.Options) -> tuple:
    """From a `Pipeline` of both, or from a file for each."""
    import joblib

    with models.input_file(url, storage) as file:
        model = joblib.load(file)
    if vectorizer is not None:
        with models.input_file(vectorizer, storage) as file:
            return model, joblib.load(file)
    steps = [step for _, step in getattr(model, "steps", [])]
    return (
        next((step for step in steps if hasattr(step, "topic_word_prior_")), model),
        next((step for step in steps if hasattr(step, "vocabulary_")), None),
    )


def _matrix(url: str, storage: models.Options) -> Any:
    from numpy.lib.format import read_array

    with models.input_file(url, storage, "read as a .npy file") as file:
        return read_array(file, allow_pickle=False)
