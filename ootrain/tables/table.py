"""Any number of files as one table, matched by column name."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from ootrain.errors import OotrainError, suggestion
from ootrain.options import TextOptions
from ootrain.runtime import Runtime
from ootrain.tables import parquet_types
from ootrain.tables.csv_file import CsvFile
from ootrain.tables.dialect import check_text_options, read_head
from ootrain.tables.names import element_name, element_of, listed, refuse_all
from ootrain.tables.sources import Source
from ootrain.tables.streams import COMPRESSIONS

if TYPE_CHECKING:
    from ootrain.tables.parquet_file import ParquetFile

TableFile: TypeAlias = "CsvFile | ParquetFile"

MOST_COLUMNS = 100_000
_PARQUET_MARK = b"PAR1"
_OTHER_FORMATS = {
    suffix: format_name
    for format_name, suffixes in {
        "LibSVM": ".libsvm .svm .svmlight",
        "Excel": ".xls .xlsx",
        "JSON": ".json .jsonl .ndjson",
        "Arrow": ".arrow .feather",
        "ORC": ".orc",
        "Avro": ".avro",
        "zip": ".zip",
        "tar": ".tar .tgz",
        "xz": ".xz",
    }.items()
    for suffix in suffixes.split()
}


class Table:
    """The headers and schemas of the files that hold anything. No row has been read yet."""

    def __init__(self, sources: Sequence[Source], text: TextOptions, runtime: Runtime) -> None:
        check_text_options(text)
        self.files: list[TableFile] = []
        problems = []
        for source in sources:
            runtime.check_stop()
            try:
                if file := _open(source, text, self.files[-1] if self.files else None):
                    self.files.append(file)
            except OotrainError as error:
                problems.append(str(error))
        refuse_all(problems)

    @property
    def size_bytes(self) -> int:
        return sum(file.source.size_bytes for file in self.files)

    def column_names(self, unopened: Iterable[str] = ()) -> list[str]:
        """Every column of any file, with lists as their elements, but for those `unopened`."""
        closed = set(unopened)
        names: dict[str, None] = {}
        for file, *_ in self._layouts():
            for name in (*file.names, *file.source.folder_keys):
                length = 0 if name in closed else _list_length(file, name)
                _check_width(file.source, len(names) + length)
                names.update(
                    dict.fromkeys([element_name(name, i) for i in range(length)] or [name])
                )
        return list(names)

    def has_column(self, name: str) -> bool:
        return any(name in file.names or name in file.source.folder_keys for file in self.files)

    def check_columns(self, needed: Sequence[str], verbatim: Sequence[str] = ()) -> None:
        """Refuse, all at once, files that lack a column or hold it in a type that is not read."""
        problems = []
        for files in self._layouts():
            file = files[0]
            where = file.source.name + (f" (and {len(files) - 1:,} more)" if files[1:] else "")
            present = {*file.names, *file.source.folder_keys}
            wanted = dict.fromkeys((*needed, *verbatim))
            absent = _absent_elements(files, [name for name in wanted if name not in present])
            if absent:
                problems.append(f"{where} {_lacks(file, absent)}")
            if not isinstance(file, CsvFile):
                typed = (name for name in needed if name in file.types)
                refusals = (parquet_types.refusal(name, file.types[name]) for name in typed)
                problems += [f"{where}: {refusal}" for refusal in refusals if refusal]
        refuse_all(problems)

    def header_advice(self) -> str:
        """For a column that was not found: how the first file's header may have been misread."""
        return _header_advice(self.files[0]) if self.files else ""

    def learned(self) -> list[dict[str, Any]]:
        """What reading the CSV files has shown, as JSON for a checkpoint."""
        return [file.to_json() for file in self.files if isinstance(file, CsvFile)]

    def recall(self, learned: list[dict[str, Any]]) -> None:
        texts = (file for file in self.files if isinstance(file, CsvFile))
        for file, saved in zip(texts, learned, strict=True):
            file.recall(saved)

    def check_unchanged(self) -> None:
        for file in self.files:
            file.source.check_unchanged()

    def skipped_rows(self) -> str:
        """A sentence on the empty rows that reading has passed over, if there were any."""
        counted = [file for file in self.files if isinstance(file, CsvFile) and file.empty_rows]
        if not counted:
            return ""
        return (
            f"Skipped {sum(file.empty_rows for file in counted):,} empty rows (nothing but "
            f"separators), the first in {counted[0].source.name}."
        )

    def _layouts(self) -> list[list[TableFile]]:
        """The files, grouped by their columns. Parts with no rows matter only if all are so."""
        groups: dict[object, list[TableFile]] = {}
        for file in [file for file in self.files if file.rows != 0] or self.files:
            key = id(file.names), tuple(file.source.folder_keys)
            groups.setdefault(key, []).append(file)
        return list(groups.values())


