"""What a release documented takes the arguments and the flags that it took."""

import json
import pkgutil
from pathlib import Path

import pytest

from tests.released import interface

RECORDS = sorted((Path(__file__).parents[1] / "fixtures").glob("release-*/interface.json"))

#: Defaults that CHANGELOG.md says have changed.
CHANGED = {f"{name}'s default changed" for name in ("max_iter", "n_init", "schedule")}


@pytest.fixture(params=RECORDS, ids=lambda record: record.parent.name)
def released(request):
    return json.loads(request.param.read_text())


def breaks(old, new):
    """Why a call that suits the parameters `old` might not mean the same under `new`."""

    def by_position(parameters):
        return [name for name, kind, _ in parameters if "POSITIONAL" in kind]

    def defaults(parameters):
        # No call spells the name of a `**parameter`.
        return {kind if "VAR" in kind else name: default for name, kind, default in parameters}

    was, now = defaults(old), defaults(new)
    found = [f"{name} is gone" for name in was if name not in now]
    found += [f"{name}'s default changed" for name in was if was[name] not in (None, now.get(name))]
    found += [
        f"{name} is new and required"
        for name, kind, default in new
        if name not in was and default is None and not kind.startswith("VAR")
    ]
    if by_position(new)[: len(by_position(old))] != by_position(old):
        found.append("the order changed")
    return found


def test_every_documented_name_takes_the_arguments_that_it_took(released):
    broken = {}
    for path, old in released["names"].items():
        if interface.DOCUMENTED.fullmatch(path):
            value = pkgutil.resolve_name(path)
            if old is not None and (found := {*breaks(old, interface.parameters(value))} - CHANGED):
                broken[path] = found
    assert not broken


def test_a_changed_signature_is_noticed():
    old = interface.parameters(lambda a, b=1: None)
    assert not breaks(old, interface.parameters(lambda a, b=1, c=2, **more: None))
    for changed in (lambda a: 0, lambda a, b=2: 0, lambda a, *, b=1: 0, lambda a, b=1, *, c: 0):
        assert breaks(old, interface.parameters(changed))


def test_every_command_keeps_its_arguments_flags_and_variables(released):
    commands = interface.flags()
    for name, old in released["commands"].items():
        assert commands[name]["arguments"][: len(old["arguments"])] == old["arguments"]
        assert old["flags"].items() <= commands[name]["flags"].items()
