"""A forked child inherits Dask's pools and client but not their threads, and would hang."""

import os
import sys
import threading


def _forget_threads() -> None:
    if threaded := sys.modules.get("dask.threaded"):
        vars(threaded).update(default_pool=None, pools_lock=threading.Lock())
        threaded.pools.clear()
    if clients := sys.modules.get("distributed.client"):
        import dask.config

        # Dask has no public way to give up a client without closing it for the parent too.
        clients._global_clients.clear()
        clients._current_client.set(None)
        if dask.config.get("scheduler", None) == "dask.distributed":
            dask.config.set(scheduler=None)


def make_safe() -> None:
    """Have every child that is forked from now on compute on threads of its own."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_forget_threads)
