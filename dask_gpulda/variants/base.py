"""What the variants' estimators share: `LDA`'s parameters, less those that do not apply."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar

from dask_gpulda.errors import InputError
from dask_gpulda.lda import LDA
from dask_gpulda.model.topic_model import TopicModel

Init = TypeVar("Init", bound=Callable[..., None])

_PARAMETERS = inspect.signature(LDA).parameters


def with_shared_parameters(*without: str) -> Callable[[Init], Init]:
    """Spell a constructor's `**shared` out as `LDA`'s parameters, as scikit-learn needs them."""

    def decorate(init: Init) -> Init:
        *own, _ = inspect.signature(init).parameters.values()
        left_out = ("n_components", *vars(VariantLDA), *without)
        shared = [parameter for name, parameter in _PARAMETERS.items() if name not in left_out]
        init.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        return init

    return decorate


class VariantLDA(LDA, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """An `LDA` whose documents have priors of their own."""

    #: The annex in which the model keeps what the variant has learned.
    _annex: ClassVar[str]

    # These are for `LDA`'s other methods, and for scripts that were written for scikit-learn.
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
