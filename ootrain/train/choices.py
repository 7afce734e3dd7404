"""Settles what the options leave open: the features, the objective and the rows' roles."""

from dataclasses import replace
from typing import Any

from ootrain.errors import OotrainError, UsageError
from ootrain.model.model import Model
from ootrain.objectives import objective_kind
from ootrain.objectives.base import OBJECTIVE_OPTIONS, Labels, Objective
from ootrain.options import ColumnOptions, LearnerOptions, ValidationOptions
from ootrain.progress import Progress
from ootrain.schema import Schema
from ootrain.settings import flag
from ootrain.store.reader import Store
from ootrain.tables.names import parse_time, resolve_names
from ootrain.train.rows import RowRule


def choose_schema(schema: Schema, columns: ColumnOptions) -> Schema:
    """The features that `--features` and `--ignore` leave, in the store's order."""
    known = schema.names + [column.name for column in schema.roles.values()]
    wanted = set(resolve_names(columns.features, known, "--features") or known)
    wanted -= set(resolve_names(columns.ignore, known, "--ignore"))
    features = tuple(feature for feature in schema.features if feature.name in wanted)
    if not features:
        raise UsageError("--features and --ignore leave no feature to train on.")
    return Schema(features, schema.roles)


def choose_objective(
    store: Store, learner: LearnerOptions, init: Model | None, progress: Progress
) -> Objective:
    column, summary = store.schema.roles.get("label"), store.manifest.label
    if column is None:
        raise UsageError(f"{store.path} has no label to learn. Convert the tables with --label.")
    if summary.missing == store.rows:
        raise OotrainError(
            f"The label {column.name!r} is blank in every row. Choose another --label."
        )
    if init is not None:
        if learner.objective and objective_kind(learner.objective).name != init.objective.name:
            raise UsageError(
                f"--init-model has the objective {init.objective.name}, which --objective "
                f"{learner.objective} cannot continue."
            )
        return init.objective
    distinct = None if summary.values is None else list(summary.values)
    name = learner.objective
    if name is None:
        few = distinct is not None and len(distinct) <= 2
        name = "binary" if few else "multiclass" if column.categorical else "regression"
    labels = Labels(column, summary.minimum, summary.maximum, distinct)
    objective = objective_kind(name).for_labels(labels, learner)
    if learner.objective is None:
        progress.note(f"The objective is {objective}, chosen from the label {column.name!r}.")
    return objective


def settle_learner(learner: LearnerOptions, objective: Objective) -> LearnerOptions:
    step = learner.max_delta_step
    if step is None:
        step = objective.largest_step and objective.largest_step / learner.learning_rate
    own: dict[str, Any] = {name: getattr(objective, name, None) for name in OBJECTIVE_OPTIONS}
    for name, value in own.items():
        if getattr(learner, name) in (None, value):
            continue
        if value is None:
            raise UsageError(
                f"{flag(name)} does not apply to the objective {objective.name}. "
                "Leave it out, or choose another --objective."
            )
        raise UsageError(f"--init-model has {flag(name)} {value:g}, which cannot be changed.")
    return replace(learner, objective=objective.name, max_delta_step=step, **own)


def choose_rule(schema: Schema, objective: Objective, options: ValidationOptions) -> RowRule:
    sources = {
        "--valid": options.valid,
        "--holdout": options.holdout,
        "--valid-from": options.valid_from,
    }
    given = [flag for flag, value in sources.items() if value]
    if len(given) > 1:
        raise UsageError(f"{' and '.join(given)} each name validation rows. Give only one.")
    if not given and (options.early_stopping_rounds or options.metric):
        flag = "--early-stopping-rounds" if options.early_stopping_rounds else "--metric"
        raise UsageError(f"{flag} needs validation rows. Add --valid, --holdout or --valid-from.")
    times = options.train_from, options.valid_from
    if any(times) and "time" not in schema.roles:
        raise UsageError("--train-from and --valid-from need a store converted with --time COLUMN.")
    starts = (parse_time(text, schema.roles["time"]) if text else None for text in times)
    return RowRule(objective, options.holdout, *starts)
