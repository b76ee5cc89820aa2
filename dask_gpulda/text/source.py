"""The documents of one call, and the runner that works on them where they are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import scipy.sparse

from dask_gpulda.base import graphs
from dask_gpulda.base.client import current_client, resolve_device, usable_threads
from dask_gpulda.base.devices import DeviceName, gpu_problem, to_host
from dask_gpulda.base.runner import Ref, Runner
from dask_gpulda.base.runners import make_runner
from dask_gpulda.text import documents
from dask_gpulda.text.counting import count_dtype
from dask_gpulda.text.device_strings import DeviceStrings


@dataclass(frozen=True)
class TextSource:
    """Its tasks are unpinned, so a scheduler computes again whatever a dead worker held."""

    runner: Any
    parts: list[Ref]
    device: DeviceName
    #: That of counts on the CPU.
    dtype: Any
    #: Eager documents in this process, eager ones sent to a cluster, or a Dask collection.
    kind: Literal["local", "sent", "lazy"]

    @classmethod
    def of(cls, X: Any, device: str, dtype: Any, reads_files: bool) -> TextSource:
        client = current_client()
        resolved = resolve_device(device, client)
        if not documents.is_lazy(X):
            X = documents.as_column(X)
            has_gpu = isinstance(X, DeviceStrings) or (resolved == "cuda" and not gpu_problem())
            if client is None or has_gpu:
                return cls(Runner(), [X], resolved, dtype, "local")
            if reads_files:  # The files may be on this machine only.
                return cls(Runner(), [X], "cpu", dtype, "local")
        # Scoring a list of texts should not wait for Dask.
        from dask_gpulda.base.graph_runner import GraphRunner
        from dask_gpulda.text import partitions

        runner = GraphRunner() if client is None else make_runner(client)
        if documents.is_lazy(X):
            return cls(runner, partitions.of_collection(X), resolved, dtype, "lazy")
        return cls(runner, partitions.sent(X, runner), resolved, dtype, "sent")

    def merged_parts(self) -> list[Ref]:
        """The partitions in lists, with small neighbours together."""
        if self.kind != "lazy":
            return [[part] for part in self.parts]
        from dask_gpulda.text import partitions

        return partitions.merged(self.parts, self.runner, usable_threads(current_client()))

    def assemble(self, matrices: list[Ref], n_rows: list[int] | None, n_words: int) -> Any:
        """The counts of all documents, from a planned matrix for each partition.

        A Dask collection's are computed at once if their rows are known, and are otherwise lazy.
        """
        runner = self.runner
        if self.kind == "local":
            return matrices[0]
        if self.kind == "sent":
            matrices = runner.fetch([runner.task(to_host, matrix) for matrix in matrices])
            return scipy.sparse.vstack(matrices, format="csr", dtype=self.dtype)
        if n_rows is None:
            blocks = runner.postpone(matrices)
        else:
            blocks = [runner.share(matrix) for matrix in runner.start(matrices)]
        meta = graphs.csr_meta(count_dtype(self.device, self.dtype))
        return graphs.row_array(blocks, n_rows, n_words, meta)
