"""A Parquet file: its schema, and how it is opened."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ootrain.errors import OotrainError
from ootrain.tables.parquet_types import is_bytes
from ootrain.tables.sources import Source

BUFFER_BYTES = 2**16


class ParquetFile:
    """Holds no footer between readings, since there may be thousands of files."""

    names: tuple[str, ...]
    types: dict[str, pa.DataType]
    leaves: dict[str, list[int]]  # Parquet's own column numbers under each name

    def __init__(self, source: Source, earlier: "ParquetFile | None" = None) -> None:
        self.source = source
        with self.reading():
            reader = self.open()
            self.rows: int = reader.metadata.num_rows
            self.footer_bytes: int = reader.metadata.serialized_size
            self.schema: pa.Schema = reader.schema_arrow.remove_metadata()
            if earlier and earlier.schema.equals(self.schema):
                self.schema, self.names = earlier.schema, earlier.names
                self.leaves = earlier.leaves
                self.types = earlier.types
                return
            self.names = tuple(self.schema.names)
            self.types = dict(zip(self.names, self.schema.types, strict=True))
            self.leaves = {}
            for leaf, path in enumerate(reader.column_paths):
                self.leaves.setdefault(path[0], []).append(leaf)
        if len(self.types) < len(self.names):
            repeated = Counter(self.names).most_common(1)[0][0]
            raise OotrainError(
                f"{source.name}: the column name {repeated!r} appears more than once. "
                "Give each column a name of its own."
            )

    @property
    def likely_rows(self) -> int:
        return self.rows

    def locate(self, row: int) -> str:
        return f"{self.source.name}, row {row + 1}"

    def open(
        self, metadata: Any = None, dictionaries: Sequence[int] = (), whole: bool = False
    ) -> Any:
        """With `whole`, the file is read into memory first, which is faster if it is small."""
        self.source.check_unchanged()
        reader, file = pq.ParquetReader(), pa.OSFile(bytes(self.source.path))
        reader.open(
            pa.BufferReader(file.read_buffer()) if whole else file,
            metadata=metadata,
            read_dictionary=dictionaries,
            buffer_size=0 if whole else BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        return reader

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            self.source.check_unchanged()
            if isinstance(error, OSError) and error.errno:
                error.filename = error.filename or self.source.name
                raise
            raise OotrainError(
                f"{self.source.name} cannot be read as Parquet: {str(error).strip()[:300]} "
                "If it is cut short or damaged, fetch or write it again."
            ) from None

    def row_group_starts(self) -> list[int]:
        with self.reading():
            metadata = self.open().metadata
        sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        return [start for start in accumulate(sizes, initial=0) if start < self.rows]

    def list_length(self, name: str) -> int:
        """The length of the first list in a column, which the others must have too."""
        with self.reading():
            reader = self.open()
            groups = range(reader.num_row_groups)
            for batch in reader.iter_batches(256, groups, self.leaves[name], use_threads=False):
                if len(present := batch.column(0).drop_null()):
                    return len(present[0])
        return 0

    def text_bytes(self, name: str) -> int:
        """The mean size of a column's first distinct texts, which a dictionary hides. Else 0."""
        kind = self.types.get(name, pa.null())
        if not is_bytes(kind.value_type if pa.types.is_dictionary(kind) else kind):
            return 0
        with self.reading():
            reader = self.open(dictionaries=self.leaves[name])
            groups = range(reader.num_row_groups)
            for batch in reader.iter_batches(256, groups, self.leaves[name], use_threads=False):
                if len(texts := getattr(batch.column(0), "dictionary", batch.column(0))):
                    return int(texts.nbytes // len(texts))
        return 0

    def read_whole(self, leaves: list[int]) -> pa.Table:
        with self.reading():
            table = self.open(whole=True).read_all(leaves, use_threads=False)
            if table.num_rows != self.rows:
                raise pa.ArrowInvalid("it has other rows than its footer says.")
        return table
