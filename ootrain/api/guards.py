"""What every function does before its real work."""

import hashlib
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ootrain.atomic import beside, refuse_overlap
from ootrain.errors import OotrainError, TryAgain, UsageError
from ootrain.kernels.notice import compile_listeners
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
    if given and given.exists() and not given.is_dir():
        raise UsageError(f"--scratch {given} is not a folder. Name one, or leave the option out.")
    if given:
        given.mkdir(parents=True, exist_ok=True)
    elif neighbour and os.access(neighbour.resolve().parent, os.W_OK):
        runtime.scratch = neighbour.resolve().parent
    try:
        with runtime.budget.scope():
            yield runtime
    finally:
        runtime.scratch = given


@contextmanager
def refusing_to_stall(output: Path, saved: Sequence[Path], runtime: Runtime) -> Iterator[None]:
    """Fail when the time limit stops a second run in a row with the same work `saved`.

    Otherwise a script that reruns on status 75 would go on for ever. Compiling counts as work.
    """
    marker, compiled = beside(output, "stopped"), threading.Event()
    earlier = marker.read_bytes() if marker.exists() else None
    marker.unlink(missing_ok=True)
    compile_listeners.append(compiled.set)
    try:
        yield
    except TryAgain:
        if not runtime.is_past_deadline():
            raise
        state = b"".join(_digest(file) for file in saved if file.exists())
        if state == earlier and not compiled.is_set():
            raise OotrainError(
                f"--time-limit is too short to make progress on {output}: this run saved nothing "
                "more than the last. Raise it."
            ) from None
        marker.write_bytes(state)
        raise
    finally:
        compile_listeners.remove(compiled.set)


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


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
