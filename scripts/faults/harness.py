"""Runs real commands cheaply: in this process, or in a child forked from it once it is warm."""

import argparse
import hashlib
import io
import itertools
import json
import os
import signal
import tempfile
import traceback
import warnings
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np

from ootrain.cli import run


@dataclass(frozen=True)
class Finished:
    status: int
    output: str
    log: str

    @property
    def json(self):
        assert self.status == 0, self.log
        return json.loads(self.output)


def attempt(*arguments) -> Finished:
    """Run a command in this process. What would be a traceback is raised."""
    output, log = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(output), redirect_stderr(log):
        status = run([str(argument) for argument in arguments])
    output.flush()
    return Finished(status, output.buffer.getvalue().decode(), log.getvalue())


def succeed(*arguments) -> Finished:
    finished = attempt(*arguments)
    assert finished.status == 0, finished.log
    return finished


def start(job) -> int:
    """Fork a child that exits with the status that `job` returns, and give its process id."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # idle threads
        child = os.fork()
    if child:
        return child
    try:
        os._exit(job())
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(99)


def finish(child: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def dies_at_step(step: int, job) -> bool:
    """Run `job` in a child that dies just before renaming or removal `step`; say if it did."""
    steps = itertools.count()

    def dying(function):
        def counted(*arguments, **keywords):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **keywords)

        return counted

    def doomed() -> int:
        for name in ("rename", "replace", "rmdir"):
            setattr(os, name, dying(getattr(os, name)))
        plain = Path.unlink
        Path.unlink = lambda path, **given: (dying(plain) if path.exists() else plain)(
            path, **given
        )
        job()
        return 0

    status = finish(start(doomed))
    assert status in (0, -signal.SIGKILL)
    return status != 0


@contextmanager
def in_miniature(checkpoint_seconds: float = 0.005):
    """Small slabs and frequent checkpoints, so that a small job goes through every state."""
    values = {
        "ootrain.convert.journal.INTERVAL_SECONDS": checkpoint_seconds,
        "ootrain.convert.filling.CHECKPOINT_SECONDS": checkpoint_seconds,
        "ootrain.train.checkpoint.INTERVAL_SECONDS": checkpoint_seconds,
        "ootrain.train.checkpoint._LARGEST_SHARE_OF_TIME": 0.5,
        # Last, so that the modules imported for the patches above copy the real values.
        "ootrain.store.layout.LARGEST_SLAB_ROWS": 4096,
        "ootrain.store.layout.SHARD_BYTES": 2 * 4096,
    }
    with ExitStack() as stack:
        for name, value in values.items():
            stack.enter_context(patch(name, value))
        yield


def write_table(path: Path, rows: int, first_row: int = 0) -> Path:
    """Clicks, one every ten minutes from 2026 on. New sites keep appearing."""
    random = np.random.default_rng(first_row)
    number = np.arange(first_row, first_row + rows)
    timestamp = np.datetime64("2026-01-01T00:00:00") + number * np.timedelta64(10, "m")
    site = random.integers(0, 5 + number // 2000)
    age, score, noise = random.integers(18, 80, rows), *random.normal(size=(2, rows)).round(4)
    clicked = score + site % 3 - age / 50 + random.logistic(size=rows) / 2 > 0
    columns = {
        "id": number,
        "timestamp": timestamp,
        "site": np.char.add("site-", site.astype(str)),
        "age": np.where(random.random(rows) < 0.05, "", age.astype(str)),
        "score": score,
        "noise": noise,
        "clicked": clicked.astype(int),
    }
    cells = zip(*(column.astype(str).tolist() for column in columns.values()), strict=True)
    path.write_text("".join(",".join(line) + "\n" for line in [columns, *cells]))
    return path


COLUMN_OPTIONS = ("--label", "clicked", "--time", "timestamp", "--ignore", "id")


def snapshot(folder: Path) -> dict:
    """Every name under `folder`, hidden ones included, with a hash of each file."""
    return {
        str(path.relative_to(folder)): path.is_file() and hashlib.md5(path.read_bytes()).hexdigest()
        for path in folder.rglob("*")
    }


def main(trials, count: int) -> None:
    """Run `trials(folder, count, seed)` from the command line, and print what it counted."""
    parser = argparse.ArgumentParser(description=trials.__doc__)
    parser.add_argument("--count", type=int, default=count)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", help="where to work; by default the temporary folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        counted = trials(Path(folder), options.count, options.seed)
    for name, number in sorted(counted.items()):
        print(f"{number:6} {name}")
    print("All trials passed.")
