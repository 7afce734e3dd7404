"""Tables that a Python program holds: pandas, Polars, Arrow, and whatever Arrow can take."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ootrain.errors import OotrainError
from ootrain.tables import parquet_types
from ootrain.tables.names import element_of, listed, no_such_column
from ootrain.tables.values import NUMPY_TYPES


def is_instance(value: object, module: str, kind: str) -> bool:
    """Without importing a library that the caller has not."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


class Frame:
    """The columns that are wanted of a table. Any thread may read a range of their rows."""

    def __init__(self, columns: Sequence[str], rows: int, wanted: Sequence[str]) -> None:
        self.rows = rows
        self.positions = {name: position for position, name in enumerate(columns)}
        if len(self.positions) < len(columns):
            for name in {*wanted} & {name for name, n in Counter(columns).items() if n > 1}:
                raise OotrainError(f"The table has more than one column {name!r}. Drop the others.")
        absent = [name for name in wanted if self.source_of(name) not in self.positions]
        if absent:
            raise OotrainError(
                f"The table lacks {listed(absent)}, which the model needs: "
                + no_such_column(absent[0], columns)
            )

    def source_of(self, name: str) -> str:
        """A column, or the list column that `name` is an element of."""
        return name if name in self.positions else (element_of(name) or (name,))[0]

    def matrix(self, names: Sequence[str], rows: range) -> tuple[list[str], np.ndarray]:
        """Those of `names` that hold plain numbers, and them as `[column, row]`, NaN for blanks."""
        raise NotImplementedError

    def array(self, name: str, rows: range) -> pa.Array:
        """A column in one of the types that `values` reads."""
        source, locate = self.source_of(name), locator(rows)
        array = self._array(source, rows)
        if source != name and (element := element_of(name)) and parquet_types.is_list(array.type):
            array = _element(source, array, element[1], locate)
        elif source != name:
            raise OotrainError(f"The model needs {name!r}, and {source!r} holds no lists.")
        if refusal := parquet_types.refusal(name, array.type):
            raise OotrainError(f"In the table, {refusal}")
        return _simple_column(name, array, locate)

    def _array(self, name: str, rows: range) -> pa.Array:
        raise NotImplementedError


class _PandasFrame(Frame):
    def __init__(self, frame: Any, wanted: Sequence[str]) -> None:
        super().__init__([*map(str, frame.columns.tolist())], len(frame), wanted)
        # The public way to a column makes a Series, which takes longer than scoring a row does.
        cells_at = getattr(type(frame), "_get_column_array", lambda f, at: f.iloc[:, at].values)
        sources = map(self.source_of, wanted)
        self._cells = {name: cells_at(frame, self.positions[name]) for name in sources}

    def matrix(self, names: Sequence[str], rows: range) -> tuple[list[str], np.ndarray]:
        plain, columns = [], []
        for name in names:
            cells = self._cells.get(name)
            if isinstance(cells, np.ndarray) and cells.dtype.kind in "fiub":
                plain.append(name)
                columns.append(cells[rows.start : rows.stop])
        return plain, np.array(columns, np.result_type(np.float32, *{c.dtype for c in columns}))

    def _array(self, name: str, rows: range) -> pa.Array:
        return _whole(_from_pandas_cells(self._cells[name][rows.start : rows.stop]))


class _ArrowFrame(Frame):
    def __init__(self, table: pa.Table, wanted: Sequence[str]) -> None:
        super().__init__(table.column_names, table.num_rows, wanted)
        self._table = table
        self._plain = {
            name
            for name, kind in zip(table.column_names, table.schema.types, strict=True)
            if kind.id in NUMPY_TYPES
        }

    def matrix(self, names: Sequence[str], rows: range) -> tuple[list[str], np.ndarray]:
        plain = [name for name in names if name in self._plain]
        if not plain:
            return [], np.empty((0, len(rows)))
        part = self._table.select(plain).slice(rows.start, len(rows)).combine_chunks()
        return plain, np.asarray(part.to_batches()[0].to_tensor(True, row_major=False)).T

    def _array(self, name: str, rows: range) -> pa.Array:
        return _whole(self._table.column(name).slice(rows.start, len(rows)))


def open_frame(table: Any, wanted: Sequence[str]) -> Frame:
    if is_instance(table, "pandas", "DataFrame"):
        return _PandasFrame(table, wanted)
    try:
        if is_instance(table, "polars", "DataFrame"):
            sources = map(Frame(table.columns, len(table), wanted).source_of, wanted)
            table = table[list(dict.fromkeys(sources))].to_arrow()
        elif isinstance(table, dict):
            table = {name: cells for name, cells in table.items() if _is_source(name, wanted)}
        elif not hasattr(table, "__arrow_c_stream__"):
            raise OotrainError(
                "A model scores a pandas, Polars or Arrow table, or a dict of columns, and this is "
                f"a {type(table).__name__}. For files and stores, use ootrain.predict."
            )
        return _ArrowFrame(table if isinstance(table, pa.Table) else pa.table(table), wanted)
    except (pa.ArrowException, TypeError) as error:
        raise OotrainError(f"The table cannot be read as columns: {error}") from None


def _from_pandas_cells(cells: Any) -> pa.Array | pa.ChunkedArray:
    """Python objects of several types count as their spellings."""
    try:
        return pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        blanks = sys.modules["pandas"].isna(np.asarray(cells, object))
        return pa.array([str(cell) for cell in cells], pa.string(), mask=blanks)


def _simple_column(name: str, array: pa.Array, locate: Callable[[int], str]) -> pa.Array:
    """As `simple_array`, but a short dictionary of any type stays a dictionary."""
    if pa.types.is_dictionary(array.type):
        levels = array.dictionary
        if len(levels) <= len(array) or levels.type == pa.string_view():
            levels = parquet_types.simple_array(name, levels, locate)
            return pa.DictionaryArray.from_arrays(array.indices, levels, safe=False)
        array = array.dictionary_decode()
    return parquet_types.simple_array(name, array, locate)


def locator(rows: range) -> Callable[[int], str]:
    return lambda index: f"The table's row at position {rows.start + index}"


def _is_source(column: str, wanted: Sequence[str]) -> bool:
    return column in wanted or any(name.startswith(f"{column}[") for name in wanted)


def _whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(array, pa.ChunkedArray):
        return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    return array


def _element(name: str, lists: pa.Array, index: int, locate: Callable[[int], str]) -> pa.Array:
    present = lists.drop_null()
    length = len(present[0]) if len(present) else index + 1
    if index >= length:
        raise OotrainError(f"The model needs {name}[{index}], and the lists have {length} values.")
    return parquet_types.list_elements(name, lists, length, [index], locate)[0]
