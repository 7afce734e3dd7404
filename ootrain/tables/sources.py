"""From the inputs that a user names to a list of files."""

import glob
import hashlib
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

from crc32c import crc32c

from ootrain.atomic import failures_name
from ootrain.errors import OotrainError
from ootrain.runtime import Runtime

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_HIVE_BLANK = "__HIVE_DEFAULT_PARTITION__"
_END_BYTES = 65536


@dataclass(frozen=True)
class Source:
    """One file, as it was when the run began."""

    name: str  # as the user gave it
    path: Path
    size_bytes: int
    modified_ns: int
    folder_keys: dict[str, str] = field(default_factory=dict)
    pipe_digest: str | None = None  # of all that a pipe held; `path` is then its copy

    def check_unchanged(self) -> None:
        try:
            now = self.path.stat()
        except FileNotFoundError:
            raise OotrainError(
                f"{self.name} vanished during the run. Run again once the input is complete."
            ) from None
        if not self.pipe_digest and (now.st_size, now.st_mtime_ns) != self._stamp:
            raise OotrainError(
                f"{self.name} changed during the run. Run again once it is completely written."
            )

    @property
    def _stamp(self) -> tuple[int, int]:
        return self.size_bytes, self.modified_ns

    @property
    def digest_is_whole(self) -> bool:
        return self.pipe_digest is not None or self.size_bytes <= 2 * _END_BYTES

    @cached_property
    def digest(self) -> str:
        """Checksums of both ends of the file, to know it again without reading it all."""
        if self.pipe_digest:
            return self.pipe_digest
        self.check_unchanged()
        with self.path.open("rb") as file:
            head = crc32c(file.read(_END_BYTES))
            file.seek(max(self.size_bytes - _END_BYTES, file.tell()))
            return f"{head:08x}{crc32c(file.read(_END_BYTES)):08x}"


@dataclass(frozen=True)
class Batches:
    """Rows from a Python program: a table, or a stream of them. They are treated as a pipe is."""

    stream: object


Inputs = Sequence[str] | Batches


@contextmanager
def open_sources(inputs: Inputs, runtime: Runtime) -> Iterator[list[Source]]:
    """The files of `inputs`, in order. Pipes are copied to scratch files that have no name."""
    with ExitStack() as stack:
        if isinstance(inputs, Batches):
            yield [_copy_batches(inputs, stack, runtime)]
            return
        sources = []
        for name in expand_inputs(inputs):
            if name == "-":
                sources.append(_copy_pipe("standard input", sys.stdin.buffer, stack, runtime))
                continue
            path = Path(name)
            status = path.stat()
            if stat.S_ISREG(status.st_mode):
                keys = _folder_keys(path)
                sources.append(Source(name, path, status.st_size, status.st_mtime_ns, keys))
            else:
                with path.open("rb") as pipe:
                    sources.append(_copy_pipe(name, pipe, stack, runtime))
        yield sources


def expand_inputs(inputs: Sequence[str]) -> list[str]:
    """The file names behind files, folders and globs. A file named twice counts once."""
    names: dict[str, str] = {}
    for given in map(str, inputs):
        found = _expand(given)
        if not found:
            raise OotrainError(f"There are no CSV or Parquet files in {given}.")
        for name in found:
            names.setdefault(str(Path(name).absolute()), name)
    return list(names.values())


def _expand(given: str) -> list[str]:
    if _URL.match(given):
        raise OotrainError(f"{given} is a URL. Only local files are read: download or mount it.")
    if given != "-" and Path(given).is_dir():
        if (Path(given) / "zarr.json").exists():
            raise OotrainError(f"{given} is a store, where CSV or Parquet tables are needed.")
        return list(_files_in(Path(given)))
    if given == "-" or Path(given).exists():
        return [given]
    matches = sorted(glob.glob(given, recursive=True))  # noqa: PTH207 (Path takes no absolute glob)
    if not matches:
        raise OotrainError(f"No file or folder matches {given}. Check the name.")
    wants_hidden = Path(given).name.startswith(("_", "."))
    paths = [path for path in map(Path, matches) if wants_hidden or not _is_bookkeeping(path)]
    return [name for path in paths for name in (_files_in(path) if path.is_dir() else [str(path)])]


def _files_in(folder: Path) -> Iterator[str]:
    if (folder / "_delta_log").is_dir():
        raise OotrainError(
            f"{folder} is a Delta table, whose files may hold deleted rows. Export it as Parquet."
        )
    if (folder / "zarr.json").exists():
        return
    for path in sorted(folder.iterdir()):
        if not _is_bookkeeping(path):
            yield from _files_in(path) if path.is_dir() else [str(path)]


def _is_bookkeeping(path: Path) -> bool:
    """`_SUCCESS`, `.part-0.crc` and the like, which writers leave beside the data."""
    return path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name)


def _folder_keys(path: Path) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in path.parent.parts)
    return {
        _unescaped(key): "" if value == _HIVE_BLANK else _unescaped(value)
        for key, equals, value in pairs
        if key and equals
    }


def _unescaped(part: str) -> str:
    return unquote(os.fsencode(part))


def _copy_batches(batches: Batches, stack: ExitStack, runtime: Runtime) -> Source:
    from ootrain.tables.batches import write_batches

    copy = stack.enter_context(tempfile.TemporaryFile(dir=runtime.scratch))  # noqa: SIM115
    with failures_name(runtime.scratch or Path(tempfile.gettempdir())):
        write_batches(batches.stream, copy, runtime)
        copy.seek(0)
    digest = hashlib.file_digest(copy, "sha256").hexdigest()
    return Source("the stream", Path(f"/dev/fd/{copy.fileno()}"), copy.tell(), 0, {}, digest)


def _copy_pipe(name: str, pipe: BinaryIO, stack: ExitStack, runtime: Runtime) -> Source:
    copy = stack.enter_context(tempfile.TemporaryFile(dir=runtime.scratch))  # noqa: SIM115
    hashed = hashlib.sha256()
    with failures_name(runtime.scratch or Path(tempfile.gettempdir())):
        while chunk := pipe.read(2**20):
            runtime.check_stop()
            hashed.update(chunk)
            copy.write(chunk)
        copy.flush()
    return Source(name, Path(f"/dev/fd/{copy.fileno()}"), copy.tell(), 0, {}, hashed.hexdigest())
