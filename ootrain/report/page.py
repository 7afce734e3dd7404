"""One HTML page about a model. It has no script and loads nothing."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from ootrain.atomic import write_atomically
from ootrain.model.model import Model
from ootrain.report.canvas import COLOURS
from ootrain.report.columns import codes_of
from ootrain.report.data_charts import class_charts, residual_charts
from ootrain.report.diagnostics import SAMPLE_ROWS, ClassScores, Residuals
from ootrain.report.model_charts import effect_charts, learning_charts
from ootrain.report.models import model_facts
from ootrain.report.text import Facts, percent, shown
from ootrain.runtime import Runtime
from ootrain.settings import flag

if TYPE_CHECKING:
    from ootrain.predict.streams import Scoring

_DRAWING_BYTES = 60_000_000  # Matplotlib, the charts and the sample of residuals
_ON_PROBABILITIES = ("binary", "multiclass", "share")
_NOT_OF_THE_MEAN = ("l1", "huber", "quantile")
_MOST_FEATURES_OPEN = 20
_MOST_CLASSES_IN_A_MATRIX = 20


@dataclass(frozen=True)
class ReportResult:
    charts: int
    rows: int | None  # of the data, that had a label
    metrics: dict[str, float]


def write_report(
    model: Model, title: str, scoring: "Scoring | None", output: Path, runtime: Runtime
) -> ReportResult:
    drawing_bytes = _DRAWING_BYTES + _effect_bytes(model)
    if not scoring:  # whose reader asks for the least that the whole job needs
        runtime.budget.require(drawing_bytes, "draw this report")
    runtime.budget.take(drawing_bytes)
    facts, scratch = model_facts(model), runtime.scratch or output.parent
    outputs, names = _outputs_to_draw(model, facts["classes"])
    with runtime.budget.scope():
        data = _data_section(scoring, outputs, names, scratch) if scoring else {}
    learning, effects = learning_charts(model), effect_charts(model, outputs, names)
    page = _template().render(
        title=title,
        task=model.objective.task,
        learner=model.options.get("learner", "gbdt"),
        model=facts,
        training_rows=round(model.trees[0].leaves["rows"].sum()),
        roles=[column for column in facts["columns"] if column["role"] != "feature"],
        features=_feature_rows(facts),
        open_features=_MOST_FEATURES_OPEN,
        drawn_classes=len(outputs) if len(outputs) < model.objective.outputs else None,
        validated=bool(model.curves),
        learning=learning,
        effects=effects,
        data=data,
    )
    write_atomically(output, page.encode(errors="backslashreplace"))
    charts = len(learning) + len(effects) + len(data.get("charts", ()))
    return ReportResult(charts, data.get("rows"), data.get("metrics", {}))


def _effect_bytes(model: Model) -> int:
    """At worst, half of a tree's leaves hold a value for each code at once."""
    leaves = max(len(tree.leaves) for tree in model.trees)
    return 4 * leaves * max(feature.code_count for feature in model.schema.features)


def _outputs_to_draw(model: Model, classes: list[str]) -> tuple[list[int], list[str]]:
    """There are colours for only some classes: the commonest, whose base scores are highest."""
    if model.objective.outputs == 1:
        return [0], [""]
    outputs = sorted(np.argsort(model.base_scores, kind="stable")[-len(COLOURS) :].tolist())
    return outputs, [classes[output] for output in outputs]


def _data_section(scoring: "Scoring", outputs: list[int], names: list[str], scratch: Path) -> Facts:
    from ootrain.predict.evaluation import evaluate_model

    objective = scoring.model.objective
    section: Facts = {"inputs": [Path(name).name or name for name in scoring.inputs]}
    if objective.task in _ON_PROBABILITIES:
        scores = ClassScores(objective, outputs)
        section |= vars(evaluate_model(scoring, (), scratch, [scores]))
        section["charts"] = class_charts(scores, names)
    elif objective.task == "rank":  # its scores only order rows, so they have no residuals
        section |= vars(evaluate_model(scoring, (), scratch))
    else:
        residuals = Residuals(objective)
        section |= vars(evaluate_model(scoring, (), scratch, [residuals]))
        section["charts"] = residual_charts(residuals, objective.name not in _NOT_OF_THE_MEAN)
        section["sample_rows"] = SAMPLE_ROWS if section["rows"] > SAMPLE_ROWS else None
    if section["confusion"] and len(section["confusion"]["classes"]) > _MOST_CLASSES_IN_A_MATRIX:
        section["confusion"] = None
    return section


def _feature_rows(facts: Facts) -> list[Facts]:
    columns = {column["name"]: column for column in facts["columns"] if column["role"] == "feature"}
    gains = [importance["gain"] for importance in facts["importances"]]
    total, greatest = sum(gains) or 1, max(gains) or 1
    return [
        columns[each["feature"]]
        | {"share": each["gain"] / total, "bar": each["gain"] / greatest, "splits": each["splits"]}
        for each in facts["importances"]
    ]


def _setting(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _figure(value: float) -> str:
    if isinstance(value, float):
        whole = value.is_integer() and abs(value) < 1e15
        return "undefined" if value != value else f"{value:,.0f}" if whole else f"{value:,.6g}"
    return f"{value:,}"


def _name(text: str) -> str:
    """In full, and in quotes where it would otherwise be invisible."""
    return text if text.isprintable() and text.strip() else shown(text)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"figure": _figure, "percent": percent, "flag": flag, "name": _name}
    environment.filters |= {"codes": codes_of, "setting": _setting}
    return environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
