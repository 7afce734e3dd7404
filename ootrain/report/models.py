"""Summaries of a model, and of the training that made it."""

from typing import TYPE_CHECKING

from ootrain.model.file import FORMAT_VERSION
from ootrain.model.model import Model
from ootrain.report.columns import codes_of, column_facts
from ootrain.report.text import Facts, metric_lines, percent, shown, table
from ootrain.units import counted, format_duration, format_size

if TYPE_CHECKING:
    from ootrain.train.trainer import TrainResult


def model_facts(model: Model) -> Facts:
    return {
        "kind": "model",
        "format_version": FORMAT_VERSION,
        "objective": model.objective.name,
        "classes": list(getattr(model.objective, "classes", ())),
        "iterations": model.iterations,
        "trees": len(model.trees),
        "leaves": sum(len(tree.leaves) for tree in model.trees),
        "options": model.options,
        "columns": column_facts(model.schema, {}, 0),
        "importances": [vars(importance) for importance in model.importances()],
    }


def model_text(path: str, facts: Facts) -> str:
    features = {
        column["name"]: column for column in facts["columns"] if column["role"] == "feature"
    }
    roles = [f"{c['role']} {shown(c['name'])}" for c in facts["columns"] if c["role"] != "feature"]
    if facts["objective"].startswith("binary"):
        roles.append(f"positive class {shown(facts['classes'][1])}")
    total_gain = sum(importance["gain"] for importance in facts["importances"]) or 1
    cells = [("Feature", "Type", "Kept as", "Gain", "Splits")]
    for importance in facts["importances"]:
        column, share = features[importance["feature"]], percent(importance["gain"] / total_gain)
        splits = f"{importance['splits']:,}"
        cells.append((shown(column["name"]), column["type"], codes_of(column), share, splits))
    heading = (
        f"{path}: a {facts['objective']} model of {counted(facts['trees'], 'tree')} with "
        f"{counted(facts['leaves'], 'leaf', 'leaves')} in all; {', '.join(roles)}."
    )
    return "\n".join([heading, *table(cells, "<<<>>")])


def training_facts(result: "TrainResult", seconds: float, peak_memory_bytes: int) -> Facts:
    facts = {
        "objective": result.model.objective.name,
        "iterations": result.iterations,
        "passes": result.passes,
        "seconds": seconds,
        "rows": result.rows,
        "sample_rows": result.sample_rows,
        "bytes_read": result.bytes_read,
        "peak_memory_bytes": peak_memory_bytes,
        "timings": result.timings,
    }
    if result.best_iteration is not None:
        facts |= {"metrics": result.metrics, "best_iteration": result.best_iteration}
    return facts


def training_text(path: str, facts: Facts) -> str:
    sampled = 0 < facts["sample_rows"] < facts["rows"]
    timings = facts["timings"] | {"other": facts["seconds"] - sum(facts["timings"].values())}
    spent = ", ".join(f"{name} {format_duration(max(time, 0))}" for name, time in timings.items())
    sample = f", in samples of up to {facts['sample_rows']:,}" if sampled else ", all used"
    passes = counted(facts["passes"], "pass", "passes")
    cells = [
        ("Rows", f"{facts['rows']:,}{sample}"),
        ("Read", f"{format_size(facts['bytes_read'])} in {passes}"),
        ("Peak memory", format_size(facts["peak_memory_bytes"])),
        ("Time", f"{format_duration(facts['seconds'])}: {spent}"),
    ]
    lines = [
        f"{path}: a {facts['objective']} model of {counted(facts['iterations'], 'iteration')}.",
        *table(cells, "<<"),
    ]
    if "metrics" in facts:
        lines.append(f"On the validation rows (the best iteration is {facts['best_iteration']:,}):")
        lines += metric_lines(facts["metrics"])
    return "\n".join(lines)
