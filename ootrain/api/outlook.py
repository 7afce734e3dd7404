"""What a training job will be like, judged in seconds from its store or parts of its tables."""

import copy
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from ootrain.api.stores import narrowing, schema_of
from ootrain.budget import TooLittleMemory
from ootrain.errors import OotrainError, TryAgain
from ootrain.model.file import load_model
from ootrain.objectives.classes import Multiclass
from ootrain.options import (
    DEFAULT_MAX_CATEGORIES,
    ColumnOptions,
    ConvertOptions,
    LearnerOptions,
    StartOptions,
    TextOptions,
    ValidationOptions,
)
from ootrain.progress import Progress
from ootrain.runtime import Runtime
from ootrain.schema import Schema
from ootrain.settings import Settings
from ootrain.slab import Slab
from ootrain.store.layout import choose_slab_rows
from ootrain.store.manifest import ColumnStatistics, LabelSummary
from ootrain.store.reader import open_store, store_among
from ootrain.tables.sources import expand_inputs
from ootrain.train.choices import choose_schema, kind_for
from ootrain.train.estimate import likely_objective, reserve_training
from ootrain.train.outline import Outline

if TYPE_CHECKING:
    from ootrain.convert.estimate import Estimate

Result = TypeVar("Result")
_LABELS_COUNTED = 2_000_000


@dataclass(frozen=True)
class Outlook:
    schema: Schema  # of the store
    statistics: dict[str, ColumnStatistics]
    store_bytes: int
    training: Outline
    conversion: "Estimate | None"  # None if the data is a store


def has_pipe(tables: Sequence[str]) -> bool:
    """Whether any of the tables can be read only once."""
    return any(name == "-" or not Path(name).is_file() for name in expand_inputs(tables))


def look_ahead(data: Sequence[str], settings: Settings, runtime: Runtime) -> Outlook:
    learner, columns = settings.group(LearnerOptions), settings.group(ColumnOptions)
    init_path, found = settings.group(StartOptions).init_model, None
    init = load_model(init_path) if init_path else None
    if path := store_among(data):
        with open_store(path) as store:
            columns, manifest = narrowing(store, columns), store.manifest
            schema, statistics, rows = store.schema, manifest.statistics, store.rows
            store_bytes, slab_rows = store.size_bytes(), store.slab_rows
        values = _count(manifest.label)
    else:
        from ootrain.convert.estimate import estimate_store

        like_path, text = settings.group(ConvertOptions).like, settings.group(TextOptions)
        like = schema_of(like_path) if like_path else init.schema if init else None
        given = replace(columns, max_bin=None) if init else columns
        found = estimate_store(data, given, text, runtime, like)
        schema, statistics, rows = found.schema, found.statistics, found.rows
        store_bytes, slab_rows = found.store_bytes, choose_slab_rows(schema)
        columns = ColumnOptions(max_bin=columns.max_bin)
        values = None if init else _label_values(data, schema, learner, text, runtime)
    chosen = choose_schema(schema, columns)
    if init:
        chosen = Schema(init.columns_in(chosen, data[0]), chosen.roles)
    objective = init.objective if init else likely_objective(chosen, values, learner)
    valid_slab_rows = _valid_slab_rows(settings.group(ValidationOptions).valid, chosen)
    sizes = rows, slab_rows, valid_slab_rows
    outline = Outline(chosen, *sizes, columns.max_bin, learner, objective, init)
    return Outlook(schema, statistics, store_bytes, outline, found)


def check_memory(data: Sequence[str], settings: Settings, runtime: Runtime) -> None:
    """Refuse a limit that is too small for any step, naming one that is enough for them all."""
    from ootrain.convert.estimate import estimate_store

    valid = settings.group(ValidationOptions).valid
    valid = () if store_among(valid) or has_pipe(valid) else valid
    if not store_among(data) and has_pipe(data):
        return
    trial = replace(runtime, budget=copy.copy(runtime.budget), progress=Progress())

    def with_enough(step: Callable[[], Result]) -> Result:
        while True:
            try:
                with trial.budget.scope():
                    return step()
            except TooLittleMemory as refusal:
                trial.budget.limit_bytes = refusal.smallest_bytes

    try:
        outlook = with_enough(lambda: look_ahead(data, settings, trial))
        outline, text = outlook.training, settings.group(TextOptions)
        if valid:
            with_enough(lambda: estimate_store(valid, ColumnOptions(), text, trial, outline.schema))
    except TryAgain:
        raise
    except OotrainError:
        return  # Parts can mislead, so any other fault is for the job itself to find.
    with_enough(lambda: reserve_training(outline, trial))
    if trial.budget.limit_bytes == runtime.budget.limit_bytes:
        return
    if outlook.conversion:
        most = settings.group(ColumnOptions).max_categories or DEFAULT_MAX_CATEGORIES
        with_enough(lambda: reserve_training(_with_unseen_levels(outline, most), trial))
    purpose = "convert these tables and train"
    raise TooLittleMemory(runtime.budget.limit_bytes, trial.budget.limit_bytes, purpose)


def _with_unseen_levels(outline: Outline, most_levels: int) -> Outline:
    """Categories gain levels as they are converted, though seldom as many as a survey found."""
    features = tuple(
        replace(column, levels=(column.levels * 2)[: max(most_levels, len(column.levels))])
        for column in outline.schema.features
    )
    return replace(outline, schema=Schema(features, outline.schema.roles))


def _valid_slab_rows(valid: Sequence[str], schema: Schema) -> int | None:
    if path := store_among(valid):
        with open_store(path) as store:
            return store.slab_rows
    return choose_slab_rows(schema) if valid else None


def _count(labels: LabelSummary) -> int | None:
    return None if labels.values is None else len(labels.values)


def _label_values(
    tables: Sequence[str],
    schema: Schema,
    learner: LearnerOptions,
    text: TextOptions,
    runtime: Runtime,
) -> int | None:
    """The distinct labels. Numbers are counted only as classes, and only in the first rows."""
    from ootrain.convert.stream import read_slabs

    label = schema.roles.get("label")
    if label is None or label.categorical:
        return len(label.levels) if label else None
    if kind_for(label, None, learner) is not Multiclass:
        return None
    if has_pipe(tables):
        return 3

    def summarize(slab: Slab, kept: object) -> tuple[int, LabelSummary]:
        return slab.first_row, LabelSummary.of(slab.roles["label"][: slab.rows])

    seen, wanted = LabelSummary(), Schema(schema.features[:1], {"label": label})
    parts = read_slabs(tables, wanted, text, replace(runtime, progress=Progress()), summarize)
    with closing(parts):  # type: ignore[type-var]
        for first_row, summary in parts:
            seen += summary
            if first_row >= _LABELS_COUNTED:
                break
    return _count(seen)
