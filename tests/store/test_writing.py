import itertools
import os

import pytest

from ootrain.errors import OotrainError, TryAgain
from ootrain.store.reader import is_store, open_store
from ootrain.store.writer import StoreWriter
from scripts.faults.harness import dies_at_step, snapshot
from tests.store.builders import (
    SCHEMA,
    assert_holds,
    assert_store_holds,
    make_columns,
    write_slabs,
    write_store,
)

ROWS = 14_000
COLUMNS = make_columns(ROWS)


@pytest.fixture
def undisturbed(tmp_path_factory):
    return snapshot(write_store(tmp_path_factory.mktemp("whole") / "s", COLUMNS).parent)


def leave_checkpoint(path, job="job", **modes):
    with StoreWriter(path, job, **modes) as writer:
        write_slabs(writer, COLUMNS, ROWS, stop=3)
        writer.checkpoint(2, {"place": 8192})


@pytest.mark.parametrize("steps", [[1], [4096], [5000, 5001, 5001, 9000], [13_999]])
def test_appends_give_the_bytes_of_one_conversion(steps, tmp_path, undisturbed):
    for rows in [*steps, ROWS]:
        write_store(tmp_path / "s", COLUMNS, rows, append=True)
    assert snapshot(tmp_path) == undisturbed


def test_an_append_never_opens_the_old_full_slabs(tmp_path):
    path = write_store(tmp_path / "s", COLUMNS, 9000)
    old = [*path.glob("*/c*.0"), *path.glob("*/c*.1")]
    for shard in old:
        shard.unlink()
    write_store(path, COLUMNS, append=True)
    with open_store(path) as store:
        assert store.rows == ROWS
    assert len(old) == 10 and not any(shard.exists() for shard in old)


def test_an_open_store_stays_as_it_was_before_an_append(tmp_path):
    path = write_store(tmp_path / "s", COLUMNS, 5000)
    with open_store(path) as before:
        write_store(path, COLUMNS, append=True)
        assert_holds(before, COLUMNS, 5000)
    assert_store_holds(path, COLUMNS, ROWS)


def test_a_reader_of_a_replaced_store_is_told_to_try_again(tmp_path):
    path = write_store(tmp_path / "s", COLUMNS)
    with open_store(path) as before, pytest.raises(TryAgain, match="was replaced"):
        write_store(path, make_columns(ROWS, seed=1), overwrite=True)
        assert_holds(before, COLUMNS, ROWS)


@pytest.mark.parametrize("earlier_rows", [0, 100])
def test_a_checkpoint_is_resumed_to_the_same_bytes(earlier_rows, tmp_path, undisturbed):
    path = tmp_path / "s"
    if earlier_rows:
        write_store(path, COLUMNS, earlier_rows)
    leave_checkpoint(path, append=True)
    assert is_store(path) == bool(earlier_rows)
    with StoreWriter(path, "job", append=True) as writer:
        assert writer.resume() == {"place": 8192}
        write_slabs(writer, COLUMNS, ROWS)
        assert writer.first_slab == 2
        writer.commit(SCHEMA, ROWS, {}, [])
    assert snapshot(tmp_path) == undisturbed


def test_the_checkpoint_of_another_job_is_dropped(tmp_path):
    leave_checkpoint(tmp_path / "s", "another job")
    with StoreWriter(tmp_path / "s", "job") as writer:
        assert writer.resume() is None and writer.discarded_checkpoint
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [".s.convert-checkpoint", ".s.staged/numbers/c.1.1"])
@pytest.mark.parametrize("damage", ["cut", "flipped"])
def test_a_damaged_checkpoint_is_refused_by_name(name, damage, tmp_path):
    leave_checkpoint(tmp_path / "s")
    content = bytearray((tmp_path / name).read_bytes())
    content[-9] ^= 1
    (tmp_path / name).write_bytes(content[:-20] if damage == "cut" else content)
    with pytest.raises(OotrainError, match=f"{name}.* damaged"):
        write_store(tmp_path / "s", COLUMNS)


def test_only_a_store_is_overwritten_and_only_when_asked(tmp_path):
    path = write_store(tmp_path / "s", COLUMNS, 10)
    with pytest.raises(OotrainError, match="--overwrite"):
        write_store(path, COLUMNS)
    before = snapshot(tmp_path)
    for other in (tmp_path, path / "zarr.json"):
        with pytest.raises(OotrainError, match="not an ootrain store"):
            write_store(other, COLUMNS, overwrite=True)
    assert snapshot(tmp_path) == before
    assert_store_holds(write_store(path, COLUMNS, overwrite=True), COLUMNS, ROWS)


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_kill_at_any_step_of_a_commit_does_no_harm(mode, tmp_path, undisturbed, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    for step in itertools.count():
        path = tmp_path / str(step) / "s"
        path.parent.mkdir()
        write_store(path, COLUMNS, 5000)
        leave_checkpoint(path, **{mode: True})
        if not dies_at_step(step, lambda path=path: write_store(path, COLUMNS, **{mode: True})):
            break
        if mode == "append" or path.exists():
            with open_store(path) as store:
                assert_holds(store, COLUMNS, 5000 if store.rows < ROWS else ROWS)
        write_store(path, COLUMNS, **{mode: True})
        assert snapshot(path.parent) == undisturbed
    assert step >= 4
