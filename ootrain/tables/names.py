"""Column names and times as users type them in options."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from ootrain.errors import OotrainError, UsageError, suggestion
from ootrain.schema import Column

_ELEMENT = re.compile(r"(.*)\[(0|[1-9]\d*)\]", re.DOTALL)
_MOST_LISTED = 8
_MOST_PROBLEMS = 20


def resolve_names(
    patterns: Iterable[str], known: Sequence[str], flag: str, problems: list[str] | None = None
) -> list[str]:
    """The columns that `patterns` name, each once. `flag`, such as "--ignore", is for messages.

    A pattern is a name, `first..last` in the order of `known`, or a list column, which stands for
    its elements. Neighbouring patterns that spell a name with a comma in it are put together again.
    Unknown names are an error, or are added to `problems` for the caller to report.
    """
    waiting = list(patterns)
    positions = {name: position for position, name in enumerate(known)} if waiting else {}
    chosen: list[str] = []
    unknown = [] if problems is None else problems
    while waiting:
        length, names = _name_with_commas(waiting, known) or (1, [])
        names = names or _matches(waiting[0], known, positions)
        if not names:
            unknown.append(f"{flag}: {no_such_column(waiting[0], known)}")
        chosen += names
        del waiting[:length]
    if problems is None:
        refuse_all(unknown)
    return list(dict.fromkeys(chosen))


def no_such_column(name: str, known: Sequence[str]) -> str:
    hint = suggestion(name, known) or f" The columns are {listed(known)}."
    return f"there is no column {name!r}.{hint}"


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:60]) for name in names[:_MOST_LISTED])
    return shown + (f" and {len(names) - _MOST_LISTED:,} more" if names[_MOST_LISTED:] else "")


def refuse_all(problems: Sequence[str]) -> None:
    """Report every problem found, in one error."""
    if len(problems) == 1:
        raise OotrainError(problems[0])
    if problems:
        lines = [f"{len(problems):,} problems:", *problems[:_MOST_PROBLEMS]]
        if problems[_MOST_PROBLEMS:]:
            lines.append(f"... and {len(problems) - _MOST_PROBLEMS:,} more.")
        raise OotrainError("\n  ".join(lines))


def element_name(column: str, index: int) -> str:
    return f"{column}[{index}]"


def element_of(name: str) -> tuple[str, int] | None:
    """The list column and the index that `name` would stand for."""
    match = _ELEMENT.fullmatch(name)
    return (match[1], int(match[2])) if match else None


def parse_time(text: str, column: Column) -> int:
    """`text` in the unit of the time role: its own integers, or microseconds since 1970 UTC."""
    dated = column.value_type == "timestamp"
    try:
        if not dated:
            return int(text)
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        kind = "dates, such as 2024-01-31 or 2024-01-31T08:00Z" if dated else "whole numbers"
        raise UsageError(
            f"{text!r} is not a time of the column {column.name!r}, which holds {kind}."
        ) from None
    since_1970 = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)
    return since_1970 // timedelta(microseconds=1)


def _name_with_commas(patterns: list[str], known: Sequence[str]) -> tuple[int, list[str]] | None:
    for name in (name for name in known if "," in name):
        parts = [part.strip() for part in name.split(",")]
        if parts == [pattern.strip() for pattern in patterns[: len(parts)]]:
            return len(parts), [name]
    return None


def _matches(pattern: str, known: Sequence[str], positions: dict[str, int]) -> list[str]:
    if pattern in positions:
        return [pattern]
    first, dots, last = pattern.partition("..")
    if dots and first in positions and last in positions:
        start, stop = sorted((positions[first], positions[last]))
        return list(known[start : stop + 1])
    return [name for name in known if name.startswith(f"{pattern}[") and element_of(name)]
