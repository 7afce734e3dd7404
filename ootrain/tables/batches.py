"""A stream of Arrow batches, which can be read only once, written as Parquet to be read twice."""

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from ootrain.errors import OotrainError
from ootrain.runtime import Runtime
from ootrain.tables.frames import is_instance

_MOST_GROUP_BYTES = 2**27
_MOST_GROUP_ROWS = 2**22


def write_batches(stream: Any, file: BinaryIO, runtime: Runtime) -> None:
    """Large row groups keep the footer small. With no batch at all, nothing is written."""
    group_bytes = min(max(runtime.budget.free_bytes // 4, 2**22), _MOST_GROUP_BYTES)
    writer = None
    try:
        for group in _groups(_alike(_batches(stream), runtime), group_bytes):
            writer = writer or pq.ParquetWriter(
                file, group.schema, compression="lz4", use_dictionary=False, write_statistics=False
            )
            writer.write_table(group, _MOST_GROUP_ROWS)
            del group  # before the next is gathered
    except pa.ArrowException as error:
        raise OotrainError(f"The stream of batches cannot be read: {error}") from None
    finally:
        if writer:
            writer.close()


def _batches(stream: Any) -> Iterator[pa.RecordBatch]:
    if isinstance(stream, pa.RecordBatch):
        yield stream
    elif is_instance(stream, "pandas", "DataFrame"):
        yield from _from_pandas(stream).to_batches()
    elif is_instance(stream, "polars", "LazyFrame"):
        yield from _batches(iter(stream.collect_batches()))
    elif hasattr(stream, "__arrow_c_stream__"):
        yield from pa.RecordBatchReader.from_stream(stream)
    elif isinstance(stream, Iterable) and not isinstance(stream, str | bytes | dict):
        for part in stream:
            yield from _batches(part)
    else:
        raise OotrainError(
            f"Rows cannot be read from a {type(stream).__name__}. Give paths, or else a pandas, "
            "Polars or Arrow table or a stream of them."
        )


def _from_pandas(frame: Any) -> pa.Table:
    """The index is no column."""
    columns = []
    for name, cells in frame.items():
        try:
            columns.append(pa.array(cells))
        except (pa.ArrowException, OverflowError) as error:
            raise OotrainError(
                f"Column {name!r} of the frame has no one type ({error}). Give it one, or drop it."
            ) from None
    return pa.table(columns, [*map(str, frame.columns)])


def _alike(batches: Iterable[pa.RecordBatch], runtime: Runtime) -> Iterator[pa.RecordBatch]:
    """Every batch in the columns and types of the first that has rows."""
    schema, rows = None, 0
    for batch in filter(len, batches):
        runtime.check_stop()
        if schema is None:
            schema = pa.schema((field.name, _storable(field.type)) for field in batch.schema)
        yield batch if batch.schema.equals(schema) else _conformed(batch, schema, rows)
        rows += len(batch)


def _storable(kind: pa.DataType) -> pa.DataType:
    """Dictionaries differ from batch to batch, so their values are stored."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.large_string() if kind == pa.string_view() else kind


def _conformed(batch: pa.RecordBatch, schema: pa.Schema, first_row: int) -> pa.RecordBatch:
    where = f"The batch at row {first_row + 1:,} of the stream"
    remedy = "Give every batch the same columns and types."
    if batch.schema.names != schema.names:
        if sorted(batch.schema.names) != sorted({*schema.names}):
            raise OotrainError(f"{where} has other columns than the first. {remedy}")
        batch = batch.select(schema.names)
    columns = []
    for field, column in zip(schema, batch.columns, strict=True):
        if pa.types.is_dictionary(column.type):
            column = column.dictionary.cast(_storable(column.type)).take(column.indices)
        if (cast := _without_loss(column, field.type)) is None:
            raise OotrainError(
                f"{where} has {field.name!r} as {column.type}, and the first as {field.type}. "
                + remedy
            )
        columns.append(cast)
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _without_loss(column: pa.Array, kind: pa.DataType) -> pa.Array | None:
    if column.null_count == len(column):
        return pa.nulls(len(column), kind)
    try:
        cast = column.cast(kind)
        return cast if _storable(column.type) == kind or cast.cast(column.type) == column else None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _groups(batches: Iterable[pa.RecordBatch], group_bytes: int) -> Iterator[pa.Table]:
    held, held_bytes = [], 0
    for batch in batches:
        held.append(batch)
        held_bytes += batch.nbytes
        if held_bytes >= group_bytes:
            yield pa.Table.from_batches(held)
            held, held_bytes = [], 0
    if held:
        yield pa.Table.from_batches(held)
