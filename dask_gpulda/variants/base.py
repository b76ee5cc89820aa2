"""What the variants' estimators share: `LDA`'s parameters, and columns that go with a corpus."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar

from scipy import sparse

from dask_gpulda.base import alignment
from dask_gpulda.base.client import compute
from dask_gpulda.base.graphs import csr_meta, row_array
from dask_gpulda.errors import InputError
from dask_gpulda.estimator.inputs import is_lazy, is_table
from dask_gpulda.lda import LDA
from dask_gpulda.model.topic_model import TopicModel

Init = TypeVar("Init", bound=Callable[..., None])

#: `LDA`'s parameters for its other methods, and for scripts that were written for scikit-learn.
_NOT_SHARED = (
    "n_components",
    "n_processors",
    "learning_decay",
    "learning_offset",
    "batch_size",
    "total_samples",
    "mean_change_tol",
    "max_doc_update_iter",
)

_PARAMETERS = inspect.signature(LDA).parameters


def with_shared_parameters(*without: str) -> Callable[[Init], Init]:
    """Spell a constructor's `**shared` out as `LDA`'s parameters, as scikit-learn needs them."""

    def decorate(init: Init) -> Init:
        *own, _ = inspect.signature(init).parameters.values()
        left_out = (*_NOT_SHARED, *without)
        shared = [parameter for name, parameter in _PARAMETERS.items() if name not in left_out]
        init.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        return init

    return decorate


class VariantLDA(LDA, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """An `LDA` whose documents have priors of their own."""

    #: The annex in which the model keeps what the variant has learned.
    _annex: ClassVar[str]

    n_processors = learning_decay = learning_offset = batch_size = None
    total_samples = mean_change_tol = max_doc_update_iter = None

    def _set_shared(self, shared: dict[str, Any]) -> None:
        names = [name for name in self._get_param_names() if name not in vars(self)]
        if unknown := [name for name in shared if name not in names]:
            raise TypeError(f"{type(self).__name__} takes no parameter {unknown[0]!r}")
        for name in filter(_PARAMETERS.__contains__, names):
            setattr(self, name, shared.get(name, _PARAMETERS[name].default))

    def _hold(self, model: TopicModel, facts: Mapping[str, Any]) -> Self:
        if self._annex not in model.annexes:
            raise InputError(f"these topics come with no {self._annex}; LDA takes them")
        return super()._hold(model, facts)

    def _check_method(self) -> None:
        if self.learning_method != "gibbs":
            raise InputError(
                f"{type(self).__name__} needs learning_method='gibbs', not {self.learning_method!r}"
            )


def in_step(X: Any, frame: Any, what: str) -> tuple[Any, Any]:
    """A corpus and its frame, which give their rows in one order however often they are read."""
    if _is_shuffled(X) and X.ndim == 1 and _is_shuffled(frame):
        text = f"documents beside {what}"
        both = alignment.persisted(frame.assign(**{text: X}))
        return both[text].rename(X.name), both[list(frame.columns)]
    if _is_shuffled(X) or _is_shuffled(frame):
        raise InputError(
            f"Dask shuffles the documents or their {what}, which gives the rows in another order "
            "each time; persist() the frame, and take both from that"
        )
    frame = alignment.persisted(frame)
    if is_table(X) and not is_lazy(X) and not is_lazy(frame):
        _check_order(X.index, frame, what)
    elif is_table(X) and is_lazy(X) and X.npartitions == getattr(frame, "npartitions", None):
        pairs = zip(alignment.partitions(X.index), alignment.partitions(frame), strict=True)
        compute(*(alignment.task(_check_order, *pair, what) for pair in pairs))
    return X, frame


def _check_order(labels: Any, frame: Any, what: str) -> None:
    """Numbers of rows are compared by the fit, over all partitions."""
    if len(labels) == len(frame):
        alignment.paired(frame, len(labels), labels, what)


def _is_shuffled(collection: Any) -> bool:
    """A shuffle gives its rows in another order each time, and for each column."""
    if not (is_table(collection) and is_lazy(collection)):
        return False
    steps = (type(step).__name__ for step in collection.expr.lower_completely().walk())
    return any("Shuffle" in step or "P2P" in step for step in steps)


def matrix_of(frame: Any, rows: Callable[[Any], sparse.csr_matrix], n_columns: int) -> Any:
    """The `rows` of an eager frame, or a Dask array of those of each partition."""
    if not is_lazy(frame):
        return rows(alignment.in_pandas(frame))
    shared = alignment.constant(rows, "rows")
    frames = (alignment.task(alignment.in_pandas, part) for part in alignment.partitions(frame))
    parts = [alignment.task(alignment.call, shared, part) for part in frames]
    return row_array(parts, None, n_columns, csr_meta())
