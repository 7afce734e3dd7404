"""Reading slabs from a store. Every byte is checked before it is decoded."""

import errno
import fcntl
import mmap
import os
import stat
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ootrain.document import Damaged
from ootrain.errors import OotrainError, TryAgain, UsageError
from ootrain.pagecache import drop_if_cold, read_ahead
from ootrain.schema import ROLE_DTYPES, Role, Schema
from ootrain.slab import Slab
from ootrain.store import shard
from ootrain.store.layout import (
    ARRAY_MARK,
    ARRAY_METADATA_NAMES,
    MANIFEST_NAME,
    Layout,
    undo_folder,
)
from ootrain.store.manifest import GROUP_START, REMEDY, Manifest

# Links are not followed, and a pipe in a file's place cannot make us wait.
_OPEN_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_SLAB_ROWS = {2**power for power in range(12, 19)}
# A short chunk decodes in less time than it takes to hand over the GIL, so two threads at once
# were nearly twice as slow as one.
_SHORT_CHUNK_ROWS = 8192
_DECODING_TURN = threading.Lock()
_NOT_AS_WRITTEN = {
    errno.ENOENT: "it is missing",
    errno.ENOTDIR: "its folder is not a plain folder",
    errno.ELOOP: "it is a symbolic link, which could lead out of the store",
}


def is_store(path: Path) -> bool:
    """Whether `path` is meant to be a store, even a damaged one."""
    path = Path(path)
    return _shows(path / MANIFEST_NAME, GROUP_START) or any(
        _shows(path / name, ARRAY_MARK.encode()) for name in ARRAY_METADATA_NAMES.values()
    )


def store_among(inputs: Sequence[str]) -> Path | None:
    """The store that `inputs` name, or None if they are tables."""
    stores = [Path(name) for name in inputs if is_store(Path(name))]
    if stores and len(inputs) > 1:
        raise UsageError(
            f"The store {stores[0]} must be the only data. "
            "To add tables to it, use `ootrain convert --append`."
        )
    return stores[0] if stores else None


def size_of(folder: Path) -> int:
    """The bytes in the files under a folder, which an append may be changing."""
    size_bytes = 0
    for path in folder.glob("**/*.*"):
        with suppress(FileNotFoundError):
            size_bytes += path.lstat().st_size
    return size_bytes


