"""Columns that are copied through beside the scores, as the files have them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ootrain.tables import arrays, parquet_types, values
from ootrain.tables.cells import UNTYPED, BadCell, Cells, Job
from ootrain.tables.csv_file import CsvFile
from ootrain.tables.names import resolve_names
from ootrain.tables.table import Table, TableFile

_PARQUET_GROWTH = 4


class Keeper:
    """CSV cells stay text. Parquet columns keep their type, or become text if files differ."""

    def __init__(self, table: Table, patterns: Sequence[str]) -> None:
        files = [file for file in table.files if file.rows != 0] or table.files
        known = [*files[0].names, *files[0].source.folder_keys]
        self.names = resolve_names(patterns, known, "--keep")
        self._types = {name: _common_type(files, name) for name in self.names}
        self._found: dict[str, dict[int, pa.Array]] = {name: {} for name in self.names}
        whole_row_bytes = max(_row_bytes(file, self.names) for file in files) if self.names else 0
        self.row_bytes = int(whole_row_bytes) + 32 * len(self.names)

    def noting(self, job: Job) -> Iterator[Cells]:
        """The job's cells, once the kept columns among them have been noted."""
        for cells in job():
            batch = cells.batch
            for name in self._found.keys() & batch.schema.names if self.names else ():
                array = batch.column(name)
                try:
                    self._found[name][cells.first_row] = _as_type(array, self._types[name])
                except BadCell as bad:
                    raise bad.explained(name, array, cells.locate(bad.index)) from None
                if array.type != UNTYPED and values.declared_type(array.type):
                    simple = parquet_types.simple_array(name, array, cells.locate)
                    batch = batch.set_column(batch.schema.get_field_index(name), name, simple)
            yield replace(cells, batch=batch)

    def take(self) -> pa.Table:
        """All that has been noted since the last time, in row order."""
        columns = []
        for name, found in self._found.items():
            columns.append(pa.chunked_array([found[at] for at in sorted(found)], self._types[name]))
            found.clear()
        return pa.Table.from_arrays(columns, self.names)


def _common_type(files: list[TableFile], name: str) -> pa.DataType:
    kinds = {None if isinstance(file, CsvFile) else file.types.get(name) for file in files}
    kinds = {
        kind.value_type if kind is not None and pa.types.is_dictionary(kind) else kind
        for kind in kinds
    }
    if len(kinds) > 1:
        kinds.discard(pa.null())
    if len(kinds) > 1 and all(kind and pa.types.is_signed_integer(kind) for kind in kinds):
        return pa.int64()
    return (kinds.pop() if len(kinds) == 1 else None) or pa.string()


def _as_type(array: pa.Array, kind: pa.DataType) -> pa.Array:
    array = arrays.decoded(array)
    if array.type == UNTYPED and kind == pa.string():
        lengths = np.diff(arrays.text_buffers(array)[0])
        return values.as_string(arrays.null_where(arrays.from_numpy(lengths == 0), array))
    return array.cast(kind)


def _row_bytes(file: TableFile, names: Sequence[str]) -> float:
    if isinstance(file, CsvFile):
        return file.head.record_bytes
    if file.rows <= 1000:
        return 0
    # Text is held once by the slab, and once by the writer.
    text_bytes = 2 * sum(map(file.text_bytes, names))
    return max(_PARQUET_GROWTH * file.source.size_bytes / file.rows, text_bytes)
