"""The head of a text file: its delimiter, its decimal mark and its column names."""

import codecs
import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from ootrain.errors import OotrainError, UsageError
from ootrain.options import TextOptions
from ootrain.tables.sources import Source
from ootrain.tables.streams import COMPRESSIONS, open_text, reading_text

MOST_RECORD_BYTES = 16_000_000
ENCODING_ADVICE = "Name the file's encoding, such as --encoding cp1252 or --encoding utf-16."

_DELIMITERS = ",\t;|"
_DELIMITER_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
_HEAD_BYTES = 65536
_HEAD_ROWS = 8
_LIBSVM = re.compile(r"[-+.\d,]+( qid:\d+)?([ \t]+\d+:[-+.\deE]+)+\s*(#.*)?\s*")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MARKED_NUMBER = re.compile(
    rb'(?:^|;)[ "]*[-+]?(\d*)([.,])(\d+)(?:[eE][-+]?\d+)?[ "\r]*(?=;|$)', re.M
)


@dataclass(frozen=True)
class Dialect:
    """Records of files with equal dialects can be parsed together."""

    names: tuple[str, ...]
    delimiter: str
    decimal: str


@dataclass(frozen=True)
class Head:
    dialect: Dialect
    size_bytes: int  # of the text above the first record
    line_count: int
    record_bytes: float  # the mean of the first records


def check_text_options(text: TextOptions) -> None:
    delimiter = _given_delimiter(text)
    if delimiter is not None and not re.fullmatch(r"[\x01-\t\v\f\x0e-!#-~]", delimiter):
        raise UsageError(f"--delimiter must be one ASCII character or `tab`, not {delimiter!r}.")
    if text.decimal not in (None, ".", ","):
        raise UsageError(f"--decimal must be '.' or ',', not {text.decimal!r}.")
    try:
        "a".encode(text.encoding or "utf-8")
    except LookupError:
        raise UsageError(f"{text.encoding!r} is not an encoding. {ENCODING_ADVICE}") from None


def read_head(source: Source, text: TextOptions) -> Head | None:
    """None for a file that holds nothing."""
    lines, skipped_bytes = _head_lines(source, text)
    first = text.skip_rows
    while first < len(lines) and not lines[first].strip(b" \t\r\n,;|"):
        first += 1
    if first >= len(lines):
        return None
    where = f"{source.name}, line {first + 1}"
    top = [line.decode(errors="surrogateescape") for line in lines[first : first + 4 * _HEAD_ROWS]]
    _refuse_other_formats(top[0], where, text)
    delimiter = _given_delimiter(text) or _find_delimiter(top, where)
    _refuse_title(top, delimiter, first, source, text)
    names, header_lines = _read_names(top, delimiter, where, text)
    body = lines[first + header_lines :]
    decimal = text.decimal or (_find_decimal(body, source) if delimiter == ";" else ".")
    size_bytes = skipped_bytes + sum(map(len, lines[: first + header_lines]))
    record_bytes = sum(map(len, body)) / len(body) if body else 1.0
    return Head(_shared(names, delimiter, decimal), size_bytes, first + header_lines, record_bytes)


# Thousands of files then hold one copy of the names.
_shared = lru_cache(maxsize=64)(Dialect)


def _given_delimiter(text: TextOptions) -> str | None:
    return None if text.delimiter is None else _DELIMITER_WORDS.get(text.delimiter, text.delimiter)


