"""What a cell means: Arrow arrays of any type as numbers and as times."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ootrain.schema import ValueType, null_numbers
from ootrain.tables import arrays
from ootrain.tables.cells import UNTYPED, BadCell, cast_or_blame
from ootrain.tables.dialect import ENCODING_ADVICE

# Missing in any column but one of text, in any letter case.
BLANK_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "?", "\\n")
# Dates with the year first, and times of day.
_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?"
TIMESTAMP_PATTERN = rf"^({_DATE}([T ]{_CLOCK} ?(Z|UTC|[-+]\d\d(:?\d\d)?)?)?|{_CLOCK})$"
_TO_ISO = (
    (rf"^({_CLOCK})$", r"1970-01-01T\1"),
    (r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)", r"\1-0\2-0\3"),
    (r"^(\d{4})-0?(\d\d)-0?(\d\d)", r"\1-\2-\3"),
    (r"^(.{10})$", r"\1T00:00"),
    (r"^(.{11})(\d:)", r"\10\2"),
    (r"(:\d\d)[.,](\d{1,6})\d*", r"\1.\2"),
    (r"^(.{11}[\d:.]+) ?(UTC|Z)?$", r"\1Z"),
    (r" ([-+][\d:]+)$", r"\1"),
)
NUMPY_TYPES = {pa.from_numpy_dtype(np.dtype(code)).id: np.dtype(code) for code in "bhiqBHIQfd"}
_MICROSECONDS = pa.timestamp("us", "UTC")
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

NOT_A_NUMBER = (
    "which is not a number. If it means a missing value, add it to --null-values. Otherwise "
    "read the column with --categorical, or leave it out with --ignore."
)
FORMATTED_NUMBER = (
    "which is not a plain number. Name the decimal mark with --decimal . or --decimal , "
    "(thousands separators are then understood), and remove any units. "
    "To read the column as text, add it to --categorical."
)
NOT_A_DATE = (
    "which is not a date with the year first. Day and month are never guessed: name their order, "
    "as in --date-format %d/%m/%Y. For a missing value use --null-values; for text, --categorical."
)
FORMATTED_PATTERN = r"^[-+−(]?[$€£¥]? ?[-+]?\d[\d.,' \x{a0}\x{202f}]*(e[-+]?\d+)? ?[%$€£¥)-]?$"  # noqa: RUF001


@dataclass(frozen=True)
class Conventions:
    """How values are spelt."""

    null_values: tuple[str, ...] = ()
    date_format: str | None = None
    grouped: bool = False  # the user named the decimal mark, so the other one parts thousands
    decimal: str = "."

    def with_decimal(self, decimal: str) -> "Conventions":
        return self if decimal == self.decimal else replace(self, decimal=decimal)


def is_text(kind: pa.DataType) -> bool:
    return kind in (UNTYPED, pa.string())


def declared_type(kind: pa.DataType) -> ValueType | None:
    """What a typed array holds. None for text that is untyped, and for a column of nulls."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if kind == UNTYPED or pa.types.is_null(kind):
        return None
    if pa.types.is_string(kind):
        return "text"
    if pa.types.is_boolean(kind):
        return "boolean"
    return (
        "timestamp" if pa.types.is_temporal(kind) and not pa.types.is_duration(kind) else "number"
    )


def as_string(array: pa.Array) -> pa.Array:
    if array.type == UNTYPED and arrays.text_buffers(array)[1].max(initial=0) < 128:
        return array.view(pa.string())  # Arrow would check the values one by one
    return cast_or_blame(array, pa.string(), f"which is not UTF-8 text. {ENCODING_ADVICE}")


def cleaned(array: pa.Array, conventions: Conventions) -> pa.Array:
    """Text that stands for numbers or times: trimmed, and null where it spells a blank."""
    text = pc.ascii_trim(as_string(array), " \t")
    blank = pc.is_in(pc.ascii_lower(text), value_set=_strings(BLANK_WORDS))
    if conventions.null_values:
        blank = pc.or_(blank, pc.is_in(text, value_set=_strings(conventions.null_values)))
    return arrays.null_where(blank, text)


def blank_spellings_in(array: pa.Array) -> set[str]:
    """The exact spellings, in untyped text, of the words that mean a blank."""
    words = pc.ascii_lower(pc.ascii_trim(array.view(pa.string()), " \t"))
    found = array.filter(pc.is_in(words, value_set=_strings(BLANK_WORDS)))
    return {spelling.decode() for spelling in found.unique().to_pylist()}


def to_numbers(array: pa.Array, value_type: ValueType, conventions: Conventions) -> np.ndarray:
    """Values as float64, with NaN for blanks. Times are seconds since 1970 UTC."""
    array = arrays.decoded(array)
    if value_type == "timestamp":
        return arrays.filled(to_microseconds(array, conventions), np.int64, np.nan) / 1e6
    if is_text(array.type):
        array = _parse_numbers(array, value_type == "boolean", conventions)
    elif declared_type(array.type) == "timestamp" and array.null_count < len(array):
        raise BadCell(_first_present(array), "but it holds numbers elsewhere. Give it one type.")
    elif pa.types.is_duration(array.type):
        ticks = arrays.filled(array, np.int64, np.nan)
        return ticks / _TICKS_A_SECOND[array.type.unit]
    elif pa.types.is_decimal(array.type):
        array = array.cast(pa.string())  # rounds as the same digits in a CSV file would
    if array.type.id not in NUMPY_TYPES:
        array = array.cast(pa.float64())
    numbers = arrays.view(array, NUMPY_TYPES[array.type.id]).astype(np.float64)
    if array.null_count:
        numbers[np.flatnonzero(arrays.flags(array.is_null()))] = np.nan
    return without_null_numbers(numbers, conventions)


