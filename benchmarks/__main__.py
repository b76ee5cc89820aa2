"""Runs dask-gpulda beside its peers and prints tables. By default, every part that can run."""

import argparse
import warnings
from functools import partial

from sklearn.exceptions import ConvergenceWarning

from benchmarks import clusters, cpu, cutting, gpu, jobs, quality, simulation, transports, tuning
from dask_gpulda.base.devices import gpu_problem

ON_THE_GPU = {
    "sampling": gpu.sampling,
    "late-sweeps": gpu.late_sweeps,
    "most-topics": gpu.most_topics,
    "shapes": gpu.shapes,
    "merging": gpu.merging,
    "skew": gpu.skew,
    "growth": gpu.growth,
    "inference": gpu.inference,
    "priors": gpu.learned_priors,
    "quality-gpu": partial(quality.of_ours, "cuda"),
    "shared-gpu": transports.shared_gpu,
    "cutting": cutting.cutting,
    "jobs": jobs.on_a_cluster,
    "formats": jobs.by_format,
    "many-partitions": jobs.many_partitions,
    "command": jobs.command,
    "text-growth": jobs.growth,
    "little-room": jobs.little_room,
}
ANYWHERE = {
    "job-tomotopy": jobs.of_tomotopy,
    "one-thread": cpu.one_thread,
    "threads": cpu.sixteen_threads,
    "quality-cpu": partial(quality.of_ours, "cpu"),
    "quality-tomotopy": quality.of_tomotopy,
    "shards": quality.of_shards,
    "seeding": quality.seeding,
    "cpu-workers": clusters.cpu_workers,
    "tiny": transports.tiny,
    "simulation": simulation.eight_gpus,
    "client-memory": clusters.client_memory,
    "projection": clusters.projection,
    "curves": quality.curves,
    "better-models": tuning.better_models,
    "tomotopy-again": tuning.tomotopy_again,
    "side-by-side": tuning.side_by_side,
    "retraining": tuning.retraining,
    "updating": tuning.updating,
    "choosing": tuning.choosing,
}
PARTS = {**ON_THE_GPU, **ANYWHERE, "plot": quality.plot, "profile": gpu.profile}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    names = parser.parse_args().parts or [*({} if gpu_problem() else ON_THE_GPU), *ANYWHERE]
    for name in names:
        if name not in PARTS:
            parser.error(f"there is no part {name!r}; choose from {', '.join(PARTS)}")
        if name in ON_THE_GPU and gpu_problem():
            parser.error(f"{name} needs a GPU, but {gpu_problem()}")
    warnings.simplefilter("ignore", ConvergenceWarning)  # many timings need only a few sweeps
    for name in names:
        PARTS[name]()


if __name__ == "__main__":
    main()
