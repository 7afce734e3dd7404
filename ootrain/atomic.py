"""Outputs that appear whole or not at all, and locks that die with their process."""

import fcntl
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ootrain.errors import OotrainError, TryAgain, UsageError


def beside(output: Path, purpose: str) -> Path:
    """The hidden name, next to `output`, of something that belongs to it while it is made."""
    output = output.resolve()
    return output.parent / f".{output.name}.{purpose}"


def owner_tag(output: Path) -> str:
    """For the name of something that belongs to `output`, in a folder that other jobs share."""
    return hashlib.sha256(os.fsencode(output.resolve())).hexdigest()[:16]


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with failures_name(path):
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def failures_name(path: Path) -> Iterator[None]:
    """Give a failed write, which by itself names no file, the name `path`."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and error.filename is None:
            error.filename = str(path)
        raise


@contextmanager
def atomic_output(path: Path) -> Iterator[Path]:
    """Yield an empty file to write. On success it replaces `path`, keeping its permissions.

    The temporary name is fixed, so that a rerun clears what a killed run left. Hold the output's
    lock if another run may want the same path.
    """
    check_file_output(path)
    target, temporary = path.resolve(), beside(path, "partial")
    temporary.unlink(missing_ok=True)
    try:
        earlier_mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        temporary.touch(0o666 if earlier_mode is None else 0o600, exist_ok=False)
        with failures_name(path):
            yield temporary
        if earlier_mode is not None:
            temporary.chmod(earlier_mode)
        sync(temporary)
        temporary.replace(target)
        sync(target.parent)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_output(path) as temporary:
        temporary.write_bytes(content)


def check_file_output(path: Path) -> None:
    """Refuse an output that a renamed file must not replace."""
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} exists and is not a plain file. Give the output another name.")


@contextmanager
def output_lock(path: Path) -> Iterator[None]:
    """Be the only writer of `path`, or raise `TryAgain`."""
    lock_path = beside(path, "lock")
    if not lock_path.parent.is_dir():
        raise OotrainError(f"Cannot write {path}: there is no folder {path.parent}. Create it.")
    descriptor = _take_lock(lock_path, path)
    try:
        yield
    finally:
        with suppress(OSError):
            lock_path.unlink()
        os.close(descriptor)


def _take_lock(lock_path: Path, output: Path) -> int:
    while True:
        try:
            descriptor = os.open(lock_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except OSError as error:
            error.filename = str(output)
            raise
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            raise TryAgain(
                f"Another run is writing {output}. Run this again when it has finished."
            ) from None
        # The last holder unlinks the file, and a lock on an unlinked file keeps nobody out.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), lock_path.stat()):
                return descriptor
        os.close(descriptor)


def refuse_overlap(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is one of `inputs` under any name, or a folder that holds one."""
    if not output.exists():
        return
    target = output.resolve()
    for source in inputs:
        if source.exists() and (source.samefile(target) or target in source.resolve().parents):
            raise UsageError(
                f"The output {output} would replace the input {source}. "
                "Give the output another name."
            )
