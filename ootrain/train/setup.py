"""Turns a store and options into a `Job`, refusing early what cannot work."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ootrain.errors import OotrainError, UsageError
from ootrain.metrics import make_metric
from ootrain.model.model import Model
from ootrain.model.tree import Tree
from ootrain.objectives.base import Objective
from ootrain.options import ColumnOptions, LearnerOptions, ValidationOptions
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.store.reader import Store
from ootrain.train import choices, model_room, ranking
from ootrain.train.census import Census, count_codes, take_census
from ootrain.train.growing import quantiles
from ootrain.train.growing.coarsen import Coding, choose_coding
from ootrain.train.growing.gradients import GradientStep
from ootrain.train.growing.grower import Grower, Sizes
from ootrain.train.growing.layout import Layout
from ootrain.train.growing.monotone import continued_constraints, directions_of
from ootrain.train.growing.refit import refitted_base
from ootrain.train.growing.workset import Shape
from ootrain.train.job import Job
from ootrain.train.passes import Reader
from ootrain.train.resources import Allotment, Needs, allot
from ootrain.train.rows import RowRule
from ootrain.train.validation import Validation

# Past this ratio of the mean weight to the smallest, one limb would blur the lightest rows.
_ONE_LIMB_WEIGHT_SPREAD = 2**8
# Times the largest label, this still leaves gradients finite.
_LARGEST_MEAN_WEIGHT = 1e30


class NoRows(OotrainError):
    def __init__(self, purpose: str, store: Store) -> None:
        self.purpose = purpose
        super().__init__(
            f"None of the {store.rows:,} rows is left for {purpose}. Rows need a label and a "
            "weight above 0; check too --holdout, --train-from and --valid-from."
        )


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
            for role in sorted(_offsets_beyond(init, schema)):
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


@dataclass(frozen=True)
class Outline:
    """As much of a training as its costs depend on, which is known before there is a store."""

    schema: Schema
    rows: int
    slab_rows: int
    valid_slab_rows: int | None  # of a validation store
    max_bin: int | None
    learner: LearnerOptions
    objective: Objective
    init: Model | None

    @classmethod
    def of(cls, request: Request) -> "Outline":
        store, valid = request.store, request.valid
        return cls(
            request.schema, store.rows, store.slab_rows, valid.slab_rows if valid else None,
            request.max_bin, request.learner, request.rule.objective, request.init,
        )  # fmt: skip

    @cached_property
    def layout(self) -> Layout:
        """A guess, as the true one follows from the rows with each code."""
        return Layout([choose_coding(f, None, self.max_bin) for f in self.schema.features])

    @cached_property
    def sizes(self) -> Sizes:
        return Sizes.of(self.layout, self.learner, self.rows)

    def model_bytes(self, resumed: Model | None) -> int:
        """A resumed run asks for more than the first only if its model has outgrown that."""
        first = self.init.trees if self.init else []
        goal = len(first) + self.learner.num_iterations * self.objective.outputs

        def from_trees(trees: list[Tree]) -> int:
            return model_room.tree_bytes(trees) + model_room.room_for(
                goal - len(trees), self.sizes.leaves
            )

        outgrown = resumed and model_room.tree_bytes(resumed.trees) > from_trees(first)
        return from_trees(resumed.trees if resumed and outgrown else first)


def allot_for_trees(
    outline: Outline, runtime: Runtime, resumed: Model | None = None
) -> tuple[Allotment, Shape]:
    schema, sizes, objective = outline.schema, outline.sizes, outline.objective
    shape = Shape(objective.outputs, sizes.nodes, "weight" in schema.roles, sampled=True)
    needs = Needs.of(schema, outline.slab_rows, sizes, shape, outline.model_bytes(resumed))
    if outline.valid_slab_rows:
        needs = needs.with_validation_store(schema, outline.valid_slab_rows, objective.outputs)
    more_bytes = quantiles.worker_bytes(sizes.leaves) if objective.refit else 0
    more_bytes += ranking.WORKER_BYTES if objective.task == "rank" else 0
    needs = replace(needs, worker_bytes=needs.worker_bytes + more_bytes)
    return allot(needs, -(-outline.rows // outline.slab_rows), runtime), shape


@dataclass(frozen=True)
class Start:
    """What every learner starts from."""

    model: Model
    reader: Reader
    census: Census
    codings: list[Coding]
    validation: Validation | None


def make_start(
    request: Request, resumed: Model | None, runtime: Runtime, scratch: Path, readers: int
) -> Start:
    store, schema, objective = request.store, request.schema, request.rule.objective
    names = request.validation.metric or objective.default_metrics
    metrics = [make_metric(name, objective) for name in names]
    reader = Reader(store, schema, runtime, readers)
    census = take_census(reader, request.rule)
    _check_rows(census.training_rows, "training", store)
    _check_weights(census, schema, runtime)
    counted = zip(schema.features, count_codes(reader), strict=True)
    codings = [choose_coding(feature, counts, request.max_bin) for feature, counts in counted]
    model = resumed or _first_model(request, reader, census, metrics[0].name)

    validation = None
    if request.valid or request.rule.holds_out:
        source, rule, starts = reader, request.rule, census.validation_starts
        if request.valid:
            valid_schema, rule = validation_schema(model, request.valid), RowRule(objective)
            source = Reader(request.valid, valid_schema, runtime, readers)
            starts = take_census(source, rule).validation_starts
        _check_rows(starts[-1], "validation", source.store)
        validation = Validation(model, metrics, source, rule, starts, runtime, scratch)
    return Start(model, reader, census, codings, validation)


def make_job(request: Request, resumed: Model | None, runtime: Runtime, scratch: Path) -> Job:
    store, schema, learner = request.store, request.schema, request.learner
    objective = request.rule.objective
    outline = Outline.of(request)
    allotment, shape = allot_for_trees(outline, runtime, resumed)

    start = make_start(request, resumed, runtime, scratch, allotment.readers)
    learner = choices.settle_penalty(learner, objective, start.census, runtime.progress)
    layout, directions = Layout(start.codings), directions_of(learner.monotone_constraints, schema)
    layout.fields["monotone"] = directions[layout.fields["feature"]]
    least_limbs = 1 + (start.census.weight_spread > _ONE_LIMB_WEIGHT_SPREAD)
    step = GradientStep(objective, learner.seed, least_limbs, runtime, allotment.workers)
    sizes = Sizes.of(layout, learner, store.rows)
    unit = start.census.weight_unit
    grower = Grower(layout, learner, unit, sizes, allotment.slots, runtime, allotment.workers)
    room = model_room.ModelRoom(
        start.model, outline.model_bytes(resumed), sizes.leaves, runtime.budget
    )
    return Job(
        start.model, learner, runtime, scratch, start.reader, request.rule, start.census, layout,
        shape, allotment.window_bytes, allotment.workers, step, grower, start.validation,
        request.key(), room,
    )  # fmt: skip


def _first_model(request: Request, reader: Reader, census: Census, metric: str) -> Model:
    schema, objective, init = request.schema, request.rule.objective, request.init
    options = request.recorded_options()
    if init is None:
        base_scores = objective.base_scores(census.means, schema.roles["label"])
        if refit := objective.refit:
            base_scores = [
                refitted_base(base_scores[0], refit, reader, request.rule, census.weight)
            ]
        return Model(schema, objective, base_scores, options=options)
    curves = {}
    if request.valid or request.rule.holds_out:
        earlier = init.curves.get(metric, [])
        curves[metric] = earlier + [None] * (init.iterations - len(earlier))
    sampling = init.sampling if init.sampling and init.sampling["key"] == request.key() else None
    trees = [tree.extended(init.schema, schema) for tree in init.trees]
    return replace(
        init, schema=schema, trees=trees, options=options, curves=curves, sampling=sampling
    )


def validation_schema(model: Model, valid: Store) -> Schema:
    if "label" not in valid.schema.roles:
        raise OotrainError(f"{valid.path} has no label to validate on. Convert it with --label.")
    unused = _offsets_beyond(model, valid.schema)
    roles = {role: column for role, column in valid.schema.roles.items() if role not in unused}
    return Schema(model.columns_in(valid.schema, valid.path), roles)


def _offsets_beyond(model: Model, schema: Schema) -> set[str]:
    """The roles of `schema` that would add to scores, and that the model was trained without."""
    return {"offset", "exposure"} & (schema.roles.keys() - model.schema.roles.keys())


def _check_weights(census: Census, schema: Schema, runtime: Runtime) -> None:
    mean = census.mean_weight
    if census.weight_unit == 1 and mean <= _LARGEST_MEAN_WEIGHT:
        return
    fact = f"The weights in {schema.roles['weight'].name!r} average {mean:.3g}"
    if not 1 / _LARGEST_MEAN_WEIGHT <= mean <= _LARGEST_MEAN_WEIGHT:
        raise OotrainError(f"{fact}, which is too far from 1 to compute with. Scale them.")
    runtime.progress.note(f"{fact}, so they are scaled to average 1.")


def _check_rows(rows: int, purpose: str, store: Store) -> None:
    if not rows:
        raise NoRows(purpose, store)
