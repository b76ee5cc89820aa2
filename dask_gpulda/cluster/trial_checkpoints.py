"""The trial chains that have ended, on any fsspec URL. `docs/formats.md` describes them."""

from __future__ import annotations

import re
import warnings
from contextlib import suppress

from scipy import sparse

from dask_gpulda.base.storage import MANIFEST, DamagedError, Folder
from dask_gpulda.errors import StorageError

FORMAT, VERSION = "dask-gpulda trials", 1
_ARRAYS = ("data", "indices", "indptr")


def saved_seed(root: Folder, fingerprint: str) -> int | None:
    """The seed of the trials of this fingerprint that have come furthest, if there are any."""
    matches = (re.fullmatch(rf"{fingerprint}-seed-(\d+)-trials", name) for name in root.names())
    found = [(_ends(root / match[0])[-1:], int(match[1])) for match in matches if match]
    return max(found)[1] if found else None


def _ends(fit: Folder) -> list[int]:
    matches = (re.fullmatch(r"chains-\d+-(\d+)", name) for name in fit.names())
    return sorted(int(match[1]) for match in matches if match)


def follows_earlier_release(root: Folder, fingerprint: str, found_one: bool) -> bool:
    """Whether this fit's checkpoints began in a release without trials.

    They soon give way to today's, so the first call that has `found_one` leaves a mark.
    """
    mark = f"{fingerprint}-without-trials"
    if found_one:
        root.write(mark, True)
    return any(name.startswith(mark) for name in root.names())


class TrialCheckpoints:
    """Each save adds a folder for the chains that have ended since the last.

    An identical fit may be at work beside this one, and writes the same counts for each chain.
    """

    def __init__(self, root: Folder, fingerprint: str, seed: int) -> None:
        self._fit, self._n_saved = root / f"{fingerprint}-seed-{seed}-trials", 0

    def save(self, chains: list[sparse.csr_matrix]) -> None:
        if not (new := chains[self._n_saved :]):
            return
        folder = self._fit / f"chains-{self._n_saved:03d}-{len(chains):03d}"
        by_topic = sparse.hstack(new, format="csc")
        try:
            files = {name: folder.write(name, getattr(by_topic, name)) for name in _ARRAYS}
            folder.commit(FORMAT, VERSION, {**files, "shape": new[0].shape})
        except StorageError:
            if MANIFEST not in folder.names():  # or else the identical fit has written it
                raise
        self._n_saved = len(chains)

    def load(self) -> list[sparse.csr_matrix]:
        """The first chains, as far as none is missing."""
        chains: list[sparse.csr_matrix] = []
        for name in self._fit.names():
            match = re.fullmatch(r"chains-(\d+)-(\d+)", name)
            if not (match and int(match[1]) <= len(chains) < int(match[2])):
                continue
            try:
                chains[int(match[1]) :] = _read(self._fit / name) or chains[int(match[1]) :]
            except DamagedError as error:
                warnings.warn(f"passing over a checkpoint: {error}", stacklevel=2)
                with suppress(StorageError):
                    (self._fit / name).remove()
        self._n_saved = len(chains)
        return chains


def _read(folder: Folder) -> list[sparse.csr_matrix]:
    """The folder's chains; none if it was only begun."""
    if MANIFEST not in folder.names():
        return []
    content = folder.manifest(FORMAT, VERSION)
    data, indices, indptr = (folder.read(content[name]) for name in _ARRAYS)
    n_words, n_topics = content["shape"]
    by_topic = sparse.csc_matrix((data, indices, indptr), shape=(n_words, len(indptr) - 1))
    firsts = range(0, by_topic.shape[1], n_topics)
    return [by_topic[:, first : first + n_topics].tocsr() for first in firsts]
