"""Opening a model, reading a corpus for it, and looking at where a new one is to go."""

import contextlib
import dataclasses
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dask_gpulda.cli import record, values
from dask_gpulda.cli.connect import running_on
from dask_gpulda.cli.flags import Common, Inputs, Model, Placement, Reading, Tokenizer
from dask_gpulda.cli.log import event
from dask_gpulda.errors import InputError, StorageError

if TYPE_CHECKING:
    from dask_gpulda import LDA, Corpus

Options = dict[str, Any]

#: Arrow decodes less Parquet than this before a new process has imported cuDF.
_WORTH_CUDF_BYTES = 2**28


def load(url: str, tokenizer: str | None, storage: Options) -> "LDA":
    """The model at `url`, with the tokenizer that `--tokenizer` names."""
    from dask_gpulda import LDA

    return LDA.load(url, tokenizer=values.tokenizer(tokenizer), storage_options=storage)


def read(inputs: list[str], reading: Reading, storage: Options, **more: Any) -> "Corpus":
    """The corpus that the flags describe."""
    from dask_gpulda import read_corpus
    from dask_gpulda.base.client import current_client

    corpus = read_corpus(inputs, **{**reading.arguments(), **more}, storage_options=storage)
    if current_client() is None and sum(file.size for file in corpus.files) < _WORTH_CUDF_BYTES:
        return dataclasses.replace(corpus)  # A copy has only the CPU's reader.
    return corpus


def read_for(
    lda: "LDA", inputs: list[str], reading: Reading, storage: Options, **more: Any
) -> "Corpus":
    """A corpus for a fitted model. Counts without words are taken to be in the model's columns."""
    corpus = read(inputs, reading, storage, **more)
    bare_counts = corpus.text_column is None and corpus.vocabulary is None
    # Such a file may be as narrow as the last word that it happens to use.
    if bare_counts and corpus.documents.shape[1] < lda.n_features_in_:
        words = lda.vocabulary_ or list(map(str, range(lda.n_features_in_)))
        corpus = read(inputs, reading, storage, **more, vocabulary=words)
    return corpus


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelAndCorpus:
    """The arguments and flags of a command that applies a saved model to a corpus."""

    model: Model
    inputs: Inputs
    tokenizer: Tokenizer = None
    reading: Reading
    placement: Placement

    @contextlib.contextmanager
    def opened(self, common: Common, *keep: str | None) -> Iterator[tuple["LDA", "Corpus"]]:
        """Both, on the cluster and the device that the flags ask for, with the columns `keep`."""
        from dask_gpulda.io import list_files

        storage = common.storage_options
        lda = load(self.model, self.tokenizer, storage).set_params(**self.placement.arguments())
        list_files(self.inputs, storage)  # A wrong name need not wait for a cluster to start.
        with running_on(self.placement):
            yield lda, self.corpus(lda, common, *keep)

    def corpus(self, lda: "LDA", common: Common, *keep: str | None) -> "Corpus":
        columns = values.distinct(keep)
        return read_for(lda, self.inputs, self.reading, common.storage_options, keep=columns)


@contextlib.contextmanager
def input_file(url: str, storage: Options, action: str = "read") -> Iterator[Any]:
    """The bytes of one file. Whatever goes wrong while they are parsed is that file's fault."""
    import fsspec

    from dask_gpulda.base.storage import explained

    with explained(action, url, error=InputError):
        fs, path = fsspec.url_to_fs(url, **storage)
        with fs.open(path, "rb") as file:
            yield file


def same_place(first: str, second: str, storage: Options) -> bool:
    """Whether two paths or URLs name one folder."""
    from dask_gpulda.base.storage import Folder

    return Folder(first, storage).place == Folder(second, storage).place


def is_written(out: str, runs: record.Record, overwrite: bool, storage: Options) -> bool:
    """Whether `out` holds the result of `runs`. If not, raise now unless one can be saved there."""
    from dask_gpulda.base.rivals import peek
    from dask_gpulda.base.storage import MANIFEST, DamagedError, Folder
    from dask_gpulda.model.encoding import FORMAT

    folder = Folder(out, storage)
    if MANIFEST in folder.names():
        try:
            if record.of(load(out, None, storage)) == runs:
                message = f"Nothing to do: {out} is the model of these files and settings"
                event("unchanged", message)
                return True
        except DamagedError:
            if not overwrite or (peek(folder) or {}).get("format", FORMAT) != FORMAT:
                raise
        if not overwrite:
            raise StorageError(
                f"{out} holds a model of other files or settings; pass --overwrite to "
                "replace it, or choose another --out"
            )
    if "://" in folder.url:
        probe = folder / f"probe-{uuid.uuid4().hex}"
        probe.write("probe", 0)
        probe.remove()
    else:
        # A probe would leave an empty folder behind, should the input turn out to be bad.
        path = Path(folder.url)
        nearest = next(place for place in (path, *path.parents) if place.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise StorageError(f"--out {out} cannot be written: {nearest} is no writable folder")
    return False


def save(lda: "LDA", out: str, runs: record.Record, overwrite: bool, storage: Options) -> bool:
    """Save the result of `runs`. Returns False if a twin of this job has done so meanwhile."""
    from dask_gpulda.model.format import OccupiedError

    metadata = record.as_metadata(runs, lda.metadata_)
    try:
        lda.save(out, overwrite=overwrite, metadata=metadata, storage_options=storage)
    except OccupiedError:
        if is_written(out, runs, overwrite, storage):
            return False
        raise
    return True


def exists(url: str, storage: Options) -> bool:
    """Whether there is a file at `url`."""
    import fsspec

    from dask_gpulda.base.storage import explained

    with explained("opened", url):
        fs, path = fsspec.url_to_fs(url, **storage)
        return bool(fs.exists(path))
