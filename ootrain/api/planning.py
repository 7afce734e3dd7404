"""What a job would take, without doing it."""

from collections.abc import Sequence

from ootrain.api.outlook import check_memory, look_ahead
from ootrain.budget import TooLittleMemory
from ootrain.options import LearnerOptions, ValidationOptions
from ootrain.report.columns import column_facts
from ootrain.report.text import Facts
from ootrain.runtime import Runtime
from ootrain.settings import Settings
from ootrain.store.reader import store_among
from ootrain.train.choices import check_options
from ootrain.train.estimate import estimate_training


def make_plan(data: Sequence[str], settings: Settings, runtime: Runtime) -> Facts:
    """The totals are for converting, if the data is tables, and then training."""
    validation = settings.group(ValidationOptions)
    check_options(settings.group(LearnerOptions), validation)
    try:
        outlook = look_ahead(data, settings, runtime)
        training = estimate_training(outlook.training, validation, runtime)
    except TooLittleMemory:
        if not store_among(data):
            check_memory(data, settings, runtime)
        raise
    rows, conversion = outlook.training.rows, outlook.conversion
    steps: Facts = {"convert": _costs(conversion)} if conversion else {}
    steps["train"] = _costs(training)
    return {
        "rows": rows,
        "exact": conversion is None or conversion.exact,
        "columns": column_facts(outlook.schema, outlook.statistics, rows),
        "store_bytes": outlook.store_bytes,
        "scratch_bytes": max(step["scratch_bytes"] for step in steps.values()),
        "memory_bytes": max(step["memory_bytes"] for step in steps.values()),
        "seconds": sum(step["seconds"] for step in steps.values()),
        "steps": steps,
    }


def _costs(estimate: object) -> Facts:
    return {name: getattr(estimate, name) for name in ("scratch_bytes", "memory_bytes", "seconds")}
