"""Kills, signals, full disks and other things that happen while nobody is watching."""

import errno
import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ootrain.atomic import output_lock
from ootrain.runtime import Runtime
from ootrain.store.writer import StoreWriter
from ootrain.train.checkpoint import Checkpoint
from scripts.faults import corruptions, kills, sharing
from scripts.faults.harness import (
    COLUMN_OPTIONS,
    attempt,
    finish,
    snapshot,
    start,
    succeed,
    write_table,
)

PROGRAM = [sys.executable, "-m", "ootrain"]
JOBS = {
    "overwrite": ["convert", "more.csv", "-o", "s.zarr", "--overwrite", *COLUMN_OPTIONS],
    "append": ["convert", "more.csv", "-o", "s.zarr", "--append"],
    "train": ["train", "s.zarr", "-o", "m.json", "--num-iterations", "8", "--holdout", "0.1"],
    "train from tables": [
        "train",
        "more.csv",
        "-o",
        "m.json",
        "--num-iterations",
        "8",
        *COLUMN_OPTIONS,
    ],
    "predict": ["predict", "m.json", "more.csv", "-o", "p.csv"],
}


class Trial:
    """A job in the current folder, with what it finds there and what it should leave."""

    def __init__(self, name, folder):
        self.arguments, self._folder = [*JOBS[name], "--quiet"], folder
        write_table(Path("more.csv"), 18_000, first_row=10_000)
        Path("p.csv").write_text("earlier")
        self._before = snapshot(folder)
        shutil.copytree(folder, folder.with_name("kept"))
        succeed(*self.arguments)
        self._after = snapshot(folder)
        self.reset()

    def reset(self):
        shutil.rmtree("s.zarr")
        shutil.copytree(self._folder.with_name("kept"), self._folder, dirs_exist_ok=True)

    def assert_failed_cleanly(self, status, log, *words):
        assert status == 1 and len(log.splitlines()) == 1 and all(w in log for w in words), log
        self.assert_outputs_are_as_before()

    def assert_outputs_are_as_before(self):
        found = snapshot(self._folder)
        assert {name: found[name] for name in found if name[0] != "."} == self._before

    def assert_rerun_finishes(self):
        log = succeed(*self.arguments[:-1]).log
        assert snapshot(self._folder) == self._after
        return log


@pytest.fixture(params=JOBS)
def trial(request, work):
    return Trial(request.param, work.folder)


def on_call(monkeypatch, owner, name, number, action):
    """Do `action` just before call `number`, counted from 0, of a function."""
    function, calls = getattr(owner, name), itertools.count()

    def wrapped(*arguments, **keywords):
        if next(calls) == number:
            action()
        return function(*arguments, **keywords)

    monkeypatch.setattr(owner, name, wrapped)


@pytest.mark.parametrize(("trials", "count"), [(kills, 10), (corruptions, 24), (sharing, 2)])
def test_a_seeded_share_of_the_long_trials(trials, count, tmp_path):
    assert trials.trials(tmp_path, count, seed=1).total() >= count


@pytest.mark.parametrize(
    ("name", "number", "owner", "method"),
    [
        ("overwrite", signal.SIGTERM, StoreWriter, "write"),
        ("append", signal.SIGHUP, StoreWriter, "write"),
        ("train", signal.SIGINT, Checkpoint, "save_if_due"),
        ("train from tables", signal.SIGTERM, Checkpoint, "save_if_due"),
    ],
)
def test_a_signal_leaves_a_checkpoint_that_is_resumed(
    name, number, owner, method, work, monkeypatch
):
    trial = Trial(name, work.folder)
    earlier = signal.signal(number, signal.SIG_DFL)  # in case the tests run under nohup
    on_call(monkeypatch, owner, method, 2, lambda: signal.raise_signal(number))
    stopped = attempt(*trial.arguments)
    signal.signal(number, earlier)
    assert stopped.status == 75 and number.name in stopped.log
    trial.assert_outputs_are_as_before()
    assert "from the checkpoint" in trial.assert_rerun_finishes()


@pytest.mark.parametrize("name", ["overwrite", "train", "train from tables"])
def test_a_time_limit_that_allows_no_progress_says_so(name, work):
    trial = Trial(name, work.folder)
    first, second = (attempt(*trial.arguments, "--time-limit", "0.000001s") for _ in range(2))
    assert first.status == 75 and "time limit" in first.log
    trial.assert_failed_cleanly(second.status, second.log, "--time-limit is too short")
    trial.assert_rerun_finishes()


@pytest.mark.parametrize("name", ["append", "train from tables"])
def test_reruns_under_a_time_limit_get_to_the_end(name, work, monkeypatch):
    trial, done, statuses = Trial(name, work.folder), [], []
    for owner, method in ((StoreWriter, "write"), (Checkpoint, "save_if_due")):
        original = getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda *a, f=original: (f(*a), done.append(1))[0])
    monkeypatch.setattr(Runtime, "is_past_deadline", lambda self: len(done) >= 4)
    while statuses[-1:] in ([], [75]) and len(statuses) < 20:
        done.clear()
        statuses.append(attempt(*trial.arguments, "--time-limit", "1h", "--threads", 1).status)
    assert statuses[0] == 75 and statuses[-1] == 0
    monkeypatch.setattr(Runtime, "is_past_deadline", lambda self: False)
    trial.assert_rerun_finishes()


def test_a_second_writer_exits_75(trial):
    with output_lock(Path(trial.arguments[trial.arguments.index("-o") + 1])):
        finished = attempt(*trial.arguments)
    assert finished.status == 75 and "Another run" in finished.log
    trial.assert_outputs_are_as_before()


