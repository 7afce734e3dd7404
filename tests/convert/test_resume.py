"""Stopping, carrying on, appending, and inputs that change."""

import os
import re
import shutil
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from ootrain.budget import PROGRAM_BYTES
from ootrain.convert import filling, journal
from ootrain.errors import TryAgain
from ootrain.store.reader import open_store
from tests.convert.converting import Notes, convert, refusal, runtime, shrink, write, write_parquet


class Interrupter(Notes):
    """Calls `action` when `slabs` slabs have been filled, and counts the rows converted."""

    def __init__(self, slabs=None, action=None):
        super().__init__()
        self.slabs, self.action, self.rows, self.tasks = slabs, action, 0, []

    @contextmanager
    def task(self, name, total, unit, done=0):
        self.tasks.append(name)
        yield self.advance if name == "convert" else lambda amount: None

    def advance(self, rows):
        self.rows += rows
        if self.slabs is not None and (self.slabs - 1) * 512 < self.rows:
            self.action()


def stopping_after(slabs):
    run = runtime(progress=Interrupter(slabs, lambda: setattr(run, "stop_reason", "a signal")))
    return run


def day(folder, number, rows=1500):
    values = range(number * rows, (number + 1) * rows)
    columns = {"x": list(values), "w": [f"w{row // 7}" for row in values], "y": list(values)}
    if number % 2:
        return write_parquet(folder / f"{number}.parquet", columns)
    lines = "".join(f'{x},"{w}",{y}\n' for x, w, y in zip(*columns.values(), strict=True))
    return write(folder / f"{number}.csv", "x,w,y\n" + lines)


def content(store):
    return {p.relative_to(store): p.read_bytes() for p in store.rglob("*") if p.is_file()}


@pytest.fixture
def days(tmp_path, monkeypatch):
    shrink(monkeypatch, sample_rows=100)
    for number in range(3):
        day(tmp_path / "days", number)
    return tmp_path / "days"


@pytest.mark.parametrize("slabs", [1, 3, 5, 8])
def test_a_stopped_run_carries_on_to_the_same_bytes(tmp_path, days, slabs):
    undisturbed, output = convert(days, label="y"), tmp_path / "store"
    with pytest.raises(TryAgain):
        convert(days, output=output, label="y", run=stopping_after(slabs))
    assert not output.exists()
    run = runtime(progress=Interrupter())
    convert(days, output=output, label="y", run=run)
    assert content(output) == content(undisturbed.path)
    assert run.progress.tasks == ["convert"]
    assert run.progress.rows <= 4500 - 512 * (slabs - 3)


class SurveyStopper(Notes):
    """Stops the run once the survey has moved on `steps` times."""

    def __init__(self, steps):
        super().__init__()
        self.steps, self.run = steps, runtime(progress=self)

    @contextmanager
    def task(self, name, total, unit, done=0):
        yield self.advance if name == "survey" else lambda amount: None

    def advance(self, amount):
        self.steps -= 0 < amount < 9000
        if self.steps < 0:
            self.run.stop_reason = "a signal"


@pytest.mark.parametrize(("interval", "damage"), [(20, False), (0, False), (0, True)])
def test_short_runs_get_through_the_survey(tmp_path, days, monkeypatch, interval, damage):
    monkeypatch.setattr(journal, "INTERVAL_SECONDS", interval)
    columns = {"x": np.arange(4000) / 7, "w": ["w1", "w2"] * 2000, "y": np.arange(4000)}
    write_parquet(days / "1.parquet", columns, row_group_size=100)
    undisturbed, output, stops = convert(days, label="y"), tmp_path / "store", 0
    while not output.exists() and stops < 50:
        try:
            convert(days, output=output, label="y", run=SurveyStopper(8).run)
        except TryAgain:
            stops += 1
            if damage and (saved := tmp_path / ".store.survey").exists():
                os.truncate(saved, saved.stat().st_size - 3)
    assert 3 < stops < 50
    assert content(output) == content(undisturbed.path)
    assert not list(tmp_path.glob(".store.*"))


def test_a_crash_goes_back_only_to_the_last_checkpoint(tmp_path, days, monkeypatch):
    monkeypatch.setattr(filling, "CHECKPOINT_SECONDS", 0)
    crashing, output = runtime(progress=Interrupter(7, lambda: 1 / 0)), tmp_path / "store"
    with pytest.raises(ZeroDivisionError):
        convert(days, output=output, label="y", run=crashing)
    run = runtime(progress=Interrupter())
    convert(days, output=output, label="y", run=run)
    assert run.progress.rows <= 4500 - 512 * 4
    assert content(output) == content(convert(days, label="y").path)