def without_null_numbers(numbers: np.ndarray, conventions: Conventions) -> np.ndarray:
    """A number among the null values, such as -999, is a blank however it is spelt or stored."""
    nulls = null_numbers(conventions.null_values)
    return np.where(np.isin(numbers, nulls), np.nan, numbers) if nulls else numbers


def to_integers(array: pa.Array, conventions: Conventions) -> pa.Array:
    """Whole numbers as int64, with every digit."""
    array = arrays.decoded(array)
    if is_text(array.type):
        text = plain_number_text(cleaned(array, conventions), conventions)
        array = pc.replace_substring_regex(text, r"\.0*$", "")
    elif declared_type(array.type) == "timestamp":
        raise BadCell(_first_present(array), "but it holds numbers elsewhere. Give it one type.")
    return cast_or_blame(array, pa.int64(), "but a time must be a whole number or a date.")


def to_microseconds(array: pa.Array, conventions: Conventions) -> pa.Array:
    """Times as int64 since 1970 UTC. One without a zone is taken to be in UTC."""
    array = arrays.decoded(array)
    if array.null_count == len(array):
        return pa.nulls(len(array), pa.int64())
    if is_text(array.type):
        array = _parse_times(cleaned(array, conventions), conventions.date_format)
    elif declared_type(array.type) != "timestamp":
        raise BadCell(_first_present(array), "but it holds dates elsewhere. Give it one type.")
    elif pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("ms"))
    ticks = arrays.view(array, np.int32 if array.type.bit_width == 32 else np.int64)
    rate = _TICKS_A_SECOND[array.type.unit]
    scaled = ticks // 1000 if rate > 10**6 else ticks.astype(np.int64) * (10**6 // rate)
    return arrays.from_numpy(scaled, arrays.flags(array.is_valid()) if array.null_count else None)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return arrays.flags(pc.match_substring_regex(text, pattern, ignore_case=True))


def plain_number_text(text: pa.Array, conventions: Conventions) -> pa.Array:
    """Respell numbers with a decimal point and no thousands separators."""
    text = ungrouped(text, conventions)
    if conventions.decimal == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "'"), ",", ".")
    return text


def ungrouped(text: pa.Array, conventions: Conventions) -> pa.Array:
    """Without thousands separators, if the user has named the decimal mark."""
    if not conventions.grouped:
        return text
    mark = conventions.decimal
    separator = rf"[{'.' if mark == ',' else ','}' \x{{a0}}\x{{202f}}]"
    pattern = rf"^[ \t]*[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})+([{mark}]\d*)?[ \t]*$"
    joined = pc.replace_substring_regex(text, separator, "")
    return pc.if_else(pc.match_substring_regex(text, pattern), joined, text)


def parse_with_format(text: pa.Array, date_format: str) -> pa.Array:
    """Null where the format does not fit. A time of day may follow the date."""
    formats = [date_format + clock for clock in ("", " %H:%M:%S", " %H:%M")]
    parsed = (pc.strptime(text, each, "us", error_is_null=True) for each in formats)
    return pc.coalesce(*(times.view(_MICROSECONDS) for times in parsed))


def _parse_numbers(array: pa.Array, boolean: bool, conventions: Conventions) -> pa.Array:
    if conventions.decimal == "." and (numbers := cast_if_clean(array, pa.float64())):
        return numbers
    text = cleaned(array, conventions)
    if boolean:
        text = pc.replace_substring_regex(pc.ascii_lower(text), "^true$", "1")
        text = pc.replace_substring_regex(text, "^false$", "0")
    try:
        return cast_or_blame(plain_number_text(text, conventions), pa.float64(), NOT_A_NUMBER)
    except BadCell as bad:
        formatted = matches(text.slice(bad.index, 1), FORMATTED_PATTERN)[0]
        raise BadCell(bad.index, FORMATTED_NUMBER if formatted else NOT_A_NUMBER) from None


def _parse_times(text: pa.Array, date_format: str | None) -> pa.Array:
    if date_format:
        formatted = parse_with_format(text, date_format)
        others = _parse_times(arrays.null_where(formatted.is_valid(), text), None)
        return pc.coalesce(formatted, others.view(_MICROSECONDS))
    for kind in (pa.timestamp("us"), _MICROSECONDS):
        if times := cast_if_clean(text, kind):
            return times
    encoded = pc.ascii_upper(text).dictionary_encode()
    spellings = encoded.dictionary
    for pattern, replacement in _TO_ISO:
        spellings = pc.replace_substring_regex(spellings, pattern, replacement)
    return cast_or_blame(spellings.take(encoded.indices), _MICROSECONDS, NOT_A_DATE)


def cast_if_clean(array: pa.Array, target: pa.DataType) -> pa.Array | None:
    try:
        array[:16].cast(target)  # a cast that fails is slow, so a few values go first
        return array.cast(target)
    except pa.ArrowInvalid:
        return None


def _first_present(array: pa.Array) -> int:
    return int(np.argmax(arrays.flags(array.is_valid())))


@cache
def _strings(strings: tuple[str, ...]) -> pa.Array:
    return arrays.from_strings(strings)
