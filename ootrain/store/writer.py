"""Writing a store, or adding rows to one. The caller holds the output's lock.

    with StoreWriter(path, job, append=..., overwrite=...) as writer:
        state = writer.resume()           # what the last checkpoint of this job saved, or None
        writer.begin(schema)              # sets slab_rows, and first_slab: the next to write
        writer.read_tail(slab)            # in an append, the rows that first_slab already has
        writer.write(index, slab)         # from any thread, in any order
        writer.checkpoint(count, state)   # now and then, once `count` full slabs are written
        writer.commit(schema, rows, statistics, sources, settings)

Shards are staged in a hidden folder beside the store. Leaving without a commit keeps them only if
a checkpoint refers to them.
"""

import shutil
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np

from ootrain.atomic import failures_name, sync, write_atomically
from ootrain.document import Damaged, dump_document, load_document
from ootrain.errors import OotrainError
from ootrain.schema import Schema
from ootrain.slab import Slab
from ootrain.store import commit, shard
from ootrain.store.layout import MANIFEST_NAME, SHARD_BYTES, Block, Layout
from ootrain.store.manifest import ColumnStatistics, LabelSummary, Manifest, content_fingerprint
from ootrain.store.reader import Store, is_store, open_store

# What one call of `write` allocates: a compressed shard, and the labels as they are counted.
WRITE_BYTES = SHARD_BYTES + 6_000_000
_CHECKPOINT_KIND = "convert checkpoint"
_CHECKPOINT_VERSION = 1
_MOST_UNSYNCED = 256


class StoreExists(OotrainError):
    """A store is in the way, and neither replacing it nor adding to it was asked for."""