def test_a_full_disk(trial, monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", refuse)
        finished = attempt(*trial.arguments)
    trial.assert_failed_cleanly(finished.status, finished.log, "No space left", "Free some space")
    trial.assert_rerun_finishes()


def test_a_limit_on_file_size(trial, tmp_path):
    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        finished = attempt(*trial.arguments)
        (tmp_path / "log").write_text(finished.log)
        return finished.status

    status = finish(start(limited))
    trial.assert_failed_cleanly(status, (tmp_path / "log").read_text(), "too large", "ulimit -f")
    trial.assert_rerun_finishes()


@pytest.mark.parametrize("name", ["append", "train"])
def test_a_read_only_folder(name, work):
    as_a_user = ["setpriv", "--bounding-set", "-dac_override"] if os.getuid() == 0 else []
    if as_a_user and not shutil.which("setpriv"):
        pytest.skip("root can write anywhere")
    trial = Trial(name, work.folder)
    work.folder.chmod(0o555)
    ended = subprocess.run([*as_a_user, *PROGRAM, *trial.arguments], capture_output=True, text=True)
    work.folder.chmod(0o755)
    trial.assert_failed_cleanly(ended.returncode, ended.stderr, "Permission denied", JOBS[name][3])
    trial.assert_rerun_finishes()


@pytest.mark.parametrize("name", ["overwrite", "append", "train from tables"])
@pytest.mark.parametrize("fate", ["vanished", "changed"])
def test_a_source_that_vanishes_or_changes_during_the_run(name, fate, work, monkeypatch):
    trial, source = Trial(name, work.folder), Path("more.csv")
    spoil = source.unlink if fate == "vanished" else lambda: os.truncate(source, 500_000)
    on_call(monkeypatch, StoreWriter, "write", 0, spoil)
    finished = attempt(*trial.arguments)
    shutil.copy2("../kept/more.csv", source)
    trial.assert_failed_cleanly(finished.status, finished.log, f"more.csv {fate}")
    trial.assert_rerun_finishes()


def test_converted_tables_are_not_reused_once_the_source_has_changed(work, monkeypatch):
    trial = Trial("train from tables", work.folder)
    write_table(Path("more.csv"), 18_000, first_row=50_000)
    on_call(monkeypatch, Checkpoint, "save_if_due", 2, lambda: signal.raise_signal(signal.SIGTERM))
    assert attempt(*trial.arguments).status == 75
    shutil.copy2("../kept/more.csv", "more.csv")
    assert "starts afresh" in trial.assert_rerun_finishes()


@pytest.mark.parametrize("name", ["m.json", ".n.json.checkpoint", "s.zarr/zarr.json"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(b'"edges":[', b'"edges":[-9,', "damaged"), (b'"version": 1', b'"version": 2', "version 2")],
)
def test_damaged_or_newer_files_are_refused_by_name(name, old, new, message, work, monkeypatch):
    command = "train", "s.zarr", "-o", "n.json", "--init-model", "m.json", "--quiet"
    on_call(monkeypatch, Checkpoint, "save_if_due", 0, lambda: signal.raise_signal(signal.SIGTERM))
    assert attempt(*command).status == 75
    Path(name).write_bytes(Path(name).read_bytes().replace(old, new, 1))
    finished = attempt(*command)
    assert finished.status == 1 and name in finished.log and message in finished.log


@pytest.mark.parametrize("name", ["label", "label/c.0", "label/c.2", "zarr.json"])
def test_a_link_out_of_a_store_is_not_followed(name, work):
    (Path("s.zarr") / name).rename("outside")
    (Path("s.zarr") / name).symlink_to(Path("outside").resolve())
    for command in (["verify"], ["evaluate", "m.json"]):
        finished = attempt(*command, "s.zarr")
        assert finished.status == 1 and "symbolic link" in finished.log


@pytest.mark.parametrize(
    "data", [["s.zarr"], ["s.zarr", "--sample", 3000], ["t.csv", *COLUMN_OPTIONS]]
)
def test_six_trees_equal_three_and_then_three_more(data, work):
    options = *data, "--feature-fraction", 0.75, "--holdout", 0.1
    succeed("train", *options, "-o", "six.json", "--num-iterations", 6)
    succeed("train", *options, "-o", "three.json", "--num-iterations", 3)
    succeed(
        "train", *options, "-o", "more.json", "--num-iterations", 3, "--init-model", "three.json"
    )
    assert Path("more.json").read_bytes() == Path("six.json").read_bytes()


def test_an_append_reports_drift_and_earlier_models_still_apply(work):
    before = succeed("predict", "m.json", "s.zarr", "-o", "-").output
    Path("new.csv").write_text("timestamp,site,age,score,noise,clicked\n2027-01-01,new,200,0,0,1\n")
    summary = succeed("convert", "new.csv", "-o", "s.zarr", "--append").output
    assert "site: 1 new level" in summary and "age: 100% of them lie outside" in summary
    after = succeed("predict", "m.json", "s.zarr", "-o", "-").output
    added = succeed("predict", "m.json", "new.csv", "-o", "-").output.removeprefix("prediction\n")
    assert after == before + added


def test_a_bare_environment_and_a_closed_pipe(work):
    kernels = {name: value for name, value in os.environ.items() if name.startswith("NUMBA_")}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [*PROGRAM, "predict", "m.json", "s.zarr", "-o", "-", "--quiet"]
    with subprocess.Popen(command, env=kernels, **pipes) as process:
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_training_from_standard_input(work):
    command = [*PROGRAM, "train", "-", "-o", "n.json", "--num-iterations", "6", *COLUMN_OPTIONS]
    output = subprocess.check_output([*command, "--json"], input=Path("t.csv").read_bytes())
    assert json.loads(output)["rows"] == 10_000
    assert work.names() == ["m.json", "n.json", "s.zarr", "t.csv"]
