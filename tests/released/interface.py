"""Describes the public names and flags. A release records `describe()` in `tests/fixtures/`."""

import inspect
import re
from importlib import import_module

import typer

MODULES = ["", ".errors", ".io", ".spgemm"]

#: The names that the user docs show. Any other may change or go.
DOCUMENTED = re.compile(
    r"""dask_gpulda(
        :(\w*LDA|LatentDirichletAllocation)(\.\w+)?
        | :CountVectorizer(\.(fit|\w*transform|build_\w+|get_\w+))?
        | :(choose_topics|default_vectorizer|read_corpus|write_shares|__version__)
        | \.io:(list_files|write_table)
        | \.(errors|spgemm):\w+
    )""",
    re.VERBOSE,
)


def _is_ours(value):
    return getattr(value, "__module__", "").startswith("dask_gpulda")


def parameters(function):
    """A [name, kind, default] for each parameter."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def _public(module):
    ours = [name for name, value in vars(module).items() if _is_ours(value) and callable(value)]
    return getattr(module, "__all__", None) or [
        name for name in ours if vars(module)[name].__module__ == module.__name__ and name[0] != "_"
    ]


def names():
    """The parameters of each public function and method, and None for any other name."""
    found = {}
    for module in (import_module(f"dask_gpulda{suffix}") for suffix in MODULES):
        for name in _public(module):
            value, path = getattr(module, name), f"{module.__name__}:{name}"
            is_error = inspect.isclass(value) and issubclass(value, Exception)
            found[path] = parameters(value) if callable(value) and not is_error else None
            for member, method in inspect.getmembers(value) if inspect.isclass(value) else ():
                if member[0] != "_" and inspect.isroutine(method) and _is_ours(method):
                    found[f"{path}.{member}"] = parameters(method)
    return {path: taken for path, taken in found.items() if DOCUMENTED.fullmatch(path)}


def flags():
    """For each command, its arguments in order, and each flag with its environment variable."""
    from dask_gpulda.cli import app

    return {
        name: {
            "arguments": [p.name for p in command.params if p.param_type_name == "argument"],
            "flags": {
                flag: p.envvar
                for p in command.params
                if p.param_type_name == "option"
                for flag in p.opts + p.secondary_opts
            },
        }
        for name, command in typer.main.get_command(app).commands.items()
    }


def describe():
    return {"names": names(), "commands": flags()}
