"""`IGMNClassifier`: one mixture for each class, and Bayes' rule."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_consistent_length, column_or_1d

from fewtrial.estimators.base import Floats
from fewtrial.estimators.clusters import ClusterEstimator
from fewtrial.kernels.mixture import state as mixture_state
from fewtrial.kernels.mixture.density import score_rows


class IGMNClassifier(ClassifierMixin, ClusterEstimator):
    """A classifier that learns the density of each class in one pass.

    The settings are those of `IGMN`. `max_components` is divided evenly between the classes, each of which
    gets at least one. By default nothing is removed, since a rare class looks like an outlier.

    Example:
        >>> IGMNClassifier().fit([[0.0], [0.1], [5.0], [5.2]], list("aabb")).predict([[4.9]]).tolist()
        ['b']
    """

    def __init__(
        self,
        max_components: int = 200,
        *,
        novelty: float = 0.02,
        width: float | None = None,
        horizon: float | None = None,
        max_support: float | None = None,
        min_support: float = 0.0,
        merge: bool = True,
    ) -> None:
        self.max_components = max_components
        self.novelty = novelty
        self.width = width
        self.horizon = horizon
        self.max_support = max_support
        self.min_support = min_support
        self.merge = merge

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh and learn the rows of X, (n, features), with their labels y, in order."""
        return self._learn(X, y, None, first=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn more rows. The first call lists all `classes`, unless each of them is in its `y`."""
        return self._learn(X, y, classes, first=not self.__sklearn_is_fitted__())

    def _learn(self, X: ArrayLike, y: ArrayLike, classes: Any, first: bool) -> Self:
        rows, labels = self._rows(X, first=first), column_or_1d(y, warn=True)
        check_consistent_length(rows, labels)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        known = np.unique(labels if classes is None else classes) if first else self.classes_
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise ValueError(f"classes={classes!r} is not the same as on the first call, {known!r}")
        strangers = labels[~np.isin(labels, known)]
        if len(strangers):
            raise ValueError(
                f"y holds the label {strangers.tolist()[0]!r}, which is not among {known.tolist()}. "
                "Pass classes= to the first call of partial_fit."
            )
        if first:
            # Without a least variance, a column that happens to be constant in one class would decide alone.
            size = rows.shape[1]
            self._begin_classes(X, size, len(known), floor=0.2 * (size / (size + 9)) ** 2)
            self.classes_: NDArray[Any] = known
        self._learn_classes(rows, np.searchsorted(known, labels).astype(np.int64))
        return self

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        """(n, n_classes) log probabilities, in the order of `classes_`. A class without rows has -inf."""
        rows = self._rows(X)
        scores, unused = np.full((len(self.classes_), len(rows)), -np.inf), np.empty((len(rows), 0))
        for mixture, out in zip(self._mixtures(), scores, strict=True):
            if mixture_state.count(mixture):
                score_rows(mixture_state.with_own_scratch(mixture), rows, out, unused)
        return log_softmax(scores.T, axis=1)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """(n, n_classes) probabilities, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """(n,) the most probable class of each row."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def component_classes_(self) -> NDArray[Any]:
        """(n_components,) the class that each component belongs to."""
        counts = self._gather(lambda mixture: [mixture_state.count(mixture)])
        return np.repeat(self.classes_, counts.astype(int))

    def _describe(self) -> dict[str, Any]:
        return super()._describe() | {
            "classes": self.classes_.tolist(),
            "class_type": self.classes_.dtype.str,
        }

    def _recover(self, metadata: dict[str, Any]) -> None:
        super()._recover(metadata)
        kind = np.dtype(metadata["class_type"])
        if kind.kind == "V" or kind.itemsize * np.size(metadata["classes"]) > 2**26:
            raise ValueError(f"labels cannot have the type {kind}")
        self.classes_ = np.array(metadata["classes"], kind).reshape(self._classes)
