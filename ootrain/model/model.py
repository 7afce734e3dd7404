"""A trained model: all that scoring raw tables needs."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ootrain.errors import OotrainError
from ootrain.model.tree import Tree
from ootrain.objectives.base import Objective
from ootrain.schema import OFFSET_ROLES, Column, Schema

if TYPE_CHECKING:
    from ootrain.model.scorer import Scorer

_MOST_READ_IN_VAIN = 100


@dataclass(frozen=True)
class Importance:
    feature: str
    gain: float
    splits: int


@dataclass(eq=False)
class Model:
    schema: Schema
    objective: Objective
    base_scores: list[float]
    # One for each output of the first iteration, then of the second, and so on.
    trees: list[Tree] = field(default_factory=list)
    # The learner options, for the record.
    options: dict[str, Any] = field(default_factory=dict)
    # For a validation metric, its value after each iteration.
    curves: dict[str, list[float | None]] = field(default_factory=dict)
    # How the latest sample was drawn, so that training can go on as if it had never stopped.
    sampling: dict[str, Any] | None = None

    @property
    def iterations(self) -> int:
        return len(self.trees) // self.objective.outputs

    def first_iterations(self, count: int) -> "Model":
        if count == self.iterations:
            return self
        curves = {name: curve[:count] for name, curve in self.curves.items()}
        trees = self.trees[: count * self.objective.outputs]
        return replace(self, trees=trees, curves=curves, sampling=None)

    def used_features(self, first_iteration: int = 0) -> set[int]:
        trees = self.trees[first_iteration * self.objective.outputs :]
        return {feature for tree in trees for feature in tree.splits["feature"].tolist()}

    def features_to_read(self) -> tuple[Column, ...]:
        """From a table: all, so that faults show, but of a wide model only those that it uses."""
        features = self.schema.features
        if len(features) <= _MOST_READ_IN_VAIN:
            return features
        return tuple(features[at] for at in sorted(self.used_features() | {0}))

    def importances(self) -> list[Importance]:
        """Every feature, the greatest total gain first."""
        gains, splits = (
            np.zeros(len(self.schema.features)),
            np.zeros(len(self.schema.features), int),
        )
        for tree in self.trees:
            np.add.at(gains, tree.splits["feature"], tree.splits["gain"])
            np.add.at(splits, tree.splits["feature"], 1)
        found = map(Importance, self.schema.names, gains.tolist(), splits.tolist())
        return sorted(found, key=lambda importance: -importance.gain)

    def columns_in(self, schema: Schema, source: object) -> tuple[Column, ...]:
        """The model's features as a store has them. Its bins must extend the model's."""
        offered = {column.name: column for column in schema.features}
        remedy = "Make a store that suits the model with `ootrain convert --like MODEL`."
        for feature in self.schema.features:
            if feature.name not in offered:
                raise OotrainError(f"{source} lacks the model's feature {feature.name!r}. {remedy}")
            if not offered[feature.name].extends(feature):
                raise OotrainError(
                    f"{source} has other bins than the model for {feature.name!r}. {remedy}"
                )
        for role in OFFSET_ROLES & (self.schema.roles.keys() - schema.roles.keys()):
            raise OotrainError(f"{source} lacks the model's {role} column. {remedy}")
        return tuple(offered[name] for name in self.schema.names)

    def scorer(self, slab_schema: Schema) -> "Scorer":
        """Something that scores slabs of a schema whose bins extend the model's."""
        from ootrain.model.scorer import Scorer

        return Scorer(self, slab_schema)
