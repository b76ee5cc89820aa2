"""The public functions, methods and parameters, and which of them the rows really use."""

import functools
import inspect
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import dask_gpulda
from dask_gpulda import editing, inspection

FOLDER = Path(__file__).parent
#: These only hold results.
_VALUES = {"Choice", "Corpus", "TopicModel"}


def _is_ours(function):
    return getattr(function, "__module__", "").startswith("dask_gpulda")


def _public():
    """Each public function and method as (name, what has it as an attribute, that attribute)."""
    found = {}
    for module in (dask_gpulda, editing, inspection):
        for name in sorted(set(module.__all__) - _VALUES):
            value = getattr(module, name)
            if inspect.isfunction(value):
                found[f"{module.__name__}.{name}".removeprefix("dask_gpulda.")] = module, name
            for kind in filter(_is_ours, value.__mro__ if inspect.isclass(value) else ()):
                for attribute, member in vars(kind).items():
                    is_public = attribute == "__init__" or not attribute.startswith("_")
                    if is_public and inspect.isfunction(getattr(member, "__func__", member)):
                        found[f"{kind.__name__}.{attribute}"] = kind, attribute
    return found


def _uses(name, parameters):
    """A parameter counts by its name and its method's, so a subclass need not repeat them all."""
    method = name.rpartition(".")[2] if name[0].isupper() else name
    family = "vectorizer" if "Vectorizer" in name else "model" if name[0].isupper() else ""
    return {
        name,
        *(f"{family} {method}({p}=)".strip() for p in parameters if p not in ("self", "cls")),
    }


def everything():
    wanted = set()
    for name, (holder, attribute) in _public().items():
        parameters = inspect.signature(getattr(holder, attribute)).parameters.values()
        named = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        wanted |= _uses(name, named)
    return wanted


@contextmanager
def recording(used):
    """Add to `used` what the rows call meanwhile, with the arguments that they give."""

    def recorded(name, function):
        @functools.wraps(function)
        def call(*args, **kwargs):
            used.add(name)
            if Path(sys._getframe(1).f_code.co_filename).parent == FOLDER:
                given = inspect.signature(function).bind(*args, **kwargs).arguments
                used.update(_uses(name, [*given, *kwargs]))
            return function(*args, **kwargs)

        return call

    rows = [module for name, module in sys.modules.items() if name.startswith("tests.matrix.")]
    with pytest.MonkeyPatch.context() as patch:
        for name, (holder, attribute) in _public().items():
            if inspect.isclass(holder):
                member = vars(holder)[attribute]
                wrapper = recorded(name, getattr(member, "__func__", member))
                is_plain = inspect.isfunction(member)
                patch.setattr(holder, attribute, wrapper if is_plain else type(member)(wrapper))
                continue
            function = getattr(holder, attribute)
            for module in [holder, *rows]:
                if getattr(module, attribute, None) is function:
                    patch.setattr(module, attribute, recorded(name, function))
        yield
