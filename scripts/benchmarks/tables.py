"""Synthetic tables in the shapes of the benchmark's jobs.

A label follows a hidden rule: a sum of random terms of falling size, each on one to three columns,
plus noise. `rule_seed` fixes the rule and `row_seed` the rows.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.jobs import JOBS, LABEL

Columns = dict[str, np.ndarray]
_BATCH_VALUES = 20_000_000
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


def _sensors(rng: np.random.Generator, rows: int) -> Columns:
    return {f"s{n}": _normal(rng, rows) for n in range(88)}


def _wide(rng: np.random.Generator, rows: int) -> Columns:
    table = {f"w{n}": _normal(rng, rows) for n in range(2000)}
    for n in range(500, 2000):
        table[f"w{n}"] *= rng.random(rows) < 0.05
    return table


_DRAW: dict[str, Callable[[np.random.Generator, int], Columns]] = {
    "clicks": _clicks,
    "airline": _airline,
    "sensors": _sensors,
    "wide": _wide,
}


def _signal(table: Columns, categorical: tuple[str, ...], rule_seed: int) -> np.ndarray:
    rng, names = np.random.default_rng(rule_seed), list(table)
    total = np.zeros(len(table[names[0]]))
    for term in range(60):
        product = (1 + term) ** -0.6
        for name in rng.choice(names, 1 + term % 3):
            if name in categorical:
                factor = rng.normal(size=5000)[table[name]]
            else:
                factor = np.interp(np.nan_to_num(table[name]), _KNOTS, rng.normal(size=len(_KNOTS)))
            product = product * factor
        total += product
    return total


def write_table(name: str, rows: int, path: Path, rule_seed: int, row_seed: int) -> None:
    job, rng = JOBS[name], np.random.default_rng([rule_seed, row_seed])
    batch_rows = min(_BATCH_VALUES // len(_DRAW[name](rng, 1)), 500_000)
    partial, writer = path.with_suffix(".partial"), None
    for first in range(0, rows, batch_rows):
        table = _DRAW[name](rng, min(batch_rows, rows - first))
        signal = _signal(table, job.categorical, rule_seed)
        noisy = signal + rng.logistic(size=len(signal))
        table[LABEL] = noisy if job.objective == "regression" else (noisy > 1.5).astype(np.int8)
        batch = pa.table(table)
        writer = writer or pq.ParquetWriter(partial, batch.schema)
        writer.write_table(batch)
    if writer:
        writer.close()
        partial.rename(path)
