"""One output row for each input row, in the input's order."""

from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ootrain.errors import UsageError
from ootrain.objectives.base import Objective
from ootrain.objectives.classes import Multiclass
from ootrain.options import PredictOptions
from ootrain.predict.streams import ScoredSlab, Scoring
from ootrain.tables import arrays
from ootrain.tables.output import open_output

_COLUMN = "prediction"
_ROW_BYTES = 32  # the link function's temporaries, and the result
_WRITER_BYTES = 8_000_000


@dataclass(frozen=True)
class PredictResult:
    rows: int


def write_predictions(scoring: Scoring, output: str, options: PredictOptions) -> PredictResult:
    objective = scoring.model.objective

    def rows_of(scored: ScoredSlab) -> pa.Table:
        scores = score_columns(objective, scored.raw, options.raw)
        kept = scored.kept
        names, columns = (kept.column_names, kept.columns) if kept is not None else ([], [])
        for name in scores.keys() & names:
            raise UsageError(f"--keep {name} would clash with the scores' column. Leave it out.")
        return pa.Table.from_arrays([*columns, *scores.values()], [*names, *scores])

    scoring.runtime.budget.take(_WRITER_BYTES)
    rows, write = 0, None
    with ExitStack() as stack:
        if options.contributions:
            from ootrain.predict.explained import explained_tables

            tables = explained_tables(scoring, rows_of, _ROW_BYTES, options.keep, output)
        else:
            tables = scoring.map(rows_of, _ROW_BYTES * objective.outputs, keep=options.keep)
        for table in stack.enter_context(closing(tables)):
            write = write or stack.enter_context(open_output(output, table.schema))
            write(table)
            rows += table.num_rows
    return PredictResult(rows)


def score_columns(objective: Objective, raw: np.ndarray, as_raw: bool) -> dict[str, pa.Array]:
    """For many classes: the name of the likeliest, then a column for each."""
    values = raw if as_raw else objective.predict(raw)
    if not isinstance(objective, Multiclass):
        return {_COLUMN: arrays.from_numpy(values[0])}
    likeliest = arrays.from_strings(objective.classes).take(arrays.from_numpy(raw.argmax(axis=0)))
    names = (f"{'raw' if as_raw else 'probability'}_{name}" for name in objective.classes)
    return {_COLUMN: likeliest} | dict(zip(names, map(arrays.from_numpy, values), strict=True))
