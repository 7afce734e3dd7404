"""What is to be trained: a store and options, checked against each other."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from typing import Any

from ootrain.errors import UsageError
from ootrain.model.model import Model
from ootrain.options import ColumnOptions, LearnerOptions, ValidationOptions
from ootrain.runtime import Runtime
from ootrain.schema import OFFSET_ROLES, Schema
from ootrain.store.reader import Store
from ootrain.train import choices
from ootrain.train.growing.monotone import continued_constraints, directions_of
from ootrain.train.rows import RowRule


@dataclass(frozen=True)
class Request:
    """A training, with every option settled."""

    store: Store
    valid: Store | None
    schema: Schema
    max_bin: int | None
    learner: LearnerOptions
    validation: ValidationOptions
    rule: RowRule
    init: Model | None

    @classmethod
    def of(
        cls,
        store: Store,
        valid: Store | None,
        columns: ColumnOptions,
        learner: LearnerOptions,
        validation: ValidationOptions,
        init: Model | None,
        runtime: Runtime,
    ) -> "Request":
        choices.check_options(learner, validation)
        objective = choices.choose_objective(store, learner, init, runtime.progress)
        schema = choices.choose_schema(store.schema, columns)
        if init is not None:
            schema = Schema(init.columns_in(schema, store.path), schema.roles)
            for role in sorted(offsets_beyond(init, schema)):
                raise UsageError(
                    f"--init-model was trained without --{role}, and the data has one. "
                    "Convert without it, or train afresh."
                )
            constraints = continued_constraints(learner.monotone_constraints, init)
            learner = replace(learner, monotone_constraints=constraints)
        rule = choices.choose_rule(schema, objective, validation)
        learner = choices.settle_learner(learner, objective, len(schema.features))
        directions_of(learner.monotone_constraints, schema)
        widest = max((len(f.edges) + 1 for f in schema.features if not f.categorical), default=0)
        max_bin = columns.max_bin if columns.max_bin and columns.max_bin < widest else None
        return cls(store, valid, schema, max_bin, learner, validation, rule, init)

    def recorded_options(self) -> dict[str, Any]:
        """What the model says of its training. Its own trees say how many iterations it had."""
        options = asdict(self.learner) | asdict(self.validation) | {"max_bin": self.max_bin}
        left_out = "num_iterations", "valid", "positive_class", "metric"
        return {name: value for name, value in options.items() if name not in left_out}

    def key(self, *more: Any) -> str:
        """A digest of the training data, the options and `more`."""
        options, rule = self.recorded_options(), repr(self.rule)
        parts = self.store.fingerprint, self.schema.names, options, rule, more
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def offsets_beyond(model: Model, schema: Schema) -> frozenset[str]:
    """The roles of `schema` that would add to scores, and that the model was trained without."""
    return OFFSET_ROLES & (schema.roles.keys() - model.schema.roles.keys())
