"""What every layer uses: devices, the Dask client, task graphs, bare counts and storage."""

from dask_gpulda.base import forks

forks.make_safe()
