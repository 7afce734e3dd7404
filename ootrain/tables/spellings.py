"""Categories are matched by spelling. A 64-bit key stands for each spelling."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ootrain.kernels.spellings import BLANK_KEY, spelling_keys
from ootrain.schema import ValueType
from ootrain.tables import arrays, values
from ootrain.tables.cells import BadCell
from ootrain.tables.values import BLANK_WORDS, Conventions

_EXACT_INTEGERS = 2.0**63


def to_keys(array: pa.Array, value_type: ValueType, conventions: Conventions) -> np.ndarray:
    """The key of each value. Blanks have one of `blank_keys`."""
    if pa.types.is_dictionary(array.type) and 0 < len(array.dictionary) <= len(array):
        try:
            keys = np.append(to_keys(array.dictionary, value_type, conventions), BLANK_KEY)
            return keys.take(arrays.filled(array.indices.cast(pa.int32()), np.int32, -1))
        except BadCell:
            pass  # Row by row, the fault has a place, or lies in a level that no row has.
    array = arrays.decoded(array)
    if value_type in ("number", "text") and pa.types.is_signed_integer(array.type):
        keys = (
            arrays.view(array, values.NUMPY_TYPES[array.type.id]).astype(np.int64).view(np.uint64)
        )
    else:
        keys = _keys_and_spans(_as_text(array, value_type, conventions), value_type)[0]
    if array.null_count:
        keys[arrays.flags(array.is_null())] = BLANK_KEY
    return keys


def to_spellings(
    array: pa.Array, rows: np.ndarray, value_type: ValueType, conventions: Conventions
) -> list[str]:
    """The values at `rows` as level names, which have the keys that the values have."""
    chosen = arrays.decoded(array.take(arrays.from_numpy(rows)))
    text = _as_text(chosen, value_type, conventions)
    content = arrays.text_buffers(text)[1].tobytes()
    spans = _keys_and_spans(text, value_type)[1].tolist()
    return [content[start:stop].decode() for start, stop in spans]


def level_keys(levels: tuple[str, ...] | list[str], value_type: ValueType) -> np.ndarray:
    return _keys_and_spans(arrays.from_strings(levels), value_type)[0]


@cache
def blank_keys(value_type: ValueType, null_values: tuple[str, ...]) -> np.ndarray:
    """`NA` is a blank among codes, and a country among words."""
    words = BLANK_WORDS if value_type != "text" else ("",)
    cased = {change(word) for word in words for change in (str.lower, str.upper, str.title)}
    spellings = [*cased, *(["NaN"] if value_type != "text" else []), *null_values]
    return np.unique(level_keys(spellings, value_type))


def _as_text(array: pa.Array, value_type: ValueType, conventions: Conventions) -> pa.Array:
    if value_type == "timestamp":
        times = values.to_microseconds(array, conventions).view(pa.timestamp("us"))
        return pc.replace_substring_regex(times.cast(pa.string()), r"( 00:00:00)?\.000000$", "")
    if value_type == "boolean":
        numbers = values.to_numbers(array, value_type, conventions)
        return arrays.from_numpy(numbers != 0, ~np.isnan(numbers)).cast(pa.string())
    if pa.types.is_floating(array.type):
        return _spell_floats(array)
    text = values.as_string(array)
    if value_type != "number":
        return text
    text = values.ungrouped(text, conventions)
    return pc.replace_substring(text, ",", ".") if conventions.decimal == "," else text


def _spell_floats(array: pa.Array) -> pa.Array:
    numbers = arrays.filled(array.cast(pa.float64()), np.float64, np.nan)
    whole = (np.floor(numbers) == numbers) & (np.abs(numbers) < _EXACT_INTEGERS)
    integers = arrays.from_numpy(np.where(whole, numbers, 0).astype(np.int64), whole)
    others = arrays.null_where(arrays.from_numpy(whole | np.isnan(numbers)), array)
    return pc.coalesce(integers.cast(pa.string()), others.cast(pa.string()))


def _keys_and_spans(text: pa.Array, value_type: ValueType) -> tuple[np.ndarray, np.ndarray]:
    keys, spans = np.empty(len(text), np.uint64), np.empty((len(text), 2), np.int32)
    spelling_keys(*arrays.text_buffers(text), value_type == "number", keys, spans)
    return keys, spans
