"""How much sooner each command ends with more threads.

    python -m benchmarks.scaling --threads 1 2 4 8 16

Each table is links to one file of 2.5M rows.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.jobs import JOBS, LABEL
from benchmarks.process import Run, elsewhere, ootrain
from benchmarks.tables import write_table

FILE_ROWS = 2_500_000


def _write_files(folder: Path) -> None:
    for name in ("clicks", "airline"):
        write_table(name, FILE_ROWS, folder / f"{name}.parquet", rule_seed=0, row_seed=0)
    pyarrow.csv.write_csv(pq.read_table(folder / "clicks.parquet"), folder / "clicks.csv")


def _linked(file: Path, count: int) -> Path:
    table = file.with_name(f"{file.name}-{count}")
    table.mkdir()
    for number in range(count):
        (table / f"{number}{file.suffix}").hardlink_to(file)
    return table


def prepare(folder: Path, memory: str) -> dict[str, Callable[..., Run]]:
    """Return the jobs, with their stores and the model made and their kernels compiled."""
    elsewhere(_write_files, folder)
    run, output = partial(ootrain, memory=memory), folder / "output"

    def convert(job: str, table: Path, store: Path) -> Callable[..., Run]:
        categorical = ",".join(JOBS[job].categorical)
        return partial(run, "convert", table, "-o", store, label=LABEL, categorical=categorical)

    tall, text = _linked(folder / "clicks.parquet", 16), _linked(folder / "clicks.csv", 4)
    convert("clicks", tall, folder / "tall.zarr")()
    convert("airline", _linked(folder / "airline.parquet", 16), folder / "tall-airline.zarr")()
    for job in ("clicks", "airline"):
        convert(job, _linked(folder / f"{job}.parquet", 4), folder / f"{job}.zarr")()
    convert("clicks", folder / "clicks.csv", folder / "text.zarr")()
    run("train", folder / "tall.zarr", "-o", folder / "model.json")
    run("train", folder / "airline.zarr", "-o", folder / "one.json", sample="all", num_iterations=1)
    run("predict", folder / "model.json", folder / "clicks.parquet", "-o", folder / "s.parquet")

    def train(store: str, **options: object) -> Callable[..., Run]:
        return partial(run, "train", folder / store, "-o", output / "model.json", **options)

    large_trees = {"num_iterations": 50, "num_leaves": JOBS["airline"].num_leaves}
    return {
        "convert clicks 40M, Parquet": convert("clicks", tall, output / "s.zarr"),
        "convert clicks 10M, CSV": convert("clicks", text, output / "s.zarr"),
        "train clicks 40M, sampled": train("tall.zarr"),
        "train airline 40M, sampled": train("tall-airline.zarr", **large_trees),
        "train clicks 10M, all rows": train("clicks.zarr", sample="all", num_iterations=50),
        "train airline 10M, all rows": train("airline.zarr", sample="all", **large_trees),
        "predict clicks 40M": partial(
            run, "predict", folder / "model.json", tall, "-o", output / "scores.parquet"
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2, 4, 8, 16])
    parser.add_argument("--memory", default="8GB")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as folder:
        for name, job in prepare(Path(folder), arguments.memory).items():
            print(f"{name:30}", end="")
            for threads in arguments.threads:
                Path(folder, "output").mkdir()
                print(f"{threads:5}: {job(threads=threads).seconds:5.1f} s", end="", flush=True)
                shutil.rmtree(Path(folder, "output"))
            print()


if __name__ == "__main__":
    main()