def _shows(path: Path, mark: bytes) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113 (unlike Path's, it takes an overlong pattern)
        return False
    with path.open("rb") as file:
        return mark in file.read(2048)


def open_store(path: Path) -> "Store":
    """Open a store as it is now. An append that is committed later changes nothing here."""
    store = Store(Path(path))
    for problem in store.metadata_problems:
        store.close()
        raise problem
    return store


@dataclass(frozen=True)
class _Run:
    """Neighbouring chunks of a shard, and the slab's columns that they go to."""

    chunks: range
    features: list[int]
    role: Role | None = None


class Store:
    def __init__(self, path: Path) -> None:
        if not is_store(path):
            what = "is not an ootrain store" if path.exists() else "does not exist"
            raise OotrainError(f"{path} {what}. Make a store with `ootrain convert`.")
        self.path = path
        self.bytes_read = 0
        self._counting = threading.Lock()
        self._plans: weakref.WeakKeyDictionary[Schema, dict[int, list[_Run]]]
        self._plans = weakref.WeakKeyDictionary()
        self._held: dict[str, int] = {}
        with ExitStack() as descriptors:
            self._root = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            descriptors.callback(os.close, self._root)
            fcntl.flock(self._root, fcntl.LOCK_SH)  # waits while an append is being committed
            self._load_manifest()
            self._hold_replaceable_files(descriptors)
            fcntl.flock(self._root, fcntl.LOCK_UN)
            self._descriptors = descriptors.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._descriptors.close()

    def read(self, index: int, slab: Slab) -> None:
        """Fill `slab`, which has room for `slab_rows`, with its own columns of slab `index`."""
        assert slab.capacity >= self.slab_rows and 0 <= index < self.slab_count
        for block, runs in self._plan(slab.schema).items():
            with self._mapped(block, index) as (head, content):
                for run in runs:
                    self._count(head.check(content, run.chunks))
                    codes = [slab.codes[feature] for feature in run.features]
                    columns = [slab.roles[run.role]] if run.role else codes
                    with _DECODING_TURN if self.slab_rows <= _SHORT_CHUNK_ROWS else nullcontext():
                        head.decode(content, run.chunks, columns)
        slab.first_row = index * self.slab_rows
        slab.rows = min(self.slab_rows, self.rows - slab.first_row)

    def prefetch(self, index: int, schema: Schema) -> None:
        """Have the kernel start on what `read` will want. Past the last slab, do nothing."""
        if index >= self.slab_count:
            return
        for block, runs in self._plan(schema).items():
            with self._shard(block, index) as (head, descriptor):
                for run in runs:
                    start = head.bounds[run.chunks.start]
                    read_ahead(descriptor, start, head.bounds[run.chunks.stop] - start)

    def check_shard(self, block: int, index: int) -> int:
        """Check every chunk of one shard, and return the size of the file."""
        with self._mapped(block, index) as (head, content):
            head.check(content, range(self.layout.blocks[block].chunk_count))
            return len(content)

    def size_bytes(self) -> int:
        return size_of(self.path)

    def _load_manifest(self) -> None:
        manifest = Manifest.from_bytes(self._read_file(MANIFEST_NAME), self.path / MANIFEST_NAME)
        self.manifest = manifest
        self.schema = manifest.schema
        self.rows = manifest.rows
        self.slab_rows = manifest.slab_rows
        self.fingerprint = manifest.fingerprint
        known_roles = self.schema.roles.keys() <= ROLE_DTYPES.keys()
        if not known_roles or self.slab_rows not in _SLAB_ROWS or self.rows < 1:
            raise self._damage(MANIFEST_NAME, "it describes no valid layout")
        self.layout = Layout(self.schema, self.slab_rows, manifest.shard_bytes)
        self.slab_count = self.layout.slab_count(self.rows)
        if len(manifest.digests) != self.slab_count:
            raise self._damage(MANIFEST_NAME, "its shards do not add up to its rows")
        self._places = {
            self.schema.features[feature].name: (number, chunk)
            for number, block in enumerate(self.layout.blocks)
            for chunk, feature in enumerate(block.features)
        }

    def _hold_replaceable_files(self, descriptors: ExitStack) -> None:
        """Take now, under the lock, the files that an append replaces."""
        for name in self.layout.partial_shards(self.rows):
            with suppress(Damaged):  # reported if it is ever read
                self._held[name] = self._open(self._current(name))
                descriptors.callback(os.close, self._held[name])
        self.metadata_problems: list[Damaged] = []
        for name, expected in self.layout.metadata_files(self.rows).items():
            try:
                if self._read_file(self._current(name)) != expected:
                    raise self._damage(name, "it does not agree with the manifest")
            except Damaged as problem:
                self.metadata_problems.append(problem)

    def _current(self, name: str) -> str:
        """The copy of a file that goes with our manifest, even if an append died half way."""
        kept = f"{undo_folder(self.fingerprint)}/{name}"
        return kept if os.access(kept, os.F_OK, dir_fd=self._root) else name

    def _plan(self, schema: Schema) -> dict[int, list[_Run]]:
        """For each block that `schema` needs, the runs of chunks to read."""
        if schema in self._plans:
            return self._plans[schema]
        plan: dict[int, list[_Run]] = {}
        wanted = sorted((self._places[name], i) for i, name in enumerate(schema.names))
        for (block, chunk), feature in wanted:
            runs = plan.setdefault(block, [])
            if runs and runs[-1].chunks.stop == chunk:
                runs[-1].features.append(feature)
                runs[-1] = _Run(range(runs[-1].chunks.start, chunk + 1), runs[-1].features)
            else:
                runs.append(_Run(range(chunk, chunk + 1), [feature]))
        arrays = [block.array for block in self.layout.blocks]
        for role in schema.roles:
            plan[arrays.index(role)] = [_Run(range(1), [], role)]
        self._plans[schema] = plan
        return plan

    @contextmanager
    def _mapped(self, block: int, index: int) -> Iterator[tuple[shard.Head, memoryview]]:
        with self._shard(block, index) as (head, descriptor):
            with (
                mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as mapping,
                memoryview(mapping) as content,
            ):
                yield head, content
            drop_if_cold(descriptor)

    @contextmanager
    def _shard(self, number: int, index: int) -> Iterator[tuple[shard.Head, int]]:
        block = self.layout.blocks[number]
        name = block.shard_path(index)
        expected = shard.digest_at(self.manifest.digests[index], number)
        descriptor = os.dup(self._held[name]) if name in self._held else self._open(name)
        try:
            yield block.read_head(descriptor, expected), descriptor
        except shard.BadShard as problem:
            raise self._damage(name, str(problem)) from None
        finally:
            os.close(descriptor)

    def _open(self, name: str) -> int:
        """Open a plain file of the store, one step at a time, since no step may be a link."""
        descriptor = self._root
        try:
            for step in name.split("/"):
                folder = descriptor
                try:
                    descriptor = os.open(step, _OPEN_FLAGS, dir_fd=folder)
                finally:
                    if folder != self._root:
                        os.close(folder)
        except OSError as error:
            if error.errno in _NOT_AS_WRITTEN:
                raise self._damage(name, _NOT_AS_WRITTEN[error.errno]) from None
            error.filename = str(self.path / name)
            raise
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise self._damage(name, "it is not a plain file")
        return descriptor

    def _read_file(self, name: str) -> bytes:
        with os.fdopen(self._open(name), "rb") as file:
            return file.read()

    def _count(self, size_bytes: int) -> None:
        with self._counting:
            self.bytes_read += size_bytes

    def _damage(self, name: str, what: str) -> OotrainError:
        if not (self.path.exists() and os.path.samestat(self.path.stat(), os.fstat(self._root))):
            return TryAgain(f"{self.path} was replaced while it was being read. Run this again.")
        return Damaged(f"{self.path / name} is damaged: {what}. {REMEDY}")
