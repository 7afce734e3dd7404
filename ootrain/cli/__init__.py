"""The command line: parse, call, print. Importing it loads nothing heavy, so help is quick."""

from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from ootrain.cli.failures import exit_status
from ootrain.cli.process import leave, prepare
from ootrain.options import COMMAND_OPTIONS


class _InGivenOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    "ootrain",
    cls=_InGivenOrder,
    commands=[import_module(f"ootrain.cli.{name}").command for name in COMMAND_OPTIONS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="ootrain", message="ootrain %(version)s")
def program() -> None:
    """Train gradient-boosted trees on tables larger than memory.

    \b
    Example:
      ootrain convert 'logs/*.csv.gz' -o clicks.zarr --label clicked --ignore id
      ootrain train clicks.zarr -o model.json --holdout 0.1 --memory 2GB
      ootrain predict model.json today.parquet -o scores.csv --keep id

    Exit status: 0 done, 1 failed, 2 wrong usage, 75 stopped early or locked (run it again).
    """


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command in this process, and return its exit status."""
    return exit_status(lambda: program.main(arguments, "ootrain", standalone_mode=False))


def main() -> NoReturn:
    prepare()
    leave(run())
