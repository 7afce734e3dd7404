"""Charts that need nothing but the model."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ootrain.model.model import Model
from ootrain.report.canvas import COLOURS, GUIDE, Chart, add_legend, chart, label
from ootrain.report.effects import feature_effects
from ootrain.report.text import shown
from ootrain.schema import Column

_LEADING_FEATURES = 9
_MOST_LEVELS = 14
_TICKS = 5
_BLANK = "(blank)"


def learning_charts(model: Model) -> list[Chart]:
    charts = [
        chart(f"Validation {name}", partial(_by_iteration, values=curve), "iteration", name)
        for name, curve in model.curves.items()
    ]
    if model.options.get("learner", "gbdt") != "gbdt":  # no tree builds on the ones before it
        return charts
    gains = np.array([tree.splits["gain"].sum() for tree in model.trees])
    so_far = np.cumsum(gains.reshape(model.iterations, -1).sum(axis=1))
    draw = partial(_by_iteration, values=so_far.tolist())
    return [*charts, chart("Training gain", draw, "iteration", "gain of all splits so far")]


def _by_iteration(axes: Axes, values: Sequence[float | None]) -> None:
    marker = "o" if len(values) < 30 else ""
    axes.plot(np.arange(1, len(values) + 1), np.array(values, float), marker=marker)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def effect_charts(model: Model, outputs: Sequence[int], names: Sequence[str]) -> list[Chart]:
    leading = [each.feature for each in model.importances()[:_LEADING_FEATURES] if each.splits]
    features = [model.schema.names.index(name) for name in leading]
    charts = []
    for feature, effect in zip(features, feature_effects(model, features, outputs), strict=True):
        column = model.schema.features[feature]
        drawing = _level_effects if column.categorical else _bin_effects
        draw = partial(drawing, column=column, effect=effect, names=names)
        charts.append(chart(shown(column.name), draw))
    return charts


def _bin_effects(axes: Axes, column: Column, effect: np.ndarray, names: Sequence[str]) -> None:
    """Bins are drawn equally wide, so that a long tail does not squeeze the rest."""
    bins = len(column.edges) + 1
    blank_at, lines = -0.14 * bins, []
    for values, colour in zip(effect, COLOURS, strict=False):
        steps = np.append(values[1:], values[-1])
        lines += axes.plot(steps, drawstyle="steps-post", color=colour)
        axes.plot(blank_at, values[0], "o", color=colour)
    edges = np.unique(np.linspace(0.1 * bins, 0.92 * bins, _TICKS).round().clip(1, bins - 1))
    edges = edges.astype(int) if bins > 1 else np.empty(0, int)
    ticks, texts = edges.tolist(), _edge_texts(column, column.edges[edges - 1].tolist())
    if column.value_type == "boolean" and bins == 2:
        ticks, texts = [0.5, 1.5], ["false", "true"]
    turn, side = (20, "right") if max(map(len, texts), default=0) > 7 else (0, "center")
    axes.set_xticks([blank_at, *ticks], [_BLANK, *texts], rotation=turn, ha=side)
    axes.axhline(0, **GUIDE)
    axes.set_ylabel("change in raw score")
    add_legend(axes, lines, names)


def _edge_texts(column: Column, edges: list[float]) -> list[str]:
    """With as many digits as tell them apart."""
    if column.value_type == "timestamp":
        with suppress(OverflowError, ValueError, OSError):
            times = [f"{datetime.fromtimestamp(edge, UTC):%Y-%m-%d %H:%M:%S}" for edge in edges]
            days = [time.split()[0] for time in times]
            return days if len(set(days)) == len(days) else times
    for digits in range(4, 18):
        texts = [f"{float(f'{round(edge, 30) + 0.0:.{digits}g}'):.15g}" for edge in edges]
        if len(set(texts)) == len(texts):
            return texts
    return [*map(repr, edges)]


def _level_effects(axes: Axes, column: Column, effect: np.ndarray, names: Sequence[str]) -> None:
    """Blanks, and the levels whose effects are furthest from theirs."""
    strongest = np.argsort(-np.abs(effect - effect[:, :1]).max(axis=0)[1:], kind="stable") + 1
    codes = [0, *sorted(strongest[:_MOST_LEVELS].tolist(), key=lambda code: effect[0, code])]
    lines = [axes.plot(values[codes], range(len(codes)), "o")[0] for values in effect]
    axes.set_yticks(range(len(codes)), [_BLANK, *(label(column.levels[c - 1]) for c in codes[1:])])
    axes.grid(axis="y", color="#e6e9ec")
    axes.set_axisbelow(True)
    axes.axvline(0, **GUIDE)
    axes.locator_params(axis="x", nbins=_TICKS)
    some = f" ({_MOST_LEVELS} of {len(strongest):,} levels)" * (len(strongest) > _MOST_LEVELS)
    axes.set_xlabel(f"change in raw score{some}")
    add_legend(axes, lines, names)
