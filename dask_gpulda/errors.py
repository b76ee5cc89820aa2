"""The errors that this package raises on purpose. Each message names the cause."""


class GpuLdaError(Exception):
    """Base of the errors below; the command line prints these without a traceback."""


class InputError(GpuLdaError, ValueError):
    """The data or a parameter cannot be used."""


class DeviceError(GpuLdaError, RuntimeError):
    """The device that was asked for is missing, or too small for the work."""


class ClusterError(GpuLdaError, RuntimeError):
    """The Dask cluster cannot do the work."""


class StorageError(GpuLdaError, OSError):
    """A model, a checkpoint or an output cannot be read or written."""
