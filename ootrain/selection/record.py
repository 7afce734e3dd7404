"""The output of a search: a config file, with every trial so far in its comments.

It is rewritten after each trial, so it always has the best settings yet, and is the checkpoint.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ootrain.atomic import write_atomically
from ootrain.document import Damaged, dump_document, load_document
from ootrain.selection.space import Choice

_KIND, _VERSION = "search", 1
_HEADING = "# Made by `ootrain tune`, for `ootrain train --config`.\n"
_HISTORY = "\n# The trials so far, from which the same `ootrain tune` command goes on:\n# "


@dataclass(frozen=True)
class Run:
    """One training of a trial's settings. Trial 0 has none of its own: it is the defaults."""

    trial: int
    choice: Choice
    rung: int  # which of the rising samples it trained on
    loss: float | None  # the first metric, signed so that lower is better; None if it failed
    iterations: int
    seconds: float


def save_search(path: Path, key: str, options: dict[str, Any], runs: list[Run]) -> None:
    lines = (f"{name.replace('_', '-')} = {_spelt(value)}\n" for name, value in options.items())
    history = dump_document(_KIND, _VERSION, {"key": key, "runs": [asdict(run) for run in runs]})
    write_atomically(path, (_HEADING + "".join(lines) + _HISTORY).encode() + history)


def load_search(path: Path, key: str) -> list[Run]:
    """No runs, unless the file is intact and from a search with the same key."""
    history = path.read_bytes().rpartition(_HISTORY.encode())[2] if path.exists() else b""
    try:
        saved = load_document(_KIND, _VERSION, history, path, "")
    except Damaged:
        return []
    return [Run(**run) for run in saved["runs"]] if saved["key"] == key else []


def _spelt(value: Any) -> str:
    """JSON's numbers, text and lists are TOML's, except that TOML has no pairs of surrogates and
    wants DEL escaped."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
