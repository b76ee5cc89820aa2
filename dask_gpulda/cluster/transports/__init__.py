"""How counts pass between workers.

"dask" plans a task for each step of each shard (`as_tasks`). The others link the workers in a
*team*, and the scheduler then runs one task on each worker for a whole window (`on_ranks`).
"""

TRANSPORTS = ("auto", "nccl", "peer", "dask")
