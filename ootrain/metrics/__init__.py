"""Weighted metrics, computed a run of rows at a time."""

from ootrain.errors import UsageError, suggestion
from ootrain.metrics import means
from ootrain.metrics.auc import AreaUnderCurve, AveragePrecision
from ootrain.metrics.base import Metric, Scored, Tally
from ootrain.metrics.confusion import F1
from ootrain.metrics.ndcg import NDCG
from ootrain.objectives.base import Objective

__all__ = ["Metric", "Scored", "Tally", "make_metric", "metric_class"]

_METRICS: tuple[type[Metric], ...] = (
    means.LogLoss,
    AreaUnderCurve,
    AveragePrecision,
    means.Accuracy,
    F1,
    means.RootMeanSquaredError,
    means.MeanAbsoluteError,
    means.MeanSquaredError,
    means.ExplainedShare,
    means.MeanAbsolutePercentageError,
    means.HuberLoss,
    means.PinballLoss,
    means.PoissonDeviance,
    means.GammaDeviance,
    means.TweedieDeviance,
    NDCG,
)


def metric_class(name: str) -> type[Metric]:
    if name.lower().startswith("ndcg@"):
        NDCG.rank_in(name)
        return NDCG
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
    return NDCG(objective, NDCG.rank_in(name)) if metric is NDCG else metric(objective)