def test_a_checkpoint_of_other_options_or_files_is_not_used(tmp_path, days):
    for options, change in (({"max_bin": 7}, lambda: None), ({}, lambda: day(days, 0, 900))):
        with pytest.raises(TryAgain):
            convert(days, output=tmp_path / "store", label="y", run=stopping_after(5))
        change()
        run = runtime()
        stored = convert(days, output=tmp_path / "store", label="y", run=run, **options)
        assert "afresh" in run.progress.notes[0]
        assert stored.fingerprint == convert(days, label="y", **options).fingerprint
        shutil.rmtree(stored.path)


@pytest.mark.parametrize("name", ["0.csv", "1.parquet", "2.csv"])
@pytest.mark.parametrize(
    ("harm", "expected"),
    [(os.unlink, "vanished"), (lambda path: os.truncate(path, 3000), "changed")],
)
def test_a_source_that_goes_or_changes_leaves_the_old_store(tmp_path, days, name, harm, expected):
    earlier = convert(days / "0.csv", label="y")
    before, harms = content(earlier.path), [harm]
    run = runtime(progress=Interrupter(1, lambda: harms and harms.pop()(days / name)))
    message = refusal(days, output=earlier.path, overwrite=True, label="y", run=run)
    assert f"{name} {expected} during the run" in message
    assert content(earlier.path) == before


def test_converting_again_is_done_already_or_refused_but_never_stale(days):
    first = convert(days, label="y")
    assert convert(days, output=first.path, label="y").result.rows_added == 0
    assert "--overwrite" in refusal(days, output=first.path, label="y", max_bin=9)
    day(days, 0, 10)
    assert "--overwrite" in refusal(days, output=first.path, label="y")
    assert convert(days, output=first.path, label="y", overwrite=True).result.rows == 3010


def test_only_a_store_is_overwritten(tmp_path, days):
    assert "would replace the input" in refusal(days, output=days, overwrite=True)
    precious = write(tmp_path / "folder/notes.txt", "precious")
    assert "not an ootrain store" in refusal(days, output=precious.parent, overwrite=True)


def test_an_append_adds_only_new_files_and_says_how_they_differ(tmp_path, days):
    output = tmp_path / "store"
    first = convert(days, output=output, label="y", append=True)
    assert convert(days, output=output, append=True).result.rows_added == 0
    write(days / "3.csv", "y,w,x\n4500,w0,-5\n4501,new,\n4502,new,17\n")
    run = runtime(progress=Interrupter())
    stored = convert(days, output=output, label="y", append=True, run=run)
    assert (stored.result.rows, stored.result.rows_added, run.progress.rows) == (4503, 3, 3)
    assert stored.roles["label"] == list(range(4503))
    assert stored.words("w") == [*first.words("w"), "w0", "new", "new"]
    assert all(stored.column(old.name).extends(old) for old in first.schema.features)
    assert stored.statistics("x").missing == 1
    numbers, words = stored.result.drift
    assert (numbers.rows_outside, numbers.known_range, numbers.new_range) == (
        1,
        (0, 4499),
        (-5, 17),
    )
    assert (words.column, words.new_levels) == ("w", 1)


def test_a_stopped_append_carries_on_to_the_same_bytes(tmp_path, days):
    undisturbed, output = convert(days, label="y").path, tmp_path / "store"
    shutil.copytree(undisturbed, output)
    day(days, 3), day(days, 4)
    with pytest.raises(TryAgain):
        convert(days, output=output, append=True, run=stopping_after(4))
    with open_store(output) as store:
        assert store.rows == 4500
    assert convert(days, output=output, append=True).roles["label"] == list(range(7500))
    assert content(output) == content(convert(days, output=undisturbed, append=True).path)


def test_an_append_refuses_a_changed_source_and_other_options(days):
    output = convert(days, label="y").path
    assert "made with --label y" in refusal(days, output=output, append=True, label="x")
    assert "made with --max-bin 255" in refusal(days, output=output, append=True, max_bin=9)
    write(days / "3.csv", "x,w\n1,a\n")
    assert "no column 'y'" in refusal(days, output=output, append=True)
    write(days / "0.csv", (days / "0.csv").read_bytes().replace(b"\n5,", b"\n6,"))
    assert "0.csv has changed" in refusal(days, output=output, append=True)


def test_files_whose_folder_has_moved_are_not_added_again(tmp_path, days):
    output = convert(days, label="y").path
    moved = days.rename(tmp_path / "moved")
    assert convert(moved, output=output, append=True).result.rows_added == 0


def test_a_disk_that_cannot_hold_the_store_is_refused_at_the_start(days, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=1000))
    run = runtime(progress=Interrupter())
    assert re.search(r"needs about [\d,]+ bytes.*has 1,000 free.*--scratch", refusal(days, run=run))
    assert run.progress.rows == 0


def test_the_smallest_memory_that_is_named_is_enough(days):
    message = refusal(days, run=runtime(PROGRAM_BYTES))
    smallest = int(re.search(r"--memory (\d+)MB", message)[1]) * 10**6
    assert np.array_equal(
        convert(days, label="y", run=runtime(smallest)).roles["label"], range(4500)
    )
