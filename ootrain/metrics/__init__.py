"""Weighted metrics, computed a run of rows at a time."""

from ootrain.errors import UsageError, suggestion
from ootrain.metrics.auc import AreaUnderCurve
from ootrain.metrics.base import Metric, Objective, Scored, Tally
from ootrain.metrics.means import Accuracy, LogLoss, MeanAbsoluteError, RootMeanSquaredError

__all__ = ["Metric", "Scored", "Tally", "make_metric", "metric_class"]

_METRICS: tuple[type[Metric], ...] = (
    LogLoss,
    AreaUnderCurve,
    Accuracy,
    RootMeanSquaredError,
    MeanAbsoluteError,
)


def metric_class(name: str) -> type[Metric]:
    for metric in _METRICS:
        if name.lower() in (metric.name, *metric.aliases):
            return metric
    names = [metric.name for metric in _METRICS]
    raise UsageError(
        f"There is no metric {name!r}.{suggestion(name, names)} --metric takes {', '.join(names)}."
    )


def make_metric(name: str, objective: Objective) -> Metric:
    metric = metric_class(name)
    if not metric.suits(objective):
        suitable = ", ".join(other.name for other in _METRICS if other.suits(objective))
        raise UsageError(
            f"--metric {name} does not apply to a {objective.name} model. Choose from {suitable}."
        )
    return metric(objective)