def _head_lines(source: Source, text: TextOptions) -> tuple[list[bytes], int]:
    """The first whole lines, and the length of the byte-order mark before them."""
    head, wanted_bytes = b"", _HEAD_BYTES
    with open_text(source, text) as (stream, _), reading_text(source, 0):
        while True:
            head += stream.read(wanted_bytes - len(head))
            mark_bytes = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)
            lines = head[mark_bytes:].splitlines(keepends=True)
            if len(head) < wanted_bytes:
                return lines, mark_bytes
            usable = sum(bool(line.strip()) for line in lines[text.skip_rows : -1][:_HEAD_BYTES])
            if usable >= (_HEAD_ROWS if wanted_bytes < MOST_RECORD_BYTES // 16 else 1):
                return lines[:-1], mark_bytes
            if wanted_bytes >= MOST_RECORD_BYTES:
                raise OotrainError(
                    f"{source.name} has no header within the limit of "
                    f"{MOST_RECORD_BYTES // 10**6} MB for a record. Is it a CSV file?"
                )
            wanted_bytes *= 4


def _refuse_other_formats(line: str, where: str, text: TextOptions) -> None:
    if "\0" in line or (not text.no_header and re.search("[\udc80-\udcff]", line)):
        raise OotrainError(
            f"{where} is not UTF-8 text. {ENCODING_ADVICE} "
            f"A compressed file's name must end in {', '.join(COMPRESSIONS)}."
        )
    if _LIBSVM.fullmatch(line):
        raise OotrainError(f"{where} is in LibSVM format, which is not read. Use CSV or Parquet.")
    if re.match(r'\s*(\[\s*)?\{\s*("|$)', line):
        raise OotrainError(f"{where} is JSON, which is not read. Use CSV or Parquet.")


def _reader(lines: list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")


def _field_counts(lines: list[str], delimiter: str) -> list[int]:
    """For the first rows that are not blank. The last may be cut short inside a quoted value."""
    counts: list[int] = []
    with suppress(csv.Error):  # a huge field: the rows before it will do
        filled = (row for row in _reader(lines, delimiter) if any(map(str.strip, row)))
        counts.extend(len(row) for row in islice(filled, _HEAD_ROWS))
    return counts or [1]


def _find_delimiter(lines: list[str], where: str) -> str:
    in_header = [delimiter for delimiter in _DELIMITERS if delimiter in lines[0]]
    if len(in_header) < 2:
        return (in_header or [","])[0]
    counts = {delimiter: _field_counts(lines, delimiter) for delimiter in in_header}
    even = [each for each in in_header if counts[each][0] > 1 and len(set(counts[each])) == 1]
    if len(even) > 1:
        raise OotrainError(
            f"{where}: the fields could be separated by {even[0]!r} or by {even[1]!r}. "
            "Say which with --delimiter."
        )
    return even[0] if even else max(in_header, key=lambda delimiter: counts[delimiter][0])


def _refuse_title(
    lines: list[str], delimiter: str, first: int, source: Source, text: TextOptions
) -> None:
    """A first line with at most one value, above rows that have several, is not a header."""
    values = [field for field in lines[0].split(delimiter, 3) if field.strip(f" \r\n{delimiter}")]
    if len(values) > 1:
        return
    for candidate in _given_delimiter(text) or _DELIMITERS:
        counts = _field_counts(lines, candidate)
        if counts[-1] > counts[0] and counts[-1] in counts[-2:-1]:
            width = counts[-1]
            above = next(
                i
                for i in range(len(lines))
                if _field_counts(lines[i : i + 1], candidate)[0] == width
            )
            raise OotrainError(
                f"{source.name}, line {first + 1}: {lines[0].strip()[:60]!r} looks like a title, "
                f"as the rows below it have {width} fields. Skip it with --skip-rows "
                f"{first + above}, or name the separator with --delimiter."
            )


def _read_names(
    lines: list[str], delimiter: str, where: str, text: TextOptions
) -> tuple[tuple[str, ...], int]:
    """The column names, and the number of lines that they take."""
    reader = _reader(lines, delimiter)
    try:
        names = tuple(name.strip(" \t") for name in next(reader))
    except csv.Error as error:
        raise OotrainError(f"{where}: the first row cannot be read ({error}).") from None
    if text.no_header:
        return tuple(f"c{position}" for position in range(len(names))), 0
    if "".join(lines[: reader.line_num]).count('"') % 2 and reader.line_num > 1:
        raise OotrainError(f"{where}: a quote in the header is never closed. Repair the file.")
    counting = names == tuple(map(str, range(len(names))))  # as pandas names unnamed columns
    if all(_NUMBER.fullmatch(name) for name in names) and not counting:
        raise OotrainError(
            f"{where} holds numbers, not column names. If the file has no header, add --no-header."
        )
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise OotrainError(
            f"{where}: the column name {repeated!r} appears more than once. Give each column a "
            "name of its own. If this line is a title, add --skip-rows; if data, --no-header."
        )
    return names, reader.line_num


def _find_decimal(lines: list[bytes], source: Source) -> str:
    """Semicolons often go with decimal commas. `1.234` and `1,234` prove neither mark."""
    proven, doubtful = set(), None
    for match in _MARKED_NUMBER.finditer(b"\n".join(lines)):
        whole, mark, fraction = match.groups()
        if len(fraction) == 3 and 1 <= len(whole) <= 3 and not whole.startswith(b"0"):
            doubtful = doubtful or (whole + mark + fraction).decode()
        else:
            proven.add(mark.decode())
    if doubtful and not proven:
        raise OotrainError(
            f"{source.name}: {doubtful!r} could have a decimal mark or a thousands separator. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )
    return "," if proven == {","} else "."
