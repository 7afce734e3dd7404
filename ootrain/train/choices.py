"""Settles what the options leave open: the features, the objective and the rows' roles."""

import math
from dataclasses import fields, replace
from typing import Any

from ootrain.errors import OotrainError, UsageError
from ootrain.metrics import metric_class
from ootrain.model.model import Model
from ootrain.objectives import objective_kind
from ootrain.objectives.base import OBJECTIVE_OPTIONS, Labels, Objective
from ootrain.objectives.classes import Binary, positive_class
from ootrain.objectives.forests import for_forest
from ootrain.options import ColumnOptions, LearnerOptions, ValidationOptions
from ootrain.progress import Progress
from ootrain.schema import OFFSET_ROLES, Column, Schema
from ootrain.settings import flag
from ootrain.store.reader import Store
from ootrain.tables.names import parse_time, resolve_names
from ootrain.train.census import Census
from ootrain.train.rows import RowRule

_LINEAR_OPTIONS = (
    "learner",
    "objective",
    "positive_class",
    "num_iterations",
    "lambda_l2",
    "seed",
    "sample",
)
# The share of the features that a split of a regression forest chooses from.
_FOREST_FRACTION = 0.8
_RARE_SHARE, _RARE_PENALTY_ROWS = 0.005, 5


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
        if {learner.learner, init.options.get("learner", "gbdt")} != {"gbdt"}:
            raise UsageError("--init-model continues only boosted trees, with --learner gbdt.")
        if learner.objective and objective_kind(learner.objective).name != init.objective.name:
            raise UsageError(
                f"--init-model has the objective {init.objective.name}, which --objective "
                f"{learner.objective} cannot continue."
            )
        _check_positive_class(learner.positive_class, init.objective, column)
        return init.objective
    distinct = None if summary.values is None else list(summary.values)
    labels = Labels(column, summary.minimum, summary.maximum, distinct)
    kind = kind_for(column, None if distinct is None else len(distinct), learner)
    objective = kind.for_labels(labels, learner)
    _check_positive_class(learner.positive_class, objective, column)
    if (
        learner.objective is None
        and objective.task == "number"
        and "exposure" in store.schema.roles
    ):
        raise UsageError(
            "--exposure needs an --objective. With poisson, gamma or tweedie it scales the "
            "prediction. With regression its logarithm would only be added."
        )
    if objective.task == "multiclass" and store.schema.roles.keys() & OFFSET_ROLES:
        progress.warn("--offset and --exposure move every class alike, so they have no effect.")
    if learner.objective is None:
        progress.note(f"The objective is {objective}, chosen from the label {column.name!r}.")
    return suited_to(learner.learner, objective, store.schema)


def kind_for(label: Column, values: int | None, learner: LearnerOptions) -> type[Objective]:
    """The objective asked for, or the one for a label of so many values (None for very many)."""
    few = values is not None and values <= 2
    chosen = "binary" if few else "multiclass" if label.categorical else "regression"
    return objective_kind(chosen if learner.objective is None else learner.objective)


def _check_positive_class(asked: str | None, objective: Objective, label: Column) -> None:
    if asked is None:
        return
    if not isinstance(objective, Binary):
        raise UsageError(
            f"--positive-class does not apply to the objective {objective}. Leave it out, or "
            f"check that the label {label.name!r} has two values."
        )
    if positive_class(list(objective.classes), label, asked) != objective.classes[1]:
        raise UsageError(f"--init-model is {objective}, which --positive-class cannot change.")


def suited_to(learner: str, objective: Objective, schema: Schema) -> Objective:
    """The objective as this learner fits it, or an error if it cannot."""
    suited: Objective | None
    suited, takes = objective, "every objective but l1, huber, quantile and lambdarank"
    if learner == "forest":
        suited, takes = for_forest(objective), "regression, binary and multiclass"
    if suited is None or (learner == "linear" and (objective.refit or objective.task == "rank")):
        raise UsageError(f"--learner {learner} takes {takes}, not {objective.name}.")
    if suited is not objective and schema.roles.keys() & OFFSET_ROLES:
        raise UsageError(
            "A forest averages the shares of classes, to which --offset and --exposure cannot be "
            "added. Convert without them, or choose another --learner."
        )
    return suited