class StoreWriter:
    """`job` identifies the inputs and options: a checkpoint of another job is discarded."""

    def __init__(self, path: Path, job: str, *, append: bool = False, overwrite: bool = False):
        self.path = path
        commit.recover(path)
        _check_target(path, replaceable=append or overwrite)
        # The store being added to. An append to nothing makes a new store.
        self.base: Store | None = open_store(path) if append and is_store(path) else None
        self.discarded_checkpoint = False  # set by `resume`, for the caller to tell the user
        self._job = [job, self.base.fingerprint if self.base else None]
        self._staged = commit.staging_folder(path)
        self._base_rows = self.base.rows if self.base else 0
        self._base_slabs = self.base.rows // self.base.slab_rows if self.base else 0
        self._digests = list(self.base.manifest.digests[: self._base_slabs]) if self.base else []
        self._label = self.base.manifest.label if self.base else LabelSummary()
        self._written: dict[int, tuple[str, LabelSummary]] = {}
        self._resumed = False
        # Syncing waits for the disk, so it gets a thread of its own.
        self._syncer = ThreadPoolExecutor(1, thread_name_prefix="ootrain-sync")
        self._syncs: deque[Future[None]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._syncer.shutdown(cancel_futures=True)
        if self.base:
            self.base.close()
        if not commit.checkpoint_file(self.path).exists():
            commit.discard_staged(self.path)

    def resume(self) -> dict[str, Any] | None:
        """Take up this job's checkpoint, if it has one, and return the state saved with it."""
        file = commit.checkpoint_file(self.path)
        if not file.exists():
            return None
        remedy = "Delete it to start again."
        saved = load_document(
            _CHECKPOINT_KIND, _CHECKPOINT_VERSION, file.read_bytes(), file, remedy
        )
        if saved["job"] != self._job or not self._staged.is_dir():
            self.discarded_checkpoint = True
            commit.discard_staged(self.path)
            return None
        self._resumed = True
        self._digests += saved["digests"]
        self._label = LabelSummary.from_json(saved["label"])
        return dict(saved["state"])

    def begin(self, schema: Schema) -> None:
        """Fix the layout. Only the level lists of `schema` may change from here on."""
        self._layout = self.base.layout if self.base else Layout.for_new_store(schema)
        self.slab_rows = self._layout.slab_rows
        self.first_slab = len(self._digests)
        if self._resumed:
            self._check_resumed_shards(every_byte=False)
        else:
            commit.discard_staged(self.path)
        self._staged.mkdir(exist_ok=True)
        if self.path.exists():
            shutil.copymode(self.path, self._staged)  # a private store's rows stay private
        for array in self._layout.arrays:
            (self._staged / array).mkdir(exist_ok=True)

    def read_tail(self, slab: Slab) -> int:
        """Fill `slab` with the rows that `first_slab` had before this append, and count them."""
        slab.first_row, slab.rows = self.first_slab * self.slab_rows, 0
        if self.base and slab.first_row < self.base.rows:
            self.base.read(self.first_slab, slab)
        return slab.rows

    def write(self, index: int, slab: Slab) -> None:
        """Write slab `index`, which is full unless it is the last. `slab` is then free again."""
        assert index >= self.first_slab and 0 < slab.rows <= self.slab_rows
        digests = b""
        for block in self._layout.blocks:
            pieces = shard.encode(self._columns(block, slab), block.chunk_slots)
            self._write_file(block.shard_path(index), pieces)
            digests += shard.digest(pieces[0])
        counted = max(self._base_rows - index * self.slab_rows, 0)
        labels = slab.roles.get("label", np.empty(0))[counted : slab.rows]
        self._written[index] = digests.hex(), LabelSummary.of(labels)

    def checkpoint(self, slab_count: int, state: dict[str, Any]) -> None:
        """Make the store's first `slab_count` slabs durable, with the caller's JSON `state`."""
        self._settle(slab_count)
        saved = {
            "job": self._job,
            "digests": self._digests[self._base_slabs :],
            "label": self._label.to_json(),
            "state": state,
        }
        document = dump_document(_CHECKPOINT_KIND, _CHECKPOINT_VERSION, saved)
        write_atomically(commit.checkpoint_file(self.path), document)

    def commit(
        self,
        schema: Schema,
        rows: int,
        statistics: Mapping[str, ColumnStatistics],
        sources: Iterable[dict[str, Any]],
        settings: dict[str, Any] | None = None,
    ) -> Manifest:
        """Put the store in place. In an append, the arguments describe old and new together."""
        self._check_resumed_shards(every_byte=True)
        metadata = self._layout.metadata_files(rows)
        for name, content in metadata.items():
            self._write_file(name, [content])
        if self.base and rows == self._base_rows:
            self._digests, new_slabs = list(self.base.manifest.digests), range(0)
        else:
            new_slabs = range(self._base_slabs, self._layout.slab_count(rows))
        self._settle(new_slabs.stop)
        digests = tuple(self._digests)
        manifest = Manifest(
            schema=schema,
            rows=rows,
            slab_rows=self.slab_rows,
            shard_bytes=self._layout.shard_bytes,
            digests=digests,
            label=self._label,
            statistics=dict(statistics),
            sources=tuple(sources),
            settings=settings or {},
            fingerprint=content_fingerprint(schema, rows, digests),
        )
        write_atomically(self._staged / MANIFEST_NAME, manifest.to_bytes())
        if self.base:
            shards = [block.shard_path(i) for i in new_slabs for block in self._layout.blocks]
            commit.install_append(self.base, [*shards, *metadata])
        else:
            self._remove_stray_shards(len(digests))
            commit.install_store(self.path)
        commit.discard_staged(self.path)
        return manifest

    def _columns(self, block: Block, slab: Slab) -> list[np.ndarray]:
        """Whole chunks, as Zarr wants them: a last slab is padded with zeros."""
        columns = [slab.codes[feature] for feature in block.features]
        columns += [values for role, values in slab.roles.items() if role == block.array]
        if slab.rows < self.slab_rows:
            padded = np.zeros((len(columns), self.slab_rows), columns[0].dtype)
            for row, column in zip(padded, columns, strict=True):
                row[: slab.rows] = column[: slab.rows]
            return list(padded)
        return [column[: self.slab_rows] for column in columns]

    def _write_file(self, name: str, pieces: list[bytes]) -> None:
        with failures_name(self.path), (self._staged / name).open("wb", buffering=2**18) as file:
            file.writelines(pieces)
        self._syncs.append(self._syncer.submit(sync, self._staged / name))
        self._await_syncs(_MOST_UNSYNCED)

    def _await_syncs(self, most_left: int) -> None:
        while len(self._syncs) > most_left:
            try:
                oldest = self._syncs.popleft()
            except IndexError:  # another thread took it
                return
            oldest.result()

    def _settle(self, slab_count: int) -> None:
        """Take the slabs before `slab_count` into the store's totals, and wait for the disk."""
        for index in range(len(self._digests), slab_count):
            digests, label = self._written.pop(index)
            self._digests.append(digests)
            self._label += label
        self._syncer.submit(sync, self._staged).result()  # the syncer works in order
        self._await_syncs(0)
        for array in self._layout.arrays:
            sync(self._staged / array)

    def _check_resumed_shards(self, every_byte: bool) -> None:
        """Check the shards of earlier runs: their heads on resuming, and all of them at the end."""
        for index in range(self._base_slabs, self.first_slab):
            for number, block in enumerate(self._layout.blocks):
                name = block.shard_path(index)
                moved = self.base is not None and not (self._staged / name).exists()
                expected = shard.digest_at(self._digests[index], number)
                try:
                    with ((self.path if moved else self._staged) / name).open("rb") as file:
                        head = block.read_head(file.fileno(), expected)
                        if every_byte:
                            head.check(memoryview(file.read()), range(block.chunk_count))
                except (FileNotFoundError, shard.BadShard):
                    raise Damaged(
                        f"{self._staged / name}, part of a checkpoint, is damaged. "
                        f"Delete {commit.checkpoint_file(self.path)} to start again."
                    ) from None

    def _remove_stray_shards(self, slab_count: int) -> None:
        """Remove what a killed run wrote past the end, from an input that was longer then."""
        for file in self._staged.glob("*/c.*"):
            if int(file.suffix[1:]) >= slab_count:
                file.unlink()


def _check_target(path: Path, replaceable: bool) -> None:
    if path.resolve().is_mount():
        raise OotrainError(
            f"{path} is a mount point, which cannot be replaced in one step. "
            f"Put the store inside it, as in {path / 'data.zarr'}."
        )
    if is_store(path):
        if not replaceable:
            raise StoreExists(
                f"{path} already exists. Add --overwrite to replace it, or --append to add to it."
            )
    elif path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise OotrainError(
            f"{path} exists and is not an ootrain store, so it will not be replaced. "
            "Give the store another name."
        )
