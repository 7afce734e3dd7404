"""Turns flags, config entries and Python arguments into checked options, by one set of rules."""

import csv
import math
import numbers
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, fields
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from ootrain.errors import UsageError, suggestion
from ootrain.options import COMMAND_OPTIONS, LEARNER_DEFAULTS, Names
from ootrain.units import parse_duration, parse_size

Group = TypeVar("Group")

_LIMITS = {
    "low": (operator.ge, "at least"),
    "high": (operator.le, "at most"),
    "above": (operator.gt, "above"),
    "below": (operator.lt, "below"),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def declared(command: str) -> dict[str, Field[Any]]:
    return {option.name: option for group in COMMAND_OPTIONS[command] for option in fields(group)}


class Settings:
    """The options given to one command. None stands for an option that was not given."""

    def __init__(self, command: str, given: Mapping[str, Any]) -> None:
        known = declared(command)
        for name in given.keys() - known.keys():
            raise UsageError(f"{command} has no option {name!r}.{suggestion(name, known)}")
        self.values = {
            name: checked(known[name], value) for name, value in given.items() if value is not None
        }

    def group(self, kind: type[Group]) -> Group:
        names = {option.name for option in fields(kind)}  # type: ignore[arg-type]
        values = LEARNER_DEFAULTS.get(self.values.get("learner", ""), {}) | self.values
        return kind(**{name: value for name, value in values.items() if name in names})


def checked(option: Field[Any], given: Any) -> Any:
    """`given`, as text or as a value, in the option's own type and within its limits."""
    kind = kind_of(option)
    try:
        value = kind.read(given)
    except (ArithmeticError, TypeError, ValueError, csv.Error):
        raise UsageError(f"{flag(option.name)} takes {kind.wanted}, not {given!r}.") from None
    for detail, (holds, words) in _LIMITS.items():
        limit = option.metadata.get(detail)
        if limit is not None and not isinstance(value, str) and not holds(value, limit):
            raise UsageError(f"{flag(option.name)} must be {words} {limit}, not {given}.")
    return value


@dataclass(frozen=True)
class Kind:
    placeholder: str  # in help
    wanted: str  # in errors
    read: Callable[[Any], Any]
    repeatable: bool = False


def kind_of(option: Field[Any]) -> Kind:
    if "unit" in option.metadata:
        return _BY_UNIT[option.metadata["unit"]]
    types = (option.type, *get_args(option.type))
    words = [word for part in types if get_origin(part) is Literal for word in get_args(part)]
    if words:
        return _choice(words, or_count=int in types)
    return next(_BY_TYPE[part] for part in types if part in _BY_TYPE)


def _choice(words: list[str], or_count: bool) -> Kind:
    def read(given: Any) -> str | int:
        if given in words:
            return str(given)
        if not or_count or _whole(given) < 1:
            raise ValueError(given)
        return _whole(given)

    wanted = ", ".join(words) + (" or a number of rows" if or_count else "")
    return Kind("|".join(words + ["ROWS"] * or_count), wanted, read)


def _number(given: Any) -> float:
    if isinstance(given, bool) or not math.isfinite(float(given)):
        raise ValueError(given)
    return float(given)


def _whole(given: Any) -> int:
    number = _number(given)
    if isinstance(given, numbers.Integral) or str(given).isdecimal():
        return int(given)  # exact, beyond the 53 bits of a float
    if not number.is_integer():
        raise ValueError(given)
    return int(number)


def _switch(given: Any) -> bool:
    if not isinstance(given, bool):
        raise TypeError(given)
    return given


def _text(given: Any) -> str:
    """Numbers, dates and true stand for their spelling, as TOML lets them go unquoted."""
    if isinstance(given, Iterable) and not isinstance(given, str):
        raise TypeError(given)
    return str(given).lower() if isinstance(given, bool) else str(given)


def _names(given: Any) -> Names:
    """Text is one CSV record, so a name with a comma in it can be quoted."""
    if isinstance(given, str):
        return tuple(next(csv.reader([given], strict=True)))
    return tuple(_text(name) for name in given)


def as_paths(given: Any) -> Names:
    if hasattr(given, "__arrow_c_stream__"):
        raise UsageError(
            "A table was given where paths are needed. Score it with the model's own predict, "
            "or make a store of it with ootrain.convert."
        )
    if isinstance(given, str | os.PathLike):
        given = [given]
    return tuple(os.fspath(path) for path in given)


def _in_units(parse: Callable[[str], Any], plain: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda given: parse(given) if isinstance(given, str) else plain(given)


_BY_UNIT = {
    "size": Kind("SIZE", "a size such as 512MB or 2GiB", _in_units(parse_size, _whole)),
    "duration": Kind("TIME", "a duration such as 90m or 8h", _in_units(parse_duration, _number)),
    "paths": Kind("DATA", "a path or a list of paths", as_paths, repeatable=True),
}
_BY_TYPE: dict[Any, Kind] = {
    Names: Kind("A,B", 'a list such as a,b or "a, b",c', _names, repeatable=True),
    bool: Kind("", "true or false", _switch),
    int: Kind("N", "a whole number", _whole),
    float: Kind("X", "a number", _number),
    str: Kind("TEXT", "one piece of text", _text),
    Path: Kind("PATH", "a path", Path),
}
