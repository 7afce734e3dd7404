"""Write ootrain/api/keywords.py from the declared options: python -m scripts.keywords"""

from dataclasses import Field, fields
from pathlib import Path
from typing import Any

from ootrain import options
from ootrain.settings import kind_of

TARGET = Path(options.__file__).parent / "api" / "keywords.py"
_HEAD = '''\
"""The keywords of the Python functions, for type checkers and editors.

Written from options.py by `python -m scripts.keywords`. None stands for an option not given.
"""

import datetime
import os
from collections.abc import Sequence
from typing import Literal, TypedDict

PathLike = str | os.PathLike[str]
'''
_BY_PLACEHOLDER = {
    "": "bool",
    "N": "int",
    "X": "float",
    "TEXT": "str",
    "A,B": "Sequence[str]",
    "PATH": "PathLike",
    "DATA": "PathLike | Sequence[PathLike]",
    "SIZE": "int | str",
    "TIME": "float | str",
}
# Text that is as natural to give as the value that it spells.
_BY_NAME = {
    "positive_class": "str | float",
    "valid_from": "str | int | datetime.date",
    "train_from": "str | int | datetime.date",
}


def _annotation(option: Field[Any]) -> str:
    placeholder = kind_of(option).placeholder
    if known := _BY_NAME.get(option.name) or _BY_PLACEHOLDER.get(placeholder):
        return known
    words = ", ".join(f'"{word}"' for word in placeholder.split("|") if word.islower())
    return f"Literal[{words}]" + " | int" * placeholder.endswith("ROWS")


def _base(group: type) -> str:
    return "_" + group.__name__.removesuffix("Options")


def keywords_source() -> str:
    classes = []
    for group in dict.fromkeys(g for groups in options.COMMAND_OPTIONS.values() for g in groups):
        lines = [f"    {option.name}: {_annotation(option)} | None\n" for option in fields(group)]
        classes.append(f"class {_base(group)}(TypedDict, total=False):\n{''.join(lines)}")
    for command, groups in options.COMMAND_OPTIONS.items():
        bases = ", ".join(map(_base, groups))
        classes.append(f"class {command.title()}Keywords({bases}):\n    pass\n")
    return "\n\n".join([_HEAD, *classes])


if __name__ == "__main__":
    TARGET.write_text(keywords_source())
