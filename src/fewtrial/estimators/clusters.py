"""What the density and the classifier share: a fine mixture for each class, merged when it is read."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fewtrial import archive, options
from fewtrial.estimators.base import Floats, MixtureEstimator
from fewtrial.kernels.mixture import state as mixture_state
from fewtrial.kernels.mixture.density import learn_classes
from fewtrial.kernels.mixture.merge import simplify
from fewtrial.kernels.mixture.state import Mixture

# Slots that learning has however few components are asked for. Without spare ones, the first rows would
# decide which clusters get a component.
LEAST_CAPACITY = 32
HASTE = 3.0  # less than for regression: haste forgets, which would shift the clusters of sorted rows


class ClusterEstimator(MixtureEstimator):
    """`_model` is a stack of mixtures, one for each class."""

    merge: bool

    def _begin_classes(self, X: ArrayLike, columns: int, classes: int, **settings: Any) -> None:
        if self.merge not in (True, False):
            raise ValueError(f"merge must be True or False, not {self.merge!r}")
        most = max(1, options.whole("max_components", self.max_components, 1) // classes)
        capacity = max(most, LEAST_CAPACITY) if self.merge and most > 1 else most
        mixture_state.check_size(columns, capacity, classes)
        empty = self._allocate(columns, capacity, inputs=columns, haste=HASTE, **settings)
        self._begin(X, mixture_state.stack([empty] * classes))
        self._classes, self._most = classes, most if self.merge else None
        self._merged: list[Mixture] = []

    def _learn_classes(self, rows: Floats, labels: NDArray[np.int64]) -> None:
        self._merged = []
        learn_classes(self._model, rows, labels)

    def _learners(self) -> list[Mixture]:
        return mixture_state.unstack(self._model)

    def _mixtures(self) -> list[Mixture]:
        if self._most is None:
            return self._learners()
        if not self._merged:
            copies = [Mixture(*map(np.copy, mixture)) for mixture in self._learners()]
            for copy in copies:
                simplify(copy, self._most)
            self._merged[:] = copies
        return self._merged

    def _blank(self, shapes: dict[str, tuple[int, ...]]) -> Mixture:
        columns, capacity = self.n_features_in_, shapes["mean"][-1]
        if shapes["mean"] != (self._classes, columns, capacity):
            raise ValueError("the mixtures do not have the estimator's columns and classes")
        mixture_state.check_size(columns, capacity, self._classes)
        return mixture_state.stack([mixture_state.allocate(columns, capacity)] * self._classes)

    def _restore(self, arrays: archive.Arrays) -> None:
        super()._restore(arrays)
        self._merged = []

    def _describe(self) -> dict[str, Any]:
        return {"mixtures": self._classes, "merged_to": self._most}

    def _recover(self, metadata: dict[str, Any]) -> None:
        most = metadata["merged_to"]
        self._classes = options.whole("mixtures", metadata["mixtures"], 1)
        self._most = None if most is None else options.whole("merged_to", most, 1, 2**31)
