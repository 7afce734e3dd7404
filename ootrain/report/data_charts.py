"""Charts of how a model does on labelled rows."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from ootrain.report.canvas import COLOURS, GUIDE, Chart, add_legend, chart
from ootrain.report.diagnostics import ClassScores, Curve, Residuals

_OUTLYING_SHARE = 0.002  # at each end, left off the axes


def class_charts(scores: ClassScores, names: Sequence[str]) -> list[Chart]:
    places = [place for place in range(len(names)) if scores.has_both_classes(place)]

    def drawing(
        curve: Callable[[int], Curve], diagonal: bool, **style: str
    ) -> Callable[[Axes], None]:
        def draw(axes: Axes) -> None:
            lines = [axes.plot(*curve(at), color=COLOURS[at], **style)[0] for at in places]  # type: ignore[arg-type]
            if diagonal:
                axes.axline((0, 0), slope=1, **GUIDE)
            else:
                axes.set_ylim(0, 1.03)
            add_legend(axes, lines, [names[place] for place in places])

        return draw

    if not places:
        return []
    precision = drawing(scores.precision_recall, False, drawstyle="steps-pre")
    calibration = drawing(scores.calibration, True, marker="o")
    return [
        chart("ROC", drawing(scores.roc, True), "false positive rate", "true positive rate"),
        chart("Precision and recall", precision, "recall", "precision"),
        chart("Calibration", calibration, "mean predicted probability", "share of the class"),
    ]


def residual_charts(gathered: Residuals, predicts_means: bool) -> list[Chart]:
    predictions, labels, weights = gathered.sample()
    if not len(labels):
        return []
    residuals, axis = labels - predictions, "residual: label less prediction"
    spread = partial(_spread, predictions=predictions, residuals=residuals)
    histogram = partial(_histogram, residuals=residuals, weights=weights)
    charts = [
        chart("Residuals by prediction", spread, "prediction", axis),
        chart("Residuals", histogram, axis, "share of the rows"),
    ]
    if predicts_means:
        means = partial(_means, curve=gathered.calibration())
        charts.append(chart("Calibration", means, "mean prediction", "mean label"))
    return charts


def _limits(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [_OUTLYING_SHARE, 1 - _OUTLYING_SHARE]).tolist()
    margin = max((high - low) / 50, abs(high) * 1e-12) or 1
    return low - margin, high + margin


def _spread(axes: Axes, predictions: np.ndarray, residuals: np.ndarray) -> None:
    extent = *_limits(predictions), *_limits(residuals)
    shading = {"bins": "log", "cmap": "Blues", "vmin": 0.3, "linewidths": 0.2}
    axes.hexbin(predictions, residuals, gridsize=36, mincnt=1, extent=extent, **shading)  # type: ignore[arg-type]
    axes.axhline(0, **GUIDE | {"zorder": 2})
    axes.locator_params(axis="x", nbins=5)


def _histogram(axes: Axes, residuals: np.ndarray, weights: np.ndarray) -> None:
    shares, edges = np.histogram(residuals, 50, _limits(residuals), weights=weights / weights.sum())
    axes.stairs(shares, edges, fill=True)
    axes.locator_params(axis="x", nbins=5)


def _means(axes: Axes, curve: Curve) -> None:
    axes.plot(*curve, marker="o")
    axes.axline((curve[0][0], curve[0][0]), slope=1, **GUIDE)
    axes.locator_params(axis="x", nbins=5)
