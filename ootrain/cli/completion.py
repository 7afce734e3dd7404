"""What the shell offers for the value of a flag or an argument. Click does the rest."""

from collections.abc import Callable, Iterable
from dataclasses import Field
from typing import Any

import click
from click.shell_completion import CompletionItem

from ootrain.settings import kind_of

Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


def complete_path(
    _context: click.Context, _flag: click.Parameter, typed: str
) -> list[CompletionItem]:
    return [CompletionItem(typed, type="file")]


def completer_for(option: Field[Any]) -> Completer:
    def complete(context: click.Context, flag: click.Parameter, typed: str) -> list[CompletionItem]:
        if kind_of(option).placeholder in ("PATH", "DATA"):
            return complete_path(context, flag, typed)
        return [CompletionItem(word) for word in _words(option) if word.startswith(typed)]

    return complete


def _words(option: Field[Any]) -> Iterable[str]:
    if option.name == "objective":
        from ootrain.objectives import OBJECTIVES

        return (name for name in OBJECTIVES if not name.endswith("_forest"))
    return filter(str.islower, kind_of(option).placeholder.split("|"))
