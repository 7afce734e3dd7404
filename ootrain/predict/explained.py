"""Predictions with their contributions. These are wide, so a slab's rows go out in parts."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa

from ootrain.errors import OotrainError, UsageError
from ootrain.predict.contributions import Explainer, contribution_names
from ootrain.predict.paths import Paths
from ootrain.predict.streams import ScoredSlab, Scoring
from ootrain.runtime import Runtime
from ootrain.slab import Slab
from ootrain.tables import arrays

_FEWEST_ROWS, _MOST_ROWS = 64, 2**18
_VALUE_BYTES = 16  # in the part that is being made, and in the one that was just written
_CSV_VALUE_BYTES = 96
_WRITER_COLUMN_BYTES = 8000
_READER_BYTES, _SPARE_BYTES = 64_000_000, 16_000_000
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
    runtime.budget.take(2 * paths.splits.nbytes + paths.left_bits.nbytes)
    parts = _Parts(runtime, Explainer(paths), len(names), output)

    def explained(slab: Slab, predictions: pa.Table, rows: range) -> pa.Table:
        for name in {*names} & {*predictions.column_names}:
            raise UsageError(f"--keep {name} would clash with a contribution. Leave it out.")
        values = parts.contributions(slab, rows).reshape(len(names), len(rows))
        columns = predictions.slice(rows.start, len(rows)).columns
        columns += map(arrays.from_numpy, values)
        return pa.Table.from_arrays(columns, [*predictions.column_names, *names])

    slabs = scoring.map(lambda scored: (scored.slab, predictions_of(scored)), row_bytes, keep=keep)
    with closing(slabs):
        for slab, predictions in slabs:
            for rows in parts.of(slab.rows):
                yield explained(slab, predictions, rows)


class _Parts:
    """Takes half the free memory. All threads fill one part: large parts keep a footer small."""

    def __init__(self, runtime: Runtime, explainer: Explainer, columns: int, output: str) -> None:
        self._runtime, self._explainer, self._output = runtime, explainer, output
        budget, is_parquet = runtime.budget, output.lower().endswith(".parquet")
        self._footer_bytes = _FOOTER_ENTRY_BYTES * columns * is_parquet
        row_bytes = columns * (_VALUE_BYTES if is_parquet else _CSV_VALUE_BYTES)
        fixed_bytes = columns * _WRITER_COLUMN_BYTES + explainer.scratch_bytes
        least_bytes = fixed_bytes + 2 * max(_FEWEST_ROWS * row_bytes, self._footer_bytes)
        # Under a tight limit the share is fixed, so the reader can name the smallest that will do.
        offered_bytes = min(budget.free_bytes // 2, budget.free_bytes - _READER_BYTES)
        share_bytes = max(least_bytes + _SPARE_BYTES, offered_bytes)
        more_threads = (share_bytes - least_bytes) // 4 // explainer.scratch_bytes
        self._workers = min(runtime.threads, 1 + more_threads)
        room_bytes = share_bytes - fixed_bytes - (self._workers - 1) * explainer.scratch_bytes
        self._rows = min(room_bytes // 2 // row_bytes, _MOST_ROWS)
        self._footer_room_bytes = room_bytes - self._rows * row_bytes
        budget.take(share_bytes)

    def contributions(self, slab: Slab, rows: range) -> np.ndarray:
        result = self._explainer.empty(len(rows))
        step = min(self._explainer.run_rows, len(rows) // self._workers + 1)

        def fill(_worker: int, first: int) -> None:
            self._explainer.fill(slab, rows.start + first, result[..., first : first + step])

        self._runtime.share(fill, range(0, len(rows), step), self._workers)
        return result

    def of(self, rows: int) -> Iterator[range]:
        """Even parts. No rows give one part, which makes the header."""
        count = max(-(-rows // self._rows), 1)
        for part in range(count):
            self._footer_room_bytes -= self._footer_bytes
            if self._footer_room_bytes < 0:
                raise OotrainError(
                    f"The index that Parquet keeps of {self._output} has outgrown the memory "
                    "limit. Raise --memory, score fewer files at a time, or write a .csv file."
                )
            yield range(rows * part // count, rows * (part + 1) // count)
