"""`dask-gpulda doctor`: what was found, and what to install."""

import platform
import re
import subprocess
from typing import Any

from dask_gpulda.cli import connect
from dask_gpulda.cli.flags import Common, Placement
from dask_gpulda.cli.log import say
from dask_gpulda.errors import DeviceError
from dask_gpulda.version import __version__

_LIBRARIES = ("dask", "distributed", "numba", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
_GPU_LIBRARIES = ("cupy", "cudf", "dask-cudf", "dask-cuda")
#: Libraries that only some jobs need, and what each is for.
_OPTIONAL = {
    "s3fs": "s3:// URLs",
    "gcsfs": "gs:// URLs",
    "adlfs": "abfs:// URLs",
    "simplemma": "--lemmatize",
    "jieba": "Chinese words in place of pairs of characters, with --tokenizer jieba:lcut",
}


def doctor(placement: Placement, common: Common) -> None:
    """Show the GPUs, libraries and workers that were found, and what to install."""
    from dask_gpulda.base.client import default_threads
    from dask_gpulda.base.devices import nccl_problem

    installed = _installed()
    here = connect.describe()()
    driver, capability = _driver_cuda(), _capability()
    _row("dask-gpulda", __version__)
    _row("Python", f"{platform.python_version()} on {platform.platform()}")
    _row("CPU", f"{default_threads()} usable cores")
    _row("NVIDIA driver", f"for CUDA {driver}" if driver else "not found")
    _row("GPU", here["gpu"] or f"none: {here['problem']}")
    if here["gpu"]:
        _row("NCCL", nccl_problem() or "loads; 'doctor --workers N' tries it between N GPUs")
    for name in (*_LIBRARIES, *_GPU_LIBRARIES):
        _row(name, ", ".join(installed.get(name, ["not installed"])))
    for name, use in _OPTIONAL.items():
        _row(name, f"{', '.join(installed.get(name, ['not installed']))}; for {use}")
    if placement.scheduler or placement.workers:
        _show_cluster(placement)
        return
    say()
    say(advice(driver, here["problem"], installed, capability))
    if placement.device == "cuda" and here["problem"]:
        raise DeviceError(f"--device cuda needs a GPU, but {here['problem']}")


def advice(
    driver: int | None,
    problem: str | None,
    installed: dict[str, list[str]],
    capability: int | None = None,
) -> str:
    """What to do next, given the driver's CUDA version and why the GPU cannot be used.

    `capability` is the oldest card's compute capability, as 70 for 7.0.
    """
    from dask_gpulda.base.devices import OLDEST_CARD

    suited = [cuda for cuda, oldest in OLDEST_CARD.items() if oldest <= (capability or oldest)]
    if not suited:
        return "The GPU is older than a V100, so commands will use the CPU."
    missing = [name for name in _GPU_LIBRARIES if name not in installed]
    if twice := [name for name in _GPU_LIBRARIES if len(installed.get(name, [])) > 1]:
        return f"{twice[0]} is installed for two versions of CUDA. Remove both, and install one."
    if not missing and problem is None:
        return "Ready: commands will use the GPU."
    if driver is None and problem:
        return (
            "No NVIDIA driver answers here, so commands will use the CPU, or the workers of "
            "--scheduler. In a container, ask for a GPU (docker run --gpus all)."
        )
    if driver is not None and driver < 12:
        return f"The driver is for CUDA {driver}. Update it: CUDA 12 or later is needed."
    extra = f"cu{min(driver or 12, max(suited))}"
    if max(suited) < 13 and any("cuda13x" in found for found in installed.get("cupy", [])):
        return f'CUDA 13 has dropped this GPU. In a new environment, run: pip install ".[{extra}]"'
    if missing:
        return f'Missing: {", ".join(missing)}. In the source folder, run: pip install ".[{extra}]"'
    return "The libraries are installed. Check CUDA_VISIBLE_DEVICES, and that they suit the driver."


def _row(name: str, value: str) -> None:
    say(f"{name:<14} {value}")


def _installed() -> dict[str, list[str]]:
    """Versions by name. Wheels for one CUDA version, such as cudf-cu13, go under the plain name."""
    from importlib import metadata

    found: dict[str, list[str]] = {}
    for distribution in metadata.distributions():
        full = (distribution.name or "").lower().replace("_", "-")
        name = re.sub(r"-(cu\d+|cuda\d+x)$", "", full)
        version = distribution.version if name == full else f"{distribution.version} ({full})"
        # The same wheel further down the path is shadowed, and does no harm.
        if name not in found or (name != full and f"({full})" not in "".join(found[name])):
            found.setdefault(name, []).append(version)
    return found


def _nvidia_smi(*arguments: str) -> str:
    """What the driver's own tool prints. It needs no GPU library."""
    try:
        command = ["nvidia-smi", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _driver_cuda() -> int | None:
    """The newest major version of CUDA that the driver runs."""
    version = re.search(r"CUDA (?:UMD )?Version: *(\d+)", _nvidia_smi())
    return int(version[1]) if version else None


def _capability() -> int | None:
    shown = _nvidia_smi("--query-gpu=compute_cap", "--format=csv,noheader")
    found = re.findall(r"^(\d+)\.(\d)$", shown, re.MULTILINE)
    return min((int(major + minor) for major, minor in found), default=None)


def _show_cluster(placement: Placement) -> None:
    with connect.connected(placement) as client:
        processes = connect.inventory(client, placement)
        say()
        for found in processes:
            gpu = f"; {found.gpu or f'no GPU: {found.problem}'}" if found.works else ""
            say(f"{found}: dask-gpulda {found.version or 'is missing'}{gpu}")
        device = connect.check(processes, placement.device)
        if sum(found.works for found in processes) > 1:
            _show_transports(client, device)
    say("Ready: commands can use this cluster.")


def _show_transports(client: Any, device: Any) -> None:
    """Pass a block round the workers by each transport that a fit would try."""
    from dask_gpulda.cluster.transports.check import check_transports

    problems = check_transports(client, device)
    for transport, problem in problems.items():
        say(f"transport {transport}: {'works' if problem is None else f'fails: {problem}'}")
    if device == "cuda" and "nccl" not in problems:
        say("transport nccl: not tried; it needs NCCL and a GPU for each worker, and no TLS")
    working = [transport for transport, problem in problems.items() if problem is None]
    remedy = f"will use {working[0]}" if working else "needs --transport dask"
    say(f"A fit of several shards {remedy}.")
