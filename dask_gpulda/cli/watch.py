"""Watches a fit: logs its progress, serves it to Prometheus, and stops it well on SIGTERM."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from sklearn.callback import FitCallback

from dask_gpulda.cli.exits import Terminated, on_sigterm, terminate
from dask_gpulda.cli.log import event
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.progress import speed

_SECONDS_BETWEEN_LINES = 5

#: For each field of the estimator's progress: the metric's name, type and meaning.
_METRICS = {
    "sweep": ("sweep", "gauge", "Sweeps that are done."),
    "max_iter": ("sweep_target", "gauge", "Sweeps that were asked for."),
    "chain": ("chains", "gauge", "Chains that came before the one being sampled."),
    "n_chains": ("chains_target", "gauge", "Chains that the fit runs."),
    "n_tokens": ("tokens", "gauge", "Tokens in one sweep."),
    "tokens_per_second": ("tokens_per_second", "gauge", "Tokens sampled in a second."),
    "n_shards": ("shards", "gauge", "Document shards."),
    "log_likelihood": ("log_likelihood", "gauge", "Log-likelihood per token, as last evaluated."),
    "recoveries": ("recoveries", "counter", "Times that the fit went on after losing a worker."),
}


class Watcher(FitCallback):
    """A scikit-learn callback, and a Prometheus collector."""

    def __init__(self, log_progress: bool) -> None:
        self.progress: Any = None
        self._log_progress = log_progress
        self._logged_at = -math.inf
        self._asked_to_stop = False
        self._stopped = False

    def deferring_sigterm(self) -> contextlib.AbstractContextManager[None]:
        """Once sampling has begun, let SIGTERM wait for a checkpoint, or for the finished model."""

        def handle(*signal_arguments: object) -> None:
            if self.progress is None or self._asked_to_stop:
                terminate()
            self._asked_to_stop = True

        return on_sigterm(handle)

    def on_fit_task_end(self, estimator: Any, context: Any) -> bool:
        """Take note of the progress, and say whether to stop.

        The end of a whole fit comes without progress. If SIGTERM cut that fit short, its checkpoint
        is written by now, and `Terminated` keeps it from being saved or scored as a finished one.
        """
        if (progress := getattr(context, "progress", None)) is None:
            if not self._stopped:
                return False
            message = f"stopped by SIGTERM at sweep {self.progress.sweep}"
            if estimator.checkpoint_dir is None:
                raise Terminated(f"{message}; with --checkpoint-dir the work would have been kept")
            raise Terminated(f"{message}; the same command resumes from the checkpoint")
        if progress.log_likelihood is None and self.progress is not None:
            progress = progress._replace(log_likelihood=self.progress.log_likelihood)
        self.progress = progress
        if self._log_progress and time.monotonic() - self._logged_at >= _SECONDS_BETWEEN_LINES:
            self._logged_at = time.monotonic()
            self._log(progress)
        self._stopped = self._asked_to_stop and progress.sweeps_left > 0
        return self._stopped

    def collect(self) -> Iterator[Any]:
        """The metrics. Before the first sweep each is 0."""
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        progress = self.progress
        for field, (name, kind, meaning) in _METRICS.items():
            value = getattr(progress, field, None if field == "log_likelihood" else 0)
            if value is not None:
                family = CounterMetricFamily if kind == "counter" else GaugeMetricFamily
                yield family(f"gpulda_{name}", meaning, value=value)

    @contextlib.contextmanager
    def serving(self, address: str | None) -> Iterator[None]:
        """Serve the metrics at "[HOST:]PORT", if that is given."""
        if address is None:
            yield
            return
        from prometheus_client import CollectorRegistry, start_http_server

        registry = CollectorRegistry()
        registry.register(self)
        host, _, port = address.rpartition(":")
        host = host.strip("[]") or "127.0.0.1"
        if not port.isdecimal() or int(port) > 65535:
            raise InputError(f"--metrics-address must be PORT or HOST:PORT, not {address!r}")
        try:
            server, _ = start_http_server(int(port), host, registry)
        except OSError as error:
            raise InputError(f"--metrics-address {address} cannot be used: {error}") from error
        event("metrics", f"Metrics: port {server.server_port} of {host}", port=server.server_port)
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()

    @staticmethod
    def _log(progress: Any) -> None:
        tokens_left = progress.sweeps_left * progress.n_tokens
        left = timedelta(seconds=round(tokens_left / progress.tokens_per_second))
        message = f"Sweep {progress.sweep} of {progress.max_iter} on {progress.device}"
        if progress.n_chains > 1:
            message += f", chain {progress.chain + 1} of {progress.n_chains}"
        message += f", {speed(progress.tokens_per_second)}"
        if progress.sweep > 1:  # the first sweep's time may be mostly the compiler's
            message += f", {left} left"
        event("progress", message, **progress._asdict())
