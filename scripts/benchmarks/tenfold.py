"""How time and peak memory grow with ten times the rows, columns, trees or files.

The tables are normal numbers in Parquet, of which the first is the label. Every row is trained on.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.jobs import LABEL
from benchmarks.process import Run, elsewhere, ootrain
from benchmarks.reading import Shape, make_table


@dataclass(frozen=True)
class Size:
    rows: int  # in each file
    columns: int = 20
    trees: int = 10
    files: int = 1


SMALLER = {
    "rows": Size(1_000_000),
    "columns": Size(100_000, columns=200),
    "trees": Size(200_000, trees=100),
    "files": Size(1000, files=200),
}


def measure(size: Size, memory: str) -> dict[str, Run]:
    run = partial(ootrain, memory=memory)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        table, store, model = (Path(folder, name) for name in ("table", "s.zarr", "model.json"))
        table.mkdir()
        elsewhere(
            make_table, Shape(size.columns, size.files), size.rows * size.files, table, "parquet"
        )
        return {
            "convert": run("convert", table, "-o", store, label="x0", ignore=LABEL),
            "train": run("train", store, "-o", model, num_iterations=size.trees, sample="all"),
            "predict": run("predict", model, table, "-o", Path(folder, "scores.parquet")),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", default="512MB")
    memory = parser.parse_args().memory
    measure(Size(20_000), memory)  # compiles
    for name, size in SMALLER.items():
        larger = replace(size, **{name: 10 * getattr(size, name)})
        before, after = measure(size, memory), measure(larger, memory)
        for step, run in after.items():
            growth = f"{before[step].seconds:.1f} to {run.seconds:.1f} s"
            ratio = run.seconds / before[step].seconds
            print(
                f"{name:8}{step:8}{growth:>16}{ratio:6.1f}x{run.peak_bytes / 1e6:6.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
