"""Summaries of a cross-validation and of a search."""

from ootrain.report.text import metric_figure, shown, table
from ootrain.selection.crossing import CrossResult
from ootrain.selection.search import TuneResult
from ootrain.units import counted


def folds_text(result: CrossResult) -> str:
    def figures(metrics: dict[str, float]) -> list[str]:
        return [*map(metric_figure, metrics.values())]

    cells = [["Fold", "Trained on", "Iterations", *result.mean]]
    for number, fold in enumerate(result.folds, 1):
        cells.append(
            [str(number), f"{fold.rows:,}", f"{fold.iterations:,}", *figures(fold.metrics)]
        )
    cells.append(["Mean", "", "", *figures(result.mean)])
    cells.append(["Spread", "", "", *figures(result.spread)])
    return "\n".join(table(cells, "<" + ">" * (len(cells[0]) - 1)))


def search_text(path: str, result: TuneResult) -> str:
    if result.best is None or not result.trials:
        return f"{path} has only the options given: no trial finished. Raise --time-limit."
    failed = f" ({result.failed_trials:,} failed)" if result.failed_trials else ""
    heading = (
        f"{path}: the best of {counted(result.trials, 'trial')}{failed} and the defaults. "
        f"Trained on {counted(result.rows, 'row')}, its {result.metric} is {result.best:.6g} and "
        f"theirs is {result.defaults:.6g}."
    )
    cells = [(name.replace("_", "-"), shown(str(value))) for name, value in result.options.items()]
    return "\n".join([heading, *table(cells, "<<")])