def unused_options(learner: str) -> set[str]:
    """The options that mean nothing to a learner."""
    if learner == "gbdt":
        return set()
    if learner == "forest":
        return {"learning_rate", "early_stopping_rounds"}
    every = {option.name for option in fields(LearnerOptions)} | {"early_stopping_rounds"}
    return every - {*_LINEAR_OPTIONS, *OBJECTIVE_OPTIONS}


def check_options(learner: LearnerOptions, validation: ValidationOptions) -> None:
    """Refuse what is wrong whatever the data holds, before hours are spent on converting."""
    if learner.objective is not None:
        objective_kind(learner.objective)
    for name in validation.metric:
        metric_class(name)
    _refuse_unused(learner, validation)
    sources = {
        "--valid": validation.valid or None,
        "--holdout": validation.holdout,
        "--valid-from": validation.valid_from,
    }
    given = [name for name, value in sources.items() if value is not None]
    if len(given) > 1:
        raise UsageError(f"{' and '.join(given)} each name validation rows. Give only one.")
    if not given and (validation.early_stopping_rounds or validation.metric):
        name = "--early-stopping-rounds" if validation.early_stopping_rounds else "--metric"
        raise UsageError(f"{name} needs validation rows. Add --valid, --holdout or --valid-from.")


def _refuse_unused(learner: LearnerOptions, validation: ValidationOptions) -> None:
    given = vars(learner) | vars(validation)
    defaults = vars(LearnerOptions()) | vars(ValidationOptions())
    for name in sorted(unused_options(learner.learner)):
        if given[name] != defaults[name]:
            raise UsageError(
                f"{flag(name)} does not apply to --learner {learner.learner}. Leave it out."
            )


def settle_learner(learner: LearnerOptions, objective: Objective, features: int) -> LearnerOptions:
    fraction, step = 1.0, learner.max_delta_step
    if learner.learner == "forest":
        fraction = _FOREST_FRACTION if objective.task == "number" else 1 / math.sqrt(features)
        learner = replace(learner, learning_rate=1 / learner.num_iterations)
    learner = replace(learner, feature_fraction_bynode=learner.feature_fraction_bynode or fraction)
    if step is None:
        step = min(objective.largest_step / learner.learning_rate, objective.largest_newton_step)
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


def settle_penalty(
    learner: LearnerOptions, objective: Objective, census: Census, progress: Progress
) -> LearnerOptions:
    """With a rare class, leaves gather round single rows of it, and the model ends worse than a
    constant. An L1 penalty of a few rows stops that, and hardly slows a leaf that has many."""
    if learner.lambda_l1 is not None:
        return learner
    share = min(census.means[0], 1 - census.means[0]) if objective.task == "binary" else 1
    if share >= _RARE_SHARE or learner.learner != "gbdt":
        return replace(learner, lambda_l1=0.0)
    penalty = _RARE_PENALTY_ROWS * census.mean_weight / census.weight_unit
    progress.note(f"One class is {share:.2g} of the rows, so --lambda-l1 is {penalty:.3g}.")
    return replace(learner, lambda_l1=penalty)


def choose_rule(schema: Schema, objective: Objective, options: ValidationOptions) -> RowRule:
    if "group" not in schema.roles and (
        objective.task == "rank" or any(metric_class(m).takes_queries for m in options.metric)
    ):
        raise UsageError("lambdarank and NDCG need each row's query. Name its column with --group.")
    times = options.train_from, options.valid_from
    if times != (None, None) and "time" not in schema.roles:
        raise UsageError("--train-from and --valid-from need a store converted with --time COLUMN.")
    first, held = (None if at is None else parse_time(at, schema.roles["time"]) for at in times)
    return RowRule(objective, options.holdout, first, held)
