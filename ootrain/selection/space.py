"""What a search may vary, and how a choice of settings becomes a training."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from typing import Any

from ootrain.errors import UsageError
from ootrain.options import LEARNER_DEFAULTS, ColumnOptions, LearnerOptions, ValidationOptions
from ootrain.progress import Progress
from ootrain.runtime import Runtime
from ootrain.store.reader import Store
from ootrain.train.request import Request

Choice = dict[str, Any]  # learner options, by name

# Lowest and highest, on a logarithmic scale. Whole bounds mean whole values.
_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "gbdt": {
        "learning_rate": (0.03, 0.3),
        "num_leaves": (8, 512),
        "min_data_in_leaf": (5, 500),
        "feature_fraction": (0.4, 1.0),
        "lambda_l2": (0.01, 300.0),
        "cat_smooth": (1.0, 300.0),
        "cat_l2": (1.0, 1000.0),
        "max_cat_threshold": (4, 128),
    },
    "forest": {
        "num_leaves": (32, 2048),
        "min_data_in_leaf": (1, 100),
        "feature_fraction_bynode": (0.1, 1.0),
    },
    "linear": {"lambda_l2": (0.1, 1000.0)},
}
# Boosting trials stop early, and so find their own number of iterations.
_MOST_ITERATIONS, _PATIENCE = 500, 20
# The best number of iterations grows as about this power of the rows.
_ITERATION_GROWTH = 0.4


def iterations_for_all_rows(iterations: int, share: float) -> int:
    """From the best number on a share of them. As it stood, that would stop far too soon."""
    return min(round(iterations / share**_ITERATION_GROWTH), 2 * _MOST_ITERATIONS)


@contextmanager
def quietly(runtime: Runtime) -> Iterator[None]:
    progress, runtime.progress = runtime.progress, Progress()
    try:
        yield
    finally:
        runtime.progress = progress


class Space:
    """The options that the user gave stay as they are."""

    def __init__(
        self,
        store: Store,
        valid: Store | None,
        columns: ColumnOptions,
        validation: ValidationOptions,
        given: Mapping[str, Any],
        runtime: Runtime,
    ) -> None:
        def given_of(kind: type) -> Choice:
            return {
                option.name: given[option.name] for option in fields(kind) if option.name in given
            }

        self.fixed, self.columns = given_of(LearnerOptions), given_of(ColumnOptions)
        self._data, self._runtime = (store, valid, columns), runtime
        self._validation = replace(validation, early_stopping_rounds=None)
        self.patience = validation.early_stopping_rounds or _PATIENCE
        self.base = self.request({})
        self.learners = []
        for learner in [self.fixed["learner"]] if "learner" in self.fixed else _RANGES:
            with quietly(runtime), suppress(UsageError):  # not for this objective or these options
                self.request({"learner": learner})
                self.learners.append(learner)

    def ranges(self, learner: str) -> dict[str, tuple[float, float]]:
        has_categories = any(feature.categorical for feature in self.base.schema.features)
        return {
            name: limits
            for name, limits in _RANGES[learner].items()
            if name not in self.fixed and (has_categories or "cat_" not in name)
        }

    def request(self, choice: Choice) -> Request:
        """With no choice, the training that the user's options alone would give."""
        options, validation = self.fixed | choice, self._validation
        options = LEARNER_DEFAULTS.get(options.get("learner", ""), {}) | options
        if choice.get("learner") == "gbdt" and "num_iterations" not in self.fixed:
            options["num_iterations"] = _MOST_ITERATIONS
            validation = replace(validation, early_stopping_rounds=self.patience)
        return Request.of(*self._data, LearnerOptions(**options), validation, None, self._runtime)
