"""What a job would take, without doing it."""

from collections.abc import Sequence

from ootrain.api.stores import narrowing, schema_of
from ootrain.api.training import check_names
from ootrain.options import (
    ColumnOptions,
    ConvertOptions,
    LearnerOptions,
    StartOptions,
    TextOptions,
    ValidationOptions,
)
from ootrain.report.columns import column_facts
from ootrain.report.text import Facts
from ootrain.runtime import Runtime
from ootrain.settings import Settings
from ootrain.store.reader import open_store, store_among
from ootrain.train.estimate import estimate_training


def make_plan(data: Sequence[str], settings: Settings, runtime: Runtime) -> Facts:
    """The totals are for converting, if the data is tables, and then training."""
    learner, validation = settings.group(LearnerOptions), settings.group(ValidationOptions)
    columns = settings.group(ColumnOptions)
    check_names(learner, validation)
    steps: Facts = {}
    if path := store_among(data):
        with open_store(path) as store:
            columns = narrowing(store, columns)
            schema, statistics, rows = store.schema, store.manifest.statistics, store.rows
            store_bytes, exact = store.size_bytes(), True
    else:
        from ootrain.convert.estimate import estimate_store

        model = settings.group(ConvertOptions).like or settings.group(StartOptions).init_model
        like = schema_of(model) if model else None
        found = estimate_store(data, columns, settings.group(TextOptions), runtime, like)
        schema, statistics, rows = found.schema, found.statistics, found.rows
        store_bytes, exact = found.store_bytes, found.exact
        columns, steps["convert"] = ColumnOptions(), _costs(found)
    steps["train"] = _costs(estimate_training(schema, rows, columns, learner, validation, runtime))
    return {
        "rows": rows,
        "exact": exact,
        "columns": column_facts(schema, statistics, rows),
        "store_bytes": store_bytes,
        "scratch_bytes": max(step["scratch_bytes"] for step in steps.values()),
        "memory_bytes": max(step["memory_bytes"] for step in steps.values()),
        "seconds": sum(step["seconds"] for step in steps.values()),
        "steps": steps,
    }


def _costs(estimate: object) -> Facts:
    return {name: getattr(estimate, name) for name in ("scratch_bytes", "memory_bytes", "seconds")}
