"""Parquet's many column types, brought down to the few that have a meaning here."""

from collections.abc import Callable, Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ootrain.errors import OotrainError
from ootrain.tables import arrays
from ootrain.tables.cells import BadCell, cast_or_blame
from ootrain.tables.values import NUMPY_TYPES

_SPARK_VECTOR_FIELDS = ["type", "size", "indices", "values"]
_NOT_TEXT = "which is neither a number nor UTF-8 text. Leave the column out with --ignore."
_DAY_MICROSECONDS = 86_400 * 10**6
_JULIAN_EPOCH_MICROSECONDS = -2_440_588 * _DAY_MICROSECONDS
_UNSIGNED_EXCESS_MICROSECONDS = (2**32 * _DAY_MICROSECONDS + 2**64 // 1000) % 2**64
_PLAIN_TYPES = frozenset({*NUMPY_TYPES, pa.string().id})


def is_plain(kind: pa.DataType) -> bool:
    """Whether it is read as it stands."""
    return kind.id in _PLAIN_TYPES


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


def is_list(kind: pa.DataType) -> bool:
    """A list of plain values, which becomes one feature for each element."""
    listed = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return (listed or pa.types.is_fixed_size_list(kind)) and not pa.types.is_nested(kind.value_type)


def refusal(name: str, kind: pa.DataType) -> str | None:
    """Why a column of this type cannot be read as it is, if it cannot."""
    kind = getattr(kind, "storage_type", kind)
    if not pa.types.is_nested(kind):
        return None
    if pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_VECTOR_FIELDS:
        return (
            f"column {name!r} is a Spark vector. Turn it into a list with "
            "pyspark.ml.functions.vector_to_array, or leave it out with --ignore."
        )
    return (
        f"column {name!r} has the nested type {str(kind)[:80]}, which cannot be read as one value "
        "a row. Flatten it, or leave it out with --ignore."
    )


def list_elements(
    name: str, lists: pa.Array, length: int, wanted: Iterable[int], locate: Callable[[int], str]
) -> list[pa.Array]:
    """An array for each wanted position. A null list is blank in all of them."""
    lengths = arrays.filled(pc.list_value_length(lists).cast(pa.int32()), np.int32, length)
    if (odd := np.flatnonzero(lengths != length)).size:
        raise OotrainError(
            f"{locate(int(odd[0]))}: column {name!r} holds a list of {lengths[odd[0]]} values, "
            f"after lists of {length}. Give them one length, or leave it out with --ignore."
        )
    present = arrays.flags(lists.is_valid())
    starts, values = (np.cumsum(present) - 1) * length, lists.flatten()
    return [values.take(arrays.from_numpy(starts + position, present)) for position in wanted]


def _signed_int96(times: pa.Array) -> pa.Array:
    """Spark writes the farthest times with negative fields, which Arrow takes to be unsigned."""
    ticks = arrays.view(times, np.int64)
    if not (misread := ticks < _JULIAN_EPOCH_MICROSECONDS).any():
        return times
    repaired = np.where(misread, ticks - _UNSIGNED_EXCESS_MICROSECONDS, ticks)
    return arrays.from_numpy(repaired, arrays.flags(times.is_valid())).view(times.type)


def simplified(
    batch: pa.RecordBatch, as_they_are: Collection[str], locate: Callable[[int], str]
) -> pa.RecordBatch:
    for position, kind in enumerate(batch.schema.types):
        if not is_plain(kind) and (name := batch.field(position).name) not in as_they_are:
            array = batch.column(position)
            if (simple := simple_array(name, array, locate)) is not array:
                batch = batch.set_column(position, name, simple)
    return batch


def simple_array(name: str, array: pa.Array, locate: Callable[[int], str]) -> pa.Array:
    """Bytes of any layout become `string`, and half floats become single."""
    try:
        return _simple(array)
    except BadCell as bad:
        raise bad.explained(name, getattr(array, "storage", array), locate(bad.index)) from None


def _simple(array: pa.Array) -> pa.Array:
    array = getattr(array, "storage", array)
    kind = array.type
    if pa.types.is_dictionary(kind):
        if kind.value_type == pa.string():
            return array
        return _simple(array.dictionary_decode())
    if kind == pa.timestamp("us"):
        return _signed_int96(array)
    if pa.types.is_float16(kind):
        return array.cast(pa.float32())
    viewed = kind in (pa.string_view(), pa.binary_view())
    if is_bytes(kind) or viewed or pa.types.is_fixed_size_binary(kind):
        return cast_or_blame(array.cast(pa.binary()), pa.string(), _NOT_TEXT)
    return array
