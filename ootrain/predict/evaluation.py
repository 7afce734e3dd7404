"""Exact metrics of a model on labelled rows."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ootrain.budget import Budget
from ootrain.errors import OotrainError
from ootrain.metrics import Scored, make_metric
from ootrain.metrics.confusion import Confusion
from ootrain.model.model import Model
from ootrain.objectives.classes import Binary, Multiclass
from ootrain.predict.streams import ScoredSlab, Scoring
from ootrain.schema import Role

_ROW_BYTES = 128  # the labelled rows, and their sorting for the AUC
_LEAST_TALLY_BYTES, _READING_BYTES = 48_000_000, 400_000_000


@dataclass(frozen=True)
class EvaluateResult:
    rows: int  # that had a label
    unlabelled_rows: int
    metrics: dict[str, float]  # NaN where one has no meaning, such as the AUC of one class
    # The `classes`, and a `matrix` of the rows' weight at [true class][predicted class].
    confusion: dict[str, Any] | None = None


class Total(Protocol):
    """Any thread may `prepare` rows; one thread `add`s them, in row order."""

    def prepare(self, scored: Scored) -> Any: ...

    def add(self, prepared: Any) -> None: ...


def evaluate_model(
    scoring: Scoring, names: Sequence[str], scratch: Path, others: Sequence[Total] = ()
) -> EvaluateResult:
    """`others` are shown the labelled rows too."""
    model = scoring.model
    asked = (
        make_metric(name, model.objective) for name in names or model.objective.default_metrics
    )
    metrics = {metric.name: metric for metric in asked}
    with ExitStack() as stack:
        with _allowance_for_tallies(scoring.runtime.budget):
            tallies = [
                stack.enter_context(closing(metric.tally(scoring.runtime, scratch)))
                for metric in metrics.values()
            ]
        objective = model.objective
        confusion = Confusion(objective) if isinstance(objective, Binary | Multiclass) else None
        totals: list[Total] = [*tallies, *others, *filter(None, [confusion])]

        def prepare(part: ScoredSlab) -> tuple[int, int, list[Any]]:
            scored = _labelled(model, part)
            return part.slab.rows, len(scored.labels), [total.prepare(scored) for total in totals]

        rows = labelled_rows = 0
        row_bytes = _ROW_BYTES + 24 * (objective.outputs - 1)
        roles: list[Role] = ["label", "weight"]
        if any(metric.takes_queries for metric in metrics.values()):
            roles.append("group")
        parts = stack.enter_context(closing(scoring.map(prepare, row_bytes, roles)))
        for count, labelled_count, prepared in parts:
            rows, labelled_rows = rows + count, labelled_rows + labelled_count
            for total, share in zip(totals, prepared, strict=True):
                total.add(share)
        if not labelled_rows:
            raise OotrainError(
                f"No row of {', '.join(scoring.inputs[:3])} has a label in "
                f"{model.schema.roles['label'].name!r}, so there is nothing to evaluate. "
                "For scores alone, use `ootrain predict`."
            )
        values = {name: tally.finish() for name, tally in zip(metrics, tallies, strict=True)}
    matrix = confusion.facts() if confusion else None
    return EvaluateResult(labelled_rows, rows - labelled_rows, values, matrix)


@contextmanager
def _allowance_for_tallies(budget: Budget) -> Iterator[None]:
    """Tallies take a share of what is free, so under a small limit they are shown a fixed amount.

    Otherwise the smallest limit that a refusal names would be too small in its turn.
    """
    hidden_bytes = min(budget.free_bytes - _LEAST_TALLY_BYTES, _READING_BYTES)
    budget.take(hidden_bytes)
    yield
    budget.take(-hidden_bytes)


def _labelled(model: Model, part: ScoredSlab) -> Scored:
    slab = part.slab
    targets = model.objective.targets(slab.roles["label"][: slab.rows], slab.schema.roles["label"])
    blank = np.isnan(targets)
    chosen = ~blank if blank.any() else slice(None)
    weights = slab.roles["weight"][: slab.rows][chosen] if "weight" in slab.roles else None
    groups = slab.roles["group"][: slab.rows][chosen] if "group" in slab.roles else None
    return Scored(part.raw[:, chosen], targets[chosen], weights, groups)
