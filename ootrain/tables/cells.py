"""What the readers of every format are asked for, and what they hand over."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from ootrain.errors import OotrainError
from ootrain.tables.arrays import decoded, from_numpy, from_strings
from ootrain.tables.sources import Source

# Text whose type is still to be found, from a CSV file or a folder's name, is Arrow `binary`.
# Text that its file declares to be text is Arrow `string`.
UNTYPED = pa.binary()
_MOST_SHOWN = 80


@dataclass(frozen=True)
class Request:
    """The columns to read, and the memory to read them in."""

    types: dict[str, pa.DataType]  # by name, what the CSV parser should try to make of each
    features: frozenset[str]
    job_bytes: int  # for one running job
    open_bytes: int = 0  # for Parquet readers that stay open from one job to the next
    threads: int = 1
    scratch: Path | None = None
    verbatim: frozenset[str] = field(default_factory=frozenset)  # wanted as the file has them
    glance: bool = False  # only the first rows will be read, so nothing is kept for later jobs


@dataclass(frozen=True)
class Cells:
    """Consecutive rows of some columns."""

    batch: pa.RecordBatch
    first_row: int  # counted through all the files
    locate: Callable[[int], str]  # the file and line of a row of `batch`
    decimal: str = "."


# Reading that may run on any thread.
Job = Callable[[], Iterator[Cells]]


class BadCell(Exception):
    """The value at `index` of an array cannot be used. `complaint` follows the value."""

    def __init__(self, index: int, complaint: str) -> None:
        self.index = int(index)
        self.complaint = complaint

    def explained(self, name: str, array: pa.Array, where: str) -> OotrainError:
        value = shown(array, self.index)
        return OotrainError(f"{where}: column {name!r} holds {value}, {self.complaint}")


def shown(array: pa.Array, index: int) -> str:
    cell = decoded(array.slice(index, 1))
    if pa.types.is_nested(cell.type):
        return "a list"
    if not (pa.types.is_binary(cell.type) or pa.types.is_fixed_size_binary(cell.type)):
        cell = cell.cast(pa.string())
    value = cell[0].as_py() or ""
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return repr(text[:_MOST_SHOWN]) if text.strip() else "a blank"


def cast_or_blame(array: pa.Array, target: pa.DataType, complaint: str) -> pa.Array:
    """Cast `array`. If Arrow cannot, bisect for the first value at fault."""
    try:
        return array.cast(target)
    except pa.ArrowInvalid:
        good, bad = 0, len(array)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            array[good:middle].cast(target)
            good = middle
        except pa.ArrowInvalid:
            bad = middle
    raise BadCell(good, complaint)


def folder_column(counts: Sequence[tuple[Source, int]], key: str) -> pa.Array:
    """The value that `key=value` folders give each of these files, for so many of its rows."""
    values = from_strings(source.folder_keys[key] for source, _ in counts).view(UNTYPED)
    positions = np.repeat(np.arange(len(counts), dtype=np.int32), [rows for _, rows in counts])
    return pa.DictionaryArray.from_arrays(from_numpy(positions), values, safe=False)


def with_columns(
    batch: pa.RecordBatch, names: Sequence[str], arrays: Sequence[pa.Array]
) -> pa.RecordBatch:
    if not names:
        return batch
    return pa.RecordBatch.from_arrays([*batch.columns, *arrays], [*batch.schema.names, *names])
