"""Time `ootrain convert` beside LightGBM's load and bin, and on tables of odd shapes.

    python -m benchmarks.reading clicks.csv clicks.parquet --categorical cat1,cat2
    python -m benchmarks.reading --shapes plain,wide --format csv --values 200e6

Given tables (label `target`), it times both programs on each. Otherwise it makes tables of about
equal size in the shapes named, and prints the time for each value beside the plain shape's.
ootrain is timed as a whole process; for LightGBM only loading and binning are timed.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.jobs import LABEL
from benchmarks.process import elsewhere, ootrain


@dataclass(frozen=True)
class Shape:
    columns: int = 40
    files: int = 1
    one_row_group: bool = False
    distinct_strings: bool = False


SHAPES = {
    "plain": Shape(),
    "wide": Shape(columns=5000),
    "files": Shape(files=5000),
    "group": Shape(one_row_group=True),
    "strings": Shape(columns=3, distinct_strings=True),
}
BATCH_VALUES = 20_000_000


def _batches(shape: Shape, rows: int, first_row: int) -> Iterator[Any]:
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    batch_rows = BATCH_VALUES // shape.columns
    for start in range(first_row, first_row + rows, batch_rows):
        count, random = min(batch_rows, first_row + rows - start), np.random.default_rng(start)
        numbers = random.standard_normal((shape.columns, count), np.float32).round(4)
        columns = {f"x{index}": column for index, column in enumerate(numbers)}
        if shape.distinct_strings:
            ids = pa.array(np.arange(start, start + count) * 7919).cast(pa.string())
            columns["x0"] = pc.binary_join_element_wise("user", ids, "-")
        yield pa.table(columns | {LABEL: (numbers[-1] > 0).astype(np.int8)})


def make_table(shape: Shape, rows: int, folder: Path, suffix: str) -> None:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet as pq

    file_rows = rows // shape.files
    for number in range(shape.files):
        batches = _batches(shape, file_rows, number * file_rows)
        first = pa.concat_tables(batches) if shape.one_row_group else next(batches)
        path = folder / f"{number:05d}.{suffix}"
        open_writer = pq.ParquetWriter if suffix == "parquet" else pyarrow.csv.CSVWriter
        with open_writer(path, first.schema) as writer:
            writer.write_table(first, len(first) if suffix == "parquet" else None)
            for batch in batches:
                writer.write_table(batch)


def lightgbm_seconds(path: Path, categorical: list[str], threads: int, max_bin: int = 255) -> float:
    """LightGBM reads plain CSV itself. Arrow reads the rest for it, and codes any text."""
    import lightgbm
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet as pq

    options: dict[str, Any] = {"num_threads": threads, "max_bin": max_bin, "verbose": -1}
    started = time.perf_counter()
    if path.suffix == ".csv":
        data, label = path, None
        options |= {"header": True, "label_column": f"name:{LABEL}"}
        if categorical:
            options["categorical_column"], categorical = "name:" + ",".join(categorical), []
    else:
        table = pq.read_table(path) if path.suffix == ".parquet" else pyarrow.csv.read_csv(path)
        for at, field in enumerate(table.schema):
            if pa.types.is_string(field.type):
                codes = table[at].dictionary_encode().combine_chunks().indices
                table = table.set_column(at, field.name, codes)
        data, label = table.drop_columns(LABEL), table[LABEL]
    lightgbm.Dataset(
        data, label, categorical_feature=categorical or "auto", params=options
    ).construct()
    return time.perf_counter() - started


def convert(
    source: Path, scratch: Path, options: argparse.Namespace, categorical: str = ""
) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        more = {"categorical": categorical} if categorical else {}
        limits = {"memory": options.memory, "threads": options.threads}
        run = ootrain("convert", source, "-o", f"{folder}/store", label=LABEL, **limits, **more)
    return run.seconds, run.peak_bytes / 1e6


def compile_kernels(scratch: Path, options: argparse.Namespace) -> None:
    path = scratch / "small.csv"
    path.write_text(f"x,word,{LABEL}\n" + "".join(f"{row},w,0\n" for row in range(1000)))
    convert(path, scratch, options)


def compare_with_lightgbm(scratch: Path, options: argparse.Namespace) -> None:
    categorical = options.categorical.split(",") if options.categorical else []
    for path in options.tables:
        seconds, peak_mb = convert(path, scratch, options, options.categorical)
        peer = elsewhere(lightgbm_seconds, path, categorical, options.threads)
        print(
            f"{path.name}: ootrain {seconds:.1f} s in {peak_mb:.0f} MB, "
            f"LightGBM {peer:.1f} s, ratio {peer / seconds:.2f}"
        )


def compare_shapes(scratch: Path, options: argparse.Namespace) -> None:
    plain = None
    for name in options.shapes.split(","):
        shape = SHAPES[name]
        rows = int(options.values / (shape.columns + 1)) // shape.files * shape.files
        folder = (options.keep_in or scratch) / f"{name}-{rows}-{options.format}"
        if not folder.exists():
            folder.mkdir(parents=True)
            elsewhere(make_table, shape, rows, folder, options.format)
        seconds, peak_mb = convert(folder, scratch, options)
        nanoseconds = 1e9 * seconds / (rows * (shape.columns + 1))
        plain = nanoseconds if name == "plain" else plain
        ratio = f", {nanoseconds / plain:.2f} of plain" if plain else ""
        print(
            f"{folder.name}: {seconds:.1f} s, {peak_mb:.0f} MB, {nanoseconds:.1f} ns a value{ratio}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--categorical", help="names in the given tables, as A,B")
    parser.add_argument("--shapes", default=",".join(SHAPES))
    parser.add_argument("--format", choices=("parquet", "csv"), default="parquet")
    parser.add_argument("--values", type=float, default=200e6, help="in each table that is made")
    parser.add_argument("--keep-in", type=Path, help="keep the tables here, and use them again")
    parser.add_argument("--memory", default="512MB")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.keep_in or ".") as folder:
        scratch = Path(folder)
        compile_kernels(scratch, options)
        (compare_with_lightgbm if options.tables else compare_shapes)(scratch, options)


if __name__ == "__main__":
    main()