def _open(source: Source, text: TextOptions, earlier: "TableFile | None") -> "TableFile | None":
    suffixes = [suffix.lower() for suffix in source.path.suffixes]
    suffix = next((each for each in reversed(suffixes) if each not in COMPRESSIONS), "")
    if suffix in _OTHER_FORMATS:
        raise OotrainError(
            f"{source.name} is in {_OTHER_FORMATS[suffix]} format, which is not read. "
            f"Use Parquet, or CSV that is plain or compressed as {', '.join(COMPRESSIONS)}."
        )
    if not source.size_bytes:
        return None
    source.check_unchanged()
    with source.path.open("rb") as opened:
        opened.seek(0)
        marked = opened.read(5)
    file: TableFile | None
    if suffix in (".parquet", ".pq") or (marked[:4] == _PARQUET_MARK and marked[4:] < b" "):
        from ootrain.tables.parquet_file import ParquetFile

        file = ParquetFile(source, earlier if isinstance(earlier, ParquetFile) else None)
    else:
        head = read_head(source, text)
        file = CsvFile(source, head, text) if head else None
    if file:
        _check_width(source, len(file.names))
    return file


def _check_width(source: Source, columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise OotrainError(
            f"{source.name} has {columns:,} columns, past the limit of {MOST_COLUMNS:,}. "
            "Write a table with fewer."
        )


def _list_length(file: TableFile, name: str) -> int:
    if isinstance(file, CsvFile) or name not in file.types:
        return 0
    return file.list_length(name) if parquet_types.is_list(file.types[name]) else 0


def _absent_elements(files: list[TableFile], names: list[str]) -> list[str]:
    """Those of `names` that are not elements of a list in each of `files`."""
    lengths: dict[str, int] = {}
    absent = []
    for name in names:
        column, index = element_of(name) or (name, 0)
        if column not in lengths:
            found = {_list_length(file, column): file for file in files}
            if len(found) > 1:
                (first, one), (second, other) = list(found.items())[:2]
                raise OotrainError(
                    f"Column {column!r} holds lists of {first} values in {one.source.name} and of "
                    f"{second} in {other.source.name}. Give them one length, or use --ignore."
                )
            (lengths[column],) = found
        if index >= lengths[column]:
            absent.append(name)
    return absent


def _lacks(file: TableFile, absent: list[str]) -> str:
    hint = suggestion(absent[0], file.names) or f" It has {listed(file.names)}."
    return f"has no column {listed(absent)}.{hint}{_header_advice(file)}"


def _header_advice(file: TableFile) -> str:
    if not isinstance(file, CsvFile):
        return ""
    if len(file.names) == 1 and re.search(r"\W", file.names[0]):
        return " If the fields were not told apart, name their separator with --delimiter."
    if any(re.fullmatch(r"[-+\d.,]+", name) for name in file.names):
        return " If the first line is data, add --no-header."
    if "" in file.names[1:]:
        return " If the first line is a title, skip it with --skip-rows."
    return ""
