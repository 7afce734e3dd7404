"""Putting a staged store, or staged rows, in place so that a kill at any moment does no harm."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ootrain.atomic import beside, sync, write_atomically
from ootrain.store.layout import MANIFEST_NAME, undo_folder
from ootrain.store.reader import Store, is_store


def staging_folder(path: Path) -> Path:
    return beside(path, "staged")


def checkpoint_file(path: Path) -> Path:
    return beside(path, "convert-checkpoint")


def survey_file(path: Path) -> Path:
    """The converter's own checkpoint, from before there is a schema."""
    return beside(path, "survey")


def saved_work(path: Path) -> list[Path]:
    """The files that change when the making of a store advances."""
    return [survey_file(path), checkpoint_file(path), path / MANIFEST_NAME]


def remove_tree(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)


def discard_staged(path: Path) -> None:
    """Remove a half-written store or append, with its checkpoint."""
    checkpoint_file(path).unlink(missing_ok=True)
    beside(checkpoint_file(path), "partial").unlink(missing_ok=True)
    remove_tree(staging_folder(path))


def remove_store(path: Path) -> None:
    """Remove a store and all that belongs to it. A kill leaves it whole or gone."""
    discard_staged(path)
    survey_file(path).unlink(missing_ok=True)
    remove_tree(beside(path, "replaced"))
    if path.exists():
        remove_tree(path.rename(staging_folder(path)))


def recover(path: Path) -> None:
    """Finish or undo the last steps of a writer that was killed. The caller holds the lock."""
    replaced = beside(path, "replaced")
    if replaced.exists() and not path.exists():
        replaced.rename(path.resolve())
    remove_tree(replaced)
    if is_store(path) and any(path.glob(undo_folder("*"))):
        with Store(path) as store:
            needed = path / undo_folder(store.fingerprint)
        for folder in path.glob(undo_folder("*")):
            if folder != needed:
                remove_tree(folder)


def install_store(path: Path) -> None:
    """Rename the staged store to `path`, in place of the store that may be there."""
    target, replaced = path.resolve(), beside(path, "replaced")
    if is_store(target):
        target.rename(replaced)
    try:
        staging_folder(path).rename(target)
    except OSError:
        recover(path)
        raise
    sync(target.parent)
    remove_tree(replaced)


def install_append(base: Store, names: list[str]) -> None:
    """Move staged files into the store, and then the manifest, which commits them.

    Until then readers use copies of the files that were replaced. A name that is not staged was
    moved by an earlier try.
    """
    root, staged = base.path.resolve(), staging_folder(base.path)
    undo = root / undo_folder(base.fingerprint)
    _keep_copies(base, undo)
    with _readers_waiting(root):
        for name in names:
            if (staged / name).exists():
                (staged / name).replace(root / name)
        for array in base.layout.arrays:
            sync(root / array)
        (staged / MANIFEST_NAME).replace(root / MANIFEST_NAME)
        sync(root)
        remove_tree(undo)


def _keep_copies(base: Store, undo: Path) -> None:
    if undo.is_dir() and not undo.is_symlink():
        return  # An earlier try made them, and may since have replaced the originals.
    remove_tree(undo)
    copies = staging_folder(base.path) / undo.name
    remove_tree(copies)
    for name in [*base.layout.partial_shards(base.rows), *base.layout.metadata_files(base.rows)]:
        (copies / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(copies / name, (base.path / name).read_bytes())
    sync(copies)
    copies.rename(undo)
    sync(undo.parent)


@contextmanager
def _readers_waiting(root: Path) -> Iterator[None]:
    descriptor = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
