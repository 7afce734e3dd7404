"""Writing rows as they come: CSV, Parquet, or CSV on standard output."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from ootrain.atomic import atomic_output
from ootrain.errors import OotrainError, UsageError
from ootrain.tables import arrays

Rows: TypeAlias = pa.RecordBatch | pa.Table
_CSV_BATCH_ROWS = 16384


def check_output_name(output: str | Path) -> None:
    if str(output) != "-" and Path(output).suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"The output {output} must end in .csv or .parquet, or be - for stdout.")


@contextmanager
def open_output(output: str | Path, schema: pa.Schema) -> Iterator[Callable[[Rows], None]]:
    """Yield a function that writes rows. A file appears only once the block ends without error."""
    check_output_name(output)
    if str(output) == "-":
        yield _csv_writer(sys.stdout.buffer, schema)
        sys.stdout.buffer.flush()
        return
    with atomic_output(Path(output)) as temporary, temporary.open("wb") as file:
        if Path(output).suffix.lower() == ".csv":
            yield _csv_writer(file, schema)
            return
        import pyarrow.parquet as pq

        # Scores are nearly all distinct, so a dictionary of them would only cost time.
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        with pq.ParquetWriter(file, schema, use_dictionary=repeating) as writer:
            yield writer.write


def _csv_writer(file: BinaryIO, schema: pa.Schema) -> Callable[[Rows], None]:
    for field in schema:
        if pa.types.is_nested(field.type):
            raise OotrainError(
                f"Column {field.name!r} is nested, which CSV cannot hold. Write a .parquet file."
            )
    file.write(_csv_lines([arrays.from_strings([name]) for name in schema.names]))

    def write(rows: Rows) -> None:
        for batch in rows.to_batches() if isinstance(rows, pa.Table) else [rows]:
            for start in range(0, batch.num_rows, _CSV_BATCH_ROWS):
                file.write(_csv_lines(batch.slice(start, _CSV_BATCH_ROWS).columns))

    return write


def _csv_lines(columns: list[pa.Array]) -> memoryview:
    """Arrow's own writer quotes all text or none, and `007` should come out as it went in."""
    empty, comma, line_feed = arrays.from_strings(["", ",", "\n"])
    fields = [_csv_fields(column) for column in columns]
    rows = pc.binary_join_element_wise(*fields, comma, null_handling="replace")
    offsets, text = arrays.text_buffers(pc.binary_join_element_wise(rows, empty, line_feed))
    return text[offsets[0] : offsets[-1]].data


def _csv_fields(column: pa.Array) -> pa.Array:
    column = arrays.decoded(getattr(column, "storage", column))
    try:
        text = column.cast(pa.string())
    except pa.ArrowInvalid:
        raise OotrainError(
            "A column holds bytes that are not text. Write a .parquet file."
        ) from None
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return text
    special = pc.match_substring_regex(text, '[",\r\n]')
    if not special.true_count:
        return text
    quote, empty = arrays.from_strings(['"', ""])
    doubled = pc.replace_substring(text, '"', '""')
    return pc.if_else(special, pc.binary_join_element_wise(quote, doubled, quote, empty), text)
