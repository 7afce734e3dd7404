"""Turns a request into a `Job`, refusing early what cannot work."""

from dataclasses import dataclass, replace
from pathlib import Path

from ootrain.errors import OotrainError
from ootrain.metrics import make_metric
from ootrain.model.model import Model
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.store.reader import Store
from ootrain.train import choices, model_room
from ootrain.train.census import Census, count_codes, take_census
from ootrain.train.growing.coarsen import Coding, choose_coding
from ootrain.train.growing.gradients import GradientStep
from ootrain.train.growing.grower import Grower, Sizes
from ootrain.train.growing.layout import Layout
from ootrain.train.growing.monotone import directions_of
from ootrain.train.growing.refit import refitted_base
from ootrain.train.job import Job
from ootrain.train.outline import Outline, allot_for_trees
from ootrain.train.passes import Reader
from ootrain.train.request import Request, offsets_beyond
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
    unused = offsets_beyond(model, valid.schema)
    roles = {role: column for role, column in valid.schema.roles.items() if role not in unused}
    return Schema(model.columns_in(valid.schema, valid.path), roles)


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
