"""Tables and figures in plain text."""

from collections.abc import Mapping, Sequence
from typing import Any

Facts = dict[str, Any]
_LONGEST_CELL = 48
_MOST_CLASSES_SHOWN = 30


def shown(text: str) -> str:
    """A user's text on one line, with nothing in it that a terminal would act on."""
    visible = text if text.isprintable() and text.strip() == text != "" else repr(text)
    return visible if len(visible) <= _LONGEST_CELL else visible[: _LONGEST_CELL - 3] + "..."


def percent(share: float) -> str:
    """Never 0% or 100% unless it is exactly that."""
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"


def table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """Indented lines. `alignments` has a < or a > for each column."""
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(alignments, widths, strict=False)]
    return ["  " + "  ".join(map(format, row, formats)).rstrip() for row in rows]


def metric_figure(value: float | None) -> str:
    return "undefined" if value is None or value != value else f"{value:.6g}"


def metric_lines(metrics: Mapping[str, float | None]) -> list[str]:
    return table([(name, metric_figure(value)) for name, value in metrics.items()], "<<")


def confusion_lines(classes: Sequence[str], matrix: Sequence[Sequence[float]]) -> list[str]:
    if len(classes) > _MOST_CLASSES_SHOWN:
        return [f"The confusion matrix of {len(classes):,} classes is in the --json output."]
    cells = [("", *map(shown, classes))]
    for name, counts in zip(classes, matrix, strict=True):
        figures = (f"{count:,}" if isinstance(count, int) else f"{count:,.6g}" for count in counts)
        cells.append((shown(name), *figures))
    return ["True classes down, predicted across:", *table(cells, "<" + ">" * len(classes))]
