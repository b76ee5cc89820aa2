"""How counts pass between workers.

"dask" is a task for each block, which the schedules plan themselves. The others link the workers in
a ring, and the scheduler then runs one task on each worker for a whole window of sweeps.
"""

TRANSPORTS = ("auto", "nccl", "peer", "dask")
