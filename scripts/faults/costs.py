"""What safety costs. Usage: python -m scripts.faults.costs [--folder DIR] [--rows N]"""

import argparse
import shutil
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ootrain.convert.filling import CHECKPOINT_SECONDS
from ootrain.store.writer import StoreWriter
from ootrain.train.checkpoint import INTERVAL_SECONDS, Checkpoint
from scripts.faults.harness import succeed

PARTS = 30


def write_parts(root: Path, rows: int) -> list[Path]:
    """Links to one table of 20 numbers, a category of 5,000 levels and a label."""
    random = np.random.default_rng(0)
    columns = {f"x{n}": random.normal(size=rows).astype("f4") for n in range(20)}
    columns |= {"kind": random.integers(0, 5000, rows), "y": columns["x0"] * columns["x1"]}
    pq.write_table(pa.table(columns), root / "table")
    parts = [root / f"part-{number:02}.parquet" for number in range(PARTS + 1)]
    for part in parts:
        part.hardlink_to(root / "table")
    return parts


@contextmanager
def timing(owner: type, name: str, interval_seconds: float):
    """Print the longest call of a method as a share of the interval between checkpoints."""
    method, seconds = getattr(owner, name), []

    def timed(*arguments):
        started = time.perf_counter()
        method(*arguments)
        seconds.append(time.perf_counter() - started)

    with patch.object(owner, name, timed):
        yield
    share = max(seconds) / interval_seconds
    print(f"{owner.__name__}.{name}: the longest of {len(seconds)} took {max(seconds):.3f} s,")
    print(f"  which is {share:.2%} of the {interval_seconds:.0f} s between two of them")


def append_seconds(store: Path, parts: list[Path]) -> float:
    seconds = []
    for _ in range(3):
        copy = shutil.copytree(store, store.with_name("copy.zarr"), copy_function=_link)
        seconds.append(succeed("convert", *parts, "-o", copy, "--append", "--json").json["seconds"])
        shutil.rmtree(copy)
    return min(seconds)


def _link(source: str, target: str) -> None:
    Path(target).hardlink_to(source)


def measure(root: Path, rows: int) -> None:
    *parts, new = write_parts(root, rows)
    small, large, columns = root / "small.zarr", root / "large.zarr", ("--label", "y")
    columns += "--categorical", "kind"
    succeed("convert", parts[0], "-o", small, *columns)
    with (
        patch("ootrain.convert.filling.CHECKPOINT_SECONDS", 0.5),
        timing(StoreWriter, "checkpoint", CHECKPOINT_SECONDS),
    ):
        succeed("convert", *parts, "-o", large, *columns)
    with (
        patch("ootrain.train.checkpoint.INTERVAL_SECONDS", 0.5),
        timing(Checkpoint, "save", INTERVAL_SECONDS),
    ):
        succeed("train", small, "-o", root / "model.json", "--num-leaves", 255)
    for store, known in ((small, parts[:1]), (large, parts)):
        seconds = append_seconds(store, [*known, new])
        print(f"Appending {rows:,} rows to {rows * len(known):,}: {seconds:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where to work; by default the temporary folder")
    parser.add_argument("--rows", type=int, default=400_000, help=f"in each of {PARTS} files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        measure(Path(folder), options.rows)
