"""`LabeledLDA`: its methods and their documentation."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import ClassifierTags, Tags

from dask_gpulda import estimator
from dask_gpulda.errors import InputError
from dask_gpulda.estimator import columns
from dask_gpulda.estimator.checks import MOST_TOPICS, whole
from dask_gpulda.lda import LDA, Words
from dask_gpulda.model.topic_model import TopicModel
from dask_gpulda.sampling.labels import LabelPrior
from dask_gpulda.sampling.prior_values import Priors
from dask_gpulda.sampling.row_learning import ROWS
from dask_gpulda.variants.base import VariantLDA, with_shared_parameters
from dask_gpulda.variants.labels import Label, classes_of, label_frame, label_rows
from dask_gpulda.variants.prediction import Predictor, accuracy, predicted

#: It has `classes`, and `topic_labels`: each topic's index into those, or -1 if it is free.
ANNEX = "labels"


class LabeledLDA(VariantLDA, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Topics that belong to labels. A document may use only its labels' topics and the free ones.

    Parameters
    ----------
    topics_per_label : int
        The topics that each label owns. They come in the order of `classes_`, and bear its name.
    n_free : int
        Topics that every document may use, for what the labels do not explain. They come last.
    **shared
        `LDA`'s parameters for Gibbs sampling, less `n_init`. A key of `seed_words` may be a label.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in order.
    topic_labels_ : list
        Each topic's label, or None if it is free.
    n_components : int
        The number of topics. The other attributes are `LDA`'s.

    Examples
    --------
    >>> texts = ["rocket orbit launch", "bread flour oven", "bread in orbit"] * 20
    >>> tagged = LabeledLDA(max_iter=20).fit(texts, ["space", "food", ["food", "space"]] * 20)
    >>> tagged.topic_names_
    ['food', 'space']
    >>> tagged.predict(["a rocket launch"]).tolist()
    ['space']
    """

    _annex = ANNEX
    #: The labels decide which topic is which, so chains would have nothing to agree on.
    n_init = 1

    @with_shared_parameters("n_init")
    def __init__(self, topics_per_label: int = 1, n_free: int = 0, **shared: Any) -> None:
        self.topics_per_label = topics_per_label
        self.n_free = n_free
        self._set_shared(shared)

    def fit(
        self, X: Any, y: Any = None, *, vocabulary: Words = None, start_from: LDA | None = None
    ) -> Self:
        """Learn the topics.

        `y` has a label, a list of labels or a null for each document, or names a kept column of a
        corpus. A document with no label may use every topic. `start_from` needs the same labels.
        """
        X, frame = _with_labels(X, y)
        classes = classes_of(frame)
        variant = self._variant(classes, frame)
        if start_from is not None:
            self._check_topics("start_from", start_from, classes)
        estimator.fitting.fit(self, X, vocabulary, start_from, variant)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        decay: float = 1.0,
        grow_vocabulary: bool = False,
        count_again: bool = False,
        vocabulary: Words = None,
        classes: Any = None,
    ) -> Self:
        """As `LDA.partial_fit`. The first call fixes the labels: `classes`, or those of `y`."""
        decay = estimator.updating.check_decay(decay)
        X, frame = _with_labels(X, y)
        if not self.__sklearn_is_fitted__():
            known = frame if classes is None else columns.as_frame("classes", classes, None)
            variant = self._variant(classes_of(known), frame)
            estimator.fitting.fit(self, X, vocabulary, None, variant)
            return self
        variant = self._variant(self.classes_.tolist(), frame)
        self._check_topics("the model", self, self.classes_.tolist())
        estimator.updating.update(self, X, vocabulary, decay, grow_vocabulary, count_again, variant)
        return self

    def predict_proba(self, X: Any) -> Any:
        """Each label's part of a document's labelled topics, in the order of `classes_`.

        For a Series it is a frame with a column for each label. It is lazy if `X` is.
        """
        predictor = self._predictor
        return predicted(self, X, predictor, predictor.probabilities)

    def predict(self, X: Any) -> Any:
        """The label with the largest share. For a Series it is a Series, and lazy if `X` is."""
        predictor = self._predictor
        return predicted(self, X, predictor, predictor.labels)

    def score(self, X: Any, y: Any = None) -> float:
        """The share of labelled documents for which `predict` gives one of their labels.

        Without `y` it is `LDA.score`.
        """
        if y is None:
            return super().score(X)
        return accuracy(self, X, label_frame(X, y), self._predictor)

    @property
    def classes_(self) -> np.ndarray:
        classes = self.model_.annexes[ANNEX]["classes"]
        return np.array(classes, object if isinstance(classes[0], str) else None)

    @property
    def topic_labels_(self) -> list[Label | None]:
        labels = [*self.classes_.tolist(), None]
        return [labels[index] for index in self._predictor.topic_labels]

    @property
    def n_components(self) -> int:  # type: ignore[override]
        return self.model_.n_topics

    @property
    def _predictor(self) -> Predictor:
        return Predictor(self.classes_, self.model_.annexes[ANNEX]["topic_labels"])

    def _variant(self, classes: list[Label], frame: Any) -> estimator.fitting.Variant:
        self._check_method()
        each = whole("topics_per_label", self.topics_per_label, 1, MOST_TOPICS)
        n_free = whole("n_free", self.n_free, 0, MOST_TOPICS)
        if (n_topics := len(classes) * each + n_free) > MOST_TOPICS:
            raise InputError(
                f"{len(classes):,} labels with topics_per_label={each} and n_free={n_free} make "
                f"{n_topics:,} topics, but the most is {MOST_TOPICS:,}"
            )
        prior = LabelPrior(len(classes), each, n_free, learned=self.doc_topic_prior is None)
        owned = {str(label): range(i * each, (i + 1) * each) for i, label in enumerate(classes)}
        return estimator.fitting.Variant(
            prior,
            columns={
                ROWS: columns.matrix_of(frame, partial(label_rows, classes), len(classes) + 1)
            },
            n_topics=n_topics,
            named_topics=owned,
            finished=partial(_finished, prior, classes, owned),
        )

    def _check_topics(self, what: str, other: Any, classes: list[Label]) -> None:
        owners = [label for label in classes for _ in range(self.topics_per_label)]
        if getattr(other, "topic_labels_", None) != owners + [None] * self.n_free:
            raise InputError(
                f"{what} must be a LabeledLDA with the same labels, topics_per_label and n_free"
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(poor_score=True)
        tags.target_tags.required = True
        return tags


def _with_labels(X: Any, y: Any) -> tuple[Any, Any]:
    return columns.in_step(X, label_frame(X, y), "labels")


def _finished(
    prior: LabelPrior,
    classes: list[Label],
    owned: dict[str, range],
    model: TopicModel,
    priors: Priors,
) -> TopicModel:
    names = {
        topic: label if len(topics) == 1 else f"{label} {number}"
        for label, topics in owned.items()
        for number, topic in enumerate(topics, 1)
    }
    owners = prior.topic_columns
    annex = {"classes": classes, "topic_labels": np.where(owners < len(classes), owners, -1)}
    model = model.renamed({**names, **model.given_names})
    return dataclasses.replace(model, annexes={**model.annexes, ANNEX: annex})
