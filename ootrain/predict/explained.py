"""Predictions with their contributions. These are wide, so a slab's rows go out in parts."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial

import pyarrow as pa

from ootrain.errors import OotrainError, UsageError
from ootrain.predict.contributions import Explainer, contribution_names
from ootrain.predict.paths import Paths
from ootrain.predict.streams import ScoredSlab, Scoring
from ootrain.runtime import Runtime
from ootrain.slab import Slab
from ootrain.tables import arrays

_FEWEST_ROWS, _MOST_ROWS = 64, 2**18
_PARQUET_VALUE_BYTES = 8  # held by the writer, for a part
_CSV_VALUE_BYTES = 96
_FOOTER_ENTRY_BYTES = 1200  # Parquet's writer holds one for each column of each part, to the end


def explained_tables(
    scoring: Scoring,
    predictions_of: Callable[[ScoredSlab], pa.Table],
    row_bytes: int,
    keep: Sequence[str],
    output: str,
) -> Generator[pa.Table, None, None]:
    """The tables of `predictions_of`, each row followed by its contributions."""
    runtime, names = scoring.runtime, contribution_names(scoring.model)
    paths = Paths(scoring.model)
    explainer = Explainer(paths)
    runtime.budget.take(2 * paths.splits.nbytes + paths.left_bits.nbytes)
    parts = _Parts(runtime, len(names), explainer.scratch_bytes, output)

    def explained(slab: Slab, predictions: pa.Table, rows: range) -> pa.Table:
        for name in {*names} & {*predictions.column_names}:
            raise UsageError(f"--keep {name} would clash with a contribution. Leave it out.")
        values = explainer.contributions(slab, rows).reshape(len(names), len(rows))
        columns = [
            *predictions.slice(rows.start, len(rows)).columns,
            *map(arrays.from_numpy, values),
        ]
        return pa.Table.from_arrays(columns, [*predictions.column_names, *names])

    slabs = scoring.map(lambda scored: (scored.slab, predictions_of(scored)), row_bytes, keep=keep)
    with closing(slabs):
        for slab, predictions in slabs:
            work = partial(explained, slab, predictions)
            yield from runtime.ordered(work, parts.of(slab.rows), parts.ahead)


class _Parts:
    """Takes up to half of the free memory: a third for the parts, and a sixth for a footer."""

    def __init__(self, runtime: Runtime, columns: int, scratch_bytes: int, output: str) -> None:
        budget, is_parquet = runtime.budget, output.lower().endswith(".parquet")
        self._threads, self._output = runtime.threads, output
        self._footer_bytes = _FOOTER_ENTRY_BYTES * columns * is_parquet
        writer_bytes = columns * (_PARQUET_VALUE_BYTES if is_parquet else _CSV_VALUE_BYTES)
        worker_bytes = 16 * columns  # the result, and a run of it as it is summed
        least_bytes = scratch_bytes + _FEWEST_ROWS * (2 * worker_bytes + writer_bytes)
        budget.require(3 * least_bytes + 6 * self._footer_bytes, "compute these contributions")
        self.ahead = budget.workers(runtime.threads + 1, least_bytes, 1 / 3)
        row_bytes = (self.ahead + 1) * worker_bytes + writer_bytes
        fitting = (budget.free_bytes // 3 - self.ahead * scratch_bytes) // row_bytes
        self._rows = min(max(fitting, _FEWEST_ROWS), _MOST_ROWS)
        self._footer_room_bytes = budget.free_bytes // 6 * is_parquet
        budget.take(self.ahead * scratch_bytes + self._rows * row_bytes + self._footer_room_bytes)

    def of(self, rows: int) -> Iterator[range]:
        """Even parts, enough for every thread. No rows give one part, which makes the header."""
        count = max(-(-rows // self._rows), min(self._threads, rows // _FEWEST_ROWS), 1)
        for part in range(count):
            self._footer_room_bytes -= self._footer_bytes
            if self._footer_room_bytes < 0:
                raise OotrainError(
                    f"The index that Parquet keeps of {self._output} has outgrown the memory "
                    "limit. Raise --memory, score fewer files at a time, or write a .csv file."
                )
            yield range(rows * part // count, rows * (part + 1) // count)
