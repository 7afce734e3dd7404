"""What all commands share: flags made from the declared options, the runtime, and printing."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import Field, dataclass, fields
from pathlib import Path
from typing import Any

import click

from ootrain.atomic import failures_name, refuse_overlap
from ootrain.cli.completion import complete_path, completer_for
from ootrain.cli.config import read_config
from ootrain.cli.console import console_progress
from ootrain.cli.process import stopping_on_signals
from ootrain.errors import UsageError
from ootrain.machine import make_runtime
from ootrain.options import COMMAND_OPTIONS, RunOptions, StopOptions
from ootrain.runtime import Runtime
from ootrain.settings import Settings, checked, declared, flag, kind_of


@dataclass(frozen=True)
class Call:
    """One run of a command, with its flags and config file merged."""

    options: dict[str, Any]
    runtime: Runtime
    output: str
    started: float

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


@dataclass(frozen=True)
class Outcome:
    facts: dict[str, Any]  # for --json
    text: str  # for people


Action = Callable[..., Outcome]


class _Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the options under the heading of their group."""
        headings = {
            option.name: group.__name__.replace("Options", " options")
            for group in COMMAND_OPTIONS[str(self.name)]
            for option in fields(group)
        }
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                general = "Output" if parameter.name == "output" else "Run options"
                sections.setdefault(headings.get(str(parameter.name), general), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def ootrain_command(
    *arguments: str, output: tuple[str, str] | None = None
) -> Callable[[Action], click.Command]:
    """Make the command named after the action's file. An argument ending in ... takes many.

    The action gets a `Call` and then the arguments. `output` is -o's placeholder and help.
    """

    def make(action: Action) -> click.Command:
        name = action.__module__.rpartition(".")[2]
        parameters: list[click.Parameter] = [
            click.Argument(
                [text.rstrip(".")],
                nargs=-1 if "..." in text else 1,
                required=True,
                shell_complete=complete_path,
            )
            for text in arguments
        ]
        names = [str(parameter.name) for parameter in parameters]
        if output:
            parameters.append(_path_flag(["-o", "--output"], *output))
        parameters += [_flag_for(option) for option in declared(name).values()]
        parameters += _console_flags()

        def callback(**given: Any) -> None:
            positional = [given.pop(argument) for argument in names]
            _execute(name, action, positional, given)

        return _Command(name, callback=callback, params=parameters, help=action.__doc__)

    return make


def _flag_for(option: Field[Any]) -> click.Option:
    kind, text = kind_of(option), option.metadata["help"]
    if option.type is bool:
        return click.Option([flag(option.name)], is_flag=True, help=text)
    if option.default not in (None, ()):
        text += f" Default: {option.default}."
    return click.Option(
        [flag(option.name)],
        metavar=kind.placeholder,
        multiple=kind.repeatable,
        help=text,
        shell_complete=completer_for(option),
    )


def _path_flag(
    names: list[str], placeholder: str, text: str, multiple: bool = False
) -> click.Option:
    return click.Option(
        names, metavar=placeholder, help=text, multiple=multiple, shell_complete=complete_path
    )


def _console_flags() -> list[click.Option]:
    config_help = "Read options from this file. A later file beats an earlier, and a flag both."
    return [
        _path_flag(["--config"], "FILE.toml", config_help, multiple=True),
        click.Option(["--json"], is_flag=True, help="Print the result as one JSON object."),
        click.Option(["-q", "--quiet"], is_flag=True, help="Print no progress and no summary."),
    ]


def _merged(name: str, flags: dict[str, Any]) -> dict[str, Any]:
    """The config files' entries, overridden by the flags that were given."""
    configs = [*map(Path, flags.pop("config"))]
    values = {key: value for path in configs for key, value in read_config(path, flags).items()}
    options = declared(name)
    for key, given in flags.items():
        if isinstance(given, tuple) and given:  # a list's flag may come several times
            values[key] = tuple(item for part in given for item in checked(options[key], part))
        elif given not in (None, False, ()):
            values[key] = given
    if "output" in flags and not values.get("output"):
        raise click.UsageError("Missing option '-o' / '--output'.", click.get_current_context())
    if configs and "output" in flags:
        refuse_overlap(Path(values["output"]), configs)
    return values


def _execute(name: str, action: Action, positional: list[Any], flags: dict[str, Any]) -> None:
    started = time.monotonic()
    values = _merged(name, flags)
    as_json, quiet = values.pop("json", False), values.pop("quiet", False)
    output = values.pop("output", "")
    if output == "-" and name != "predict":
        raise UsageError(f"{name} cannot write to standard output. Give -o a name.")
    if output == "-" and as_json:
        raise UsageError("--json and -o - both want standard output. Leave one out.")
    settings = Settings(name, values)
    # A reader that closes our standard output, as `head` does, has had all that it wants.
    with console_progress(quiet) as progress, suppress(BrokenPipeError):
        runtime = make_runtime(settings.group(RunOptions), settings.group(StopOptions), progress)
        with stopping_on_signals(runtime):
            outcome = action(Call(settings.values, runtime, output, started), *positional)
        if as_json:
            _print(_strict_json(outcome.facts))
        elif not quiet and output != "-":
            _print(outcome.text)


def _print(text: str) -> None:
    with failures_name(Path("standard output")):
        print(text, file=sys.stdout, flush=True)


def _strict_json(facts: dict[str, Any]) -> str:
    """A number that is not finite, such as the AUC of one class, becomes null."""
    import json

    return json.dumps(json.loads(json.dumps(facts), parse_constant=lambda _: None))
