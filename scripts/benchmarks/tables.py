"""Synthetic tables in the shapes of the benchmark's jobs.

A label follows a hidden rule: a sum of random terms of falling size, each on one to three columns,
plus noise. `rule_seed` fixes the rule and `row_seed` the rows.
"""

import gzip
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.jobs import JOBS, LABEL, Job

Columns = dict[str, np.ndarray]
_BATCH_VALUES = 20_000_000
_MOST_LEVELS = 10_000
_KNOTS = np.linspace(-3, 3, 7)


def skewed_levels(rng: np.random.Generator, count: int, rows: int) -> np.ndarray:
    """Codes whose frequencies fall as one over their rank."""
    return ((count + 1) ** rng.random(rows) - 1).astype(np.int32)


def _normal(rng: np.random.Generator, rows: int) -> np.ndarray:
    return rng.standard_normal(rows, np.float32).round(4)


def _clicks(rng: np.random.Generator, rows: int) -> Columns:
    sizes = zip(JOBS["clicks"].categorical, (3, 8, 24, 60, 200, 1000, 5000), strict=True)
    table = {name: skewed_levels(rng, count, rows) for name, count in sizes}
    table |= {f"x{n}": _normal(rng, rows) for n in range(25)}
    for n in range(0, 25, 5):
        table[f"x{n}"][rng.random(rows) < 0.1] = np.nan
    return table | {f"n{n}": rng.lognormal(0, 1 + n / 8, rows).astype(np.int32) for n in range(8)}


def _airline(rng: np.random.Generator, rows: int) -> Columns:
    names = JOBS["airline"].categorical
    dates = [rng.integers(count, size=rows, dtype=np.int32) for count in (12, 31, 7)]
    places = [skewed_levels(rng, count, rows) for count in (22, 300, 300)]
    numbers = {"DepTime": _normal(rng, rows), "Distance": _normal(rng, rows)}
    return dict(zip(names, dates + places, strict=True)) | numbers


def _wide(rng: np.random.Generator, rows: int) -> Columns:
    table = {f"w{n}": _normal(rng, rows) for n in range(2000)}
    for n in range(500, 2000):
        table[f"w{n}"] *= rng.random(rows) < 0.05
    return table


def _numbers(count: int, rng: np.random.Generator, rows: int) -> Columns:
    return {f"s{n}": _normal(rng, rows) for n in range(count)}


def _text(rng: np.random.Generator, rows: int) -> Columns:
    names = JOBS["text"].categorical
    return {name: skewed_levels(rng, 5 + 2 * n * n, rows) for n, name in enumerate(names)}


def _blank(rng: np.random.Generator, rows: int) -> Columns:
    table = _numbers(200, rng, rows)
    for column in table.values():
        column[rng.random(rows, np.float32) < 0.95] = np.nan
    return table


def _many_levels(rng: np.random.Generator, rows: int) -> Columns:
    names = JOBS["10000-levels"].categorical
    return {name: skewed_levels(rng, _MOST_LEVELS, rows) for name in names} | _numbers(5, rng, rows)


_DRAW: dict[str, Callable[[np.random.Generator, int], Columns]] = {
    "clicks": _clicks,
    "airline": _airline,
    "sensors": partial(_numbers, 88),
    "wide": _wide,
    "3-columns": partial(_numbers, 3),
    "5000-columns": partial(_numbers, 5000),
    "text": _text,
    "blank": _blank,
    "10000-levels": _many_levels,
}


def _signal(table: Columns, categorical: tuple[str, ...], rule_seed: int) -> np.ndarray:
    rng, names = np.random.default_rng(rule_seed), list(table)
    total = np.zeros(len(table[names[0]]))
    for term in range(60):
        product = (1 + term) ** -0.6
        for name in rng.choice(names, 1 + term % 3):
            if name in categorical:
                factor = rng.normal(size=_MOST_LEVELS)[table[name]]
            else:
                factor = np.interp(np.nan_to_num(table[name]), _KNOTS, rng.normal(size=len(_KNOTS)))
            product = product * factor
        total += product
    return total


def _label(job: Job, table: Columns, rng: np.random.Generator, rule_seed: int) -> np.ndarray:
    signal = _signal(table, job.categorical, rule_seed)
    noisy = signal + rng.logistic(size=len(signal))
    if job.classes > 2:
        return np.digitize(noisy, np.linspace(-3, 3, job.classes - 1)).astype(np.int8)
    return (noisy > 1.5).astype(np.int8) if job.classes else noisy


def write_table(name: str, rows: int, path: Path, rule_seed: int, row_seed: int) -> None:
    job, rng = JOBS[name], np.random.default_rng([rule_seed, row_seed])
    draw = _DRAW.get(name, partial(_numbers, 20))
    batch_rows = min(_BATCH_VALUES // len(draw(rng, 1)), 500_000)
    unfinished, writer = path.with_suffix(".partial"), None
    for first in range(0, rows, batch_rows):
        table = draw(rng, min(batch_rows, rows - first))
        columns = table | {LABEL: _label(job, table, rng, rule_seed)}
        if name == "text":
            words = pa.array([f"word-{number:x}" for number in range(_MOST_LEVELS)])
            columns |= {column: words.take(table[column]) for column in job.categorical}
        batch = pa.table(columns)
        writer = writer or pq.ParquetWriter(unfinished, batch.schema)
        writer.write_table(batch)
    if writer:
        writer.close()
        unfinished.rename(path)


def write_compressed_csv(source: Path, path: Path) -> None:
    with gzip.open(path, "wb", compresslevel=1) as file:
        pyarrow.csv.write_csv(pq.read_table(source), file)
