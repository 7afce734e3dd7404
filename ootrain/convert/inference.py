"""What type a column has, judged by its sampled values."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ootrain.convert.sample import Chunk, Chunks
from ootrain.schema import ValueType
from ootrain.tables import arrays, values
from ootrain.tables.cells import BadCell
from ootrain.tables.values import Conventions

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_OTHER_DATE = (
    r"^(\d\d?/\d\d?/\d\d(\d\d)?|\d\d?-\d\d?-\d\d(\d\d)?|\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d"
    rf"|([a-z]{{3,9}},? )?(\d\d?\.?[- ]?{_MONTH}[- ]?|{_MONTH} \d\d?,? )\d\d(\d\d)?"
    r"|\d{4}[-/]\d\d?[-/]\d\d?)([T ,].*\d:\d\d.*)?$"
)
# A spelling has the first kind that it matches. Any other is a word.
_KINDS = {
    "number": r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$",
    "boolean": r"^(true|false)$",
    "timestamp": values.TIMESTAMP_PATTERN,
    "other date": _OTHER_DATE,
    "formatted": values.FORMATTED_PATTERN,
}
_LEADING_ROWS = 100


@dataclass
class _Census:
    """Rows and distinct spellings of each kind, blanks aside."""

    rows: Counter[str] = field(default_factory=Counter)
    spellings: Counter[str] = field(default_factory=Counter)
    first_numbers: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    first_other: float = np.inf

    def mostly(self, *kinds: str) -> bool:
        """A few hashed ids that look like numbers may hold many rows, so spellings count too."""
        rows = sum(self.rows[kind] for kind in kinds) / self.rows.total()
        spellings = sum(self.spellings[kind] for kind in kinds) / self.spellings.total()
        return rows >= 0.9 or (rows > 0.5 and spellings > 0.5)

    def only(self, *kinds: str) -> bool:
        return sum(self.rows[kind] for kind in kinds) == self.rows.total()

    @property
    def starts_with_numbers(self) -> bool:
        return len(self.first_numbers[self.first_numbers < self.first_other]) >= _LEADING_ROWS


class MixedTypes(Exception):
    """Files disagree on whether a column is text. The arguments are two positions in the sample."""


def infer_type(chunks: Chunks, conventions: Conventions, categorical: bool) -> ValueType:
    """The type to read a column as. Reading then blames any value that does not fit it.

    So a column of numbers with a stray word is typed as numbers, unless it is `categorical`.
    """
    census = _Census()
    declared: dict[ValueType, int] = {}
    of_blanks: set[ValueType | None] = {None}
    for chunk in chunks():
        kind = values.declared_type(chunk.array.type)
        if chunk.array.null_count == len(chunk.array):
            of_blanks.add(kind)
            continue
        if kind is None:
            _count(census, chunk, conventions.with_decimal(chunk.decimal))
        else:
            kind = "timestamp" if kind == "text" and _all_dates(chunk.array) else kind
            declared.setdefault(kind, int(chunk.picks[0]))
            census.rows[kind] += len(chunk.array) - chunk.array.null_count
            census.spellings[kind] += 1
    if not census.rows.total():  # The sample may have missed every value of a sparse column.
        return min(filter(None, of_blanks), default="number")
    if "text" in declared:
        if (
            not categorical
            and (other := declared.get("number", declared.get("boolean"))) is not None
        ):
            raise MixedTypes(declared["text"], other)
        return "text"
    for plain in ("number", "boolean", "timestamp"):
        if census.only(plain):
            return plain
    return "text" if categorical else _likeliest(census, declared)


def _likeliest(census: _Census, declared: dict[ValueType, int]) -> ValueType:
    if census.only("boolean", "number") or census.mostly("boolean"):
        return "boolean"
    if "timestamp" in declared or census.mostly("timestamp", "other date"):
        return "timestamp"
    numeric = "number" in declared or census.starts_with_numbers
    return "number" if numeric or census.mostly("number", "formatted") else "text"


def _all_dates(text: pa.Array) -> bool:
    present = text.drop_null()
    return all(
        values.matches(part, values.TIMESTAMP_PATTERN).all() for part in (present[:1], present)
    )


def _count(census: _Census, chunk: Chunk, conventions: Conventions) -> None:
    encoded = chunk.array.dictionary_encode()
    try:
        spellings = values.cleaned(encoded.dictionary, conventions)
    except BadCell:  # not UTF-8, which reading the column as text will report with its line
        census.rows["word"] += len(chunk.array)
        census.spellings["word"] += len(encoded.dictionary)
        return
    names = [*_KINDS, "word", "blank"]
    kinds = np.where(arrays.flags(spellings.is_valid()), names.index("word"), names.index("blank"))
    for number, (name, pattern) in reversed(list(enumerate(_KINDS.items()))):
        text = values.plain_number_text(spellings, conventions) if name == "number" else spellings
        kinds[values.matches(text, pattern)] = number
    if conventions.date_format:
        dated = values.parse_with_format(spellings, conventions.date_format).is_valid()
        kinds[arrays.flags(dated) & (kinds != names.index("number"))] = names.index("timestamp")
    blank = len(names) - 1
    of_rows = np.append(kinds, blank)[arrays.filled(encoded.indices, np.int32, -1)]
    for number, name in enumerate(names[:blank]):
        census.rows[name] += int(np.count_nonzero(of_rows == number))
        census.spellings[name] += int(np.count_nonzero(kinds == number))
    numbers = np.concatenate([census.first_numbers, chunk.picks[of_rows == 0]])
    census.first_numbers = np.sort(numbers)[:_LEADING_ROWS]
    others = chunk.picks[(of_rows != 0) & (of_rows != blank)]
    census.first_other = min(census.first_other, others.min(initial=2**31 - 1))
