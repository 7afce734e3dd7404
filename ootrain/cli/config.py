"""Options from a TOML file."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from ootrain.errors import UsageError, suggestion
from ootrain.options import COMMAND_OPTIONS
from ootrain.settings import checked, declared

_CONSOLE_TYPES = {"output": str, "json": bool, "quiet": bool}


def read_config(path: Path, wanted: Collection[str]) -> dict[str, Any]:
    """The `wanted` entries. Those of other commands are passed over, so one file serves a job."""
    import tomllib

    try:
        entries = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    values: dict[str, Any] = {}
    for key, given in entries.items():
        name = key.replace("-", "_")
        if name in values:
            raise UsageError(f"{path} gives {key!r} twice, in two spellings. Remove one.")
        try:
            values[name] = _checked_entry(key, given)
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None
    return {name: value for name, value in values.items() if name in wanted}


def _checked_entry(key: str, given: Any) -> Any:
    known = {
        name: field for command in COMMAND_OPTIONS for name, field in declared(command).items()
    }
    name = key.replace("-", "_")
    if isinstance(given, dict):
        raise UsageError(f"[{key}] is a section. Put every option at the top level.")
    if name in known:
        return checked(known[name], given)
    if name not in _CONSOLE_TYPES:
        spellings = [name.replace("_", "-") for name in (*known, *_CONSOLE_TYPES)]
        raise UsageError(f"there is no option {key!r}.{suggestion(key, spellings)}")
    if not isinstance(given, _CONSOLE_TYPES[name]):
        raise UsageError(f"{key} cannot be {given!r}.")
    return given
