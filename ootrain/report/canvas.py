"""Matplotlib figures as SVG to put in a page. No window opens and no setting outlives a chart."""

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from cycler import cycler
from markupsafe import Markup
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ootrain.report.text import shown

# Told apart with any colour vision (Okabe and Ito's palette, with grey for its yellow).
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#999999")
GUIDE: dict[str, Any] = {"color": "#8a949e", "linewidth": 0.8, "linestyle": "--", "zorder": 0}
_LONGEST_LABEL = 20
_STYLE = {
    "text.parse_math": False,  # $x$ is a name
    "svg.fonttype": "none",  # text stays text, in the reader's fonts
    "font.size": 9,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a949e",
    "axes.formatter.limits": (-4, 7),
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.columnspacing": 1,
    "lines.markersize": 4,
}


@dataclass(frozen=True)
class Chart:
    title: str
    svg: Markup


def chart(title: str, draw: Callable[[Axes], object], x: str = "", y: str = "") -> Chart:
    style = ["default", _STYLE | {"svg.hashsalt": ascii([title, x, y])}]
    with matplotlib.style.context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        # Matplotlib warns of letters that its own font lacks, and of flat data.
        warnings.simplefilter("ignore")
        figure = Figure((4.4, 3.1), layout="constrained")
        draw(figure.add_subplot(xlabel=x, ylabel=y))
        text = io.StringIO()
        nothing = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=nothing)
    svg = text.getvalue()
    return Chart(title, Markup(svg[svg.index("<svg") :]))  # Matplotlib has escaped the text


def label(text: str) -> str:
    """Both ends of a long name are kept, as names often share their start."""
    half = _LONGEST_LABEL // 2
    return shown(text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[-half:]}")


def add_legend(axes: Axes, lines: Sequence[Artist], names: Sequence[str]) -> None:
    """Nothing for the one output of a model that has no more."""
    if any(names):
        labels = [*map(label, names)]
        columns = 2 if max(map(len, labels)) > _LONGEST_LABEL // 2 else 4
        axes.figure.legend(lines, labels, loc="outside upper center", ncols=columns)
