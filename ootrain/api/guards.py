"""What every function does before its real work."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ootrain.atomic import refuse_overlap
from ootrain.errors import UsageError
from ootrain.machine import make_runtime
from ootrain.options import RunOptions, StopOptions
from ootrain.progress import Progress
from ootrain.runtime import Runtime
from ootrain.settings import Settings


@contextmanager
def running(
    settings: Settings, runtime: Runtime | None, neighbour: Path | None = None
) -> Iterator[Runtime]:
    """The caller's runtime or a new one, left as it was found.

    Without `--scratch`, scratch files go beside `neighbour` if that folder can be written to.
    """
    if runtime is None:
        runtime = make_runtime(settings.group(RunOptions), settings.group(StopOptions), Progress())
    given = runtime.scratch
    if given:
        given.mkdir(parents=True, exist_ok=True)
    elif neighbour and os.access(neighbour.resolve().parent, os.W_OK):
        runtime.scratch = neighbour.resolve().parent
    try:
        with runtime.budget.scope():
            yield runtime
    finally:
        runtime.scratch = given


def check_output(output: Path, inputs: Sequence[str | os.PathLike[str]]) -> None:
    """Refuse an output that would replace one of `inputs`, or any part of a store."""
    from ootrain.store.reader import is_store

    for folder in filter(is_store, output.resolve().parents[:2]):
        raise UsageError(f"The output {output} is inside the store {folder}. Put it elsewhere.")
    if output.exists():
        refuse_overlap(output, [path for name in inputs for path in _files_of(os.fspath(name))])


def _files_of(name: str) -> list[Path]:
    from ootrain.store.reader import is_store

    if is_store(Path(name)) or os.path.isfile(name):  # noqa: PTH113 (takes any pattern)
        return [Path(name)]
    from ootrain.tables.sources import expand_inputs

    return [Path(file) for file in expand_inputs([name]) if file != "-"]
