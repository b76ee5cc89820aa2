"""Every public feature gives the same result with any client and any partitions, on each device.

Each row meets each client, each partitioning and each device. The rows take turns to cover the
other pairs, and the first covers every combination.
"""

import warnings
from importlib import import_module

import pytest
from distributed import Client

from tests.conftest import start_cluster
from tests.matrix import surface
from tests.matrix.table import ROWS, Setting, assert_same, plain

for file in sorted(surface.FOLDER.glob("rows_*.py")):
    import_module(f"tests.matrix.{file.stem}")

CLIENTS = "no client", "threads", "processes"


def cases():
    for index, name in enumerate(ROWS):
        pairs = [("threads", bool(index % 2)), ("processes", True)]
        if index == 0:
            pairs = [(client, several) for client in CLIENTS for several in (False, True)][1:]
        for client, several in pairs:
            partitions = "several partitions" if several else "one partition"
            yield pytest.param(name, client, several, id=f"{name}-{client}-{partitions}")


@pytest.fixture(scope="module")
def threads():
    with start_cluster(1, threads_per_worker=2, processes=False, protocol="tcp") as cluster:
        yield cluster


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def run(name, device, several):
        with warnings.catch_warnings(action="ignore"):
            return plain(ROWS[name][0](Setting(device, several, tmp_path_factory.mktemp(name))))

    return run


@pytest.fixture(scope="module")
def used():
    return set()


@pytest.fixture(scope="module")
def alone(run, used):
    """A row's result with no client and one partition."""
    results = {}

    def result(name, device):
        if (name, device) not in results:
            with surface.recording(used):
                results[name, device] = run(name, device, several=False)
        return results[name, device]

    return result


@pytest.mark.parametrize(("name", "client_kind", "several"), list(cases()))
def test_a_feature_gives_the_result_that_it_gives_alone(
    name, client_kind, several, device, run, alone, request
):
    expected = alone(name, device)
    assert expected is not None
    if client_kind == "no client":
        found = run(name, device, several)
    else:
        with Client(request.getfixturevalue("threads" if client_kind == "threads" else "cluster")):
            found = run(name, device, several)
    assert_same(found, expected, close=ROWS[name][1])


def test_every_public_function_method_and_parameter_has_a_row(alone, used):
    for name in ROWS:
        alone(name, "cpu")
    missing = sorted(surface.everything() - used)
    assert not missing, "no row uses:\n" + "\n".join(missing)
