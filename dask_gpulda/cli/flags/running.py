"""The flags that say where and how a command runs."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from dask_gpulda.cli.groups import flag

_cluster = partial(flag, rich_help_panel="Where it runs")


@dataclass(frozen=True)
class Running:
    """What a long run needs. None of it changes the model."""

    checkpoint_dir: Annotated[
        str | None, _cluster("Save progress here, and resume from it.", metavar="URL")
    ] = None
    checkpoint_every: Annotated[
        str, _cluster("A duration, or a number of sweeps.", metavar="WHEN")
    ] = "60s"
    memory_limit: Annotated[
        str | None, _cluster("Device memory for each worker, such as 8GB.", metavar="SIZE")
    ] = None
    transport: Annotated[
        Literal["auto", "nccl", "peer", "dask"], _cluster("How counts pass between workers.")
    ] = "auto"
    metrics_address: Annotated[
        str | None,
        _cluster("Serve Prometheus metrics; on loopback without a HOST.", metavar="[HOST:]PORT"),
    ] = None

    def arguments(self) -> dict[str, Any]:
        every = self.checkpoint_every
        return {
            "checkpoint_dir": self.checkpoint_dir,
            "checkpoint_every": int(every) if every.isdecimal() else every,
            "memory_limit": self.memory_limit,
            "transport": self.transport,
        }


@dataclass(frozen=True)
class Placement:
    """The cluster and the device."""

    device: Annotated[
        Literal["auto", "cuda", "cpu"], _cluster("auto is cuda if every worker has a GPU.")
    ] = "auto"
    scheduler: Annotated[
        str | None,
        _cluster(
            "Join this Dask cluster. The default is DASK_SCHEDULER_ADDRESS.",
            metavar="ADDRESS",
            envvar="DASK_SCHEDULER_ADDRESS",
        ),
    ] = None
    workers: Annotated[
        int | None,
        _cluster(
            "With a scheduler, wait for N workers; without, start N here. The default is one for "
            "each of several GPUs, or else 0, which works in this process.",
            metavar="N",
            min=0,
        ),
    ] = None
    threads: Annotated[
        int | None,
        _cluster(
            "CPU threads for this process, or for each worker. The default is all that it has.",
            metavar="N",
            min=1,
        ),
    ] = None
    worker_timeout: Annotated[
        str, _cluster("How long to wait for workers.", metavar="DURATION")
    ] = "10m"

    def arguments(self) -> dict[str, Any]:
        return {"device": self.device, "n_jobs": self.threads}
