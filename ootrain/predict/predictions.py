"""One output row for each input row, in the input's order."""

from contextlib import ExitStack, closing
from dataclasses import dataclass

import pyarrow as pa

from ootrain.errors import UsageError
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
        values = scored.raw if options.raw else objective.predict(scored.raw)
        kept = scored.kept
        names, columns = (kept.column_names, kept.columns) if kept is not None else ([], [])
        if _COLUMN in names:
            raise UsageError(f"--keep {_COLUMN} would clash with the scores' column. Leave it out.")
        return pa.Table.from_arrays([*columns, arrays.from_numpy(values[0])], [*names, _COLUMN])

    scoring.runtime.budget.take(_WRITER_BYTES)
    rows, write = 0, None
    with ExitStack() as stack:
        tables = scoring.map(rows_of, _ROW_BYTES, keep=options.keep)
        for table in stack.enter_context(closing(tables)):
            write = write or stack.enter_context(open_output(output, table.schema))
            write(table)
            rows += table.num_rows
    return PredictResult(rows)
