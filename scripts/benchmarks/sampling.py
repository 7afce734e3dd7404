"""The held-out loss of the default `--sample auto` against `--sample all`, on awkward tables.

Every table has the same six numbers and four categories. Only the label, the weights and the order
of the rows differ.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.jobs import LABEL
from benchmarks.process import elsewhere, ootrain
from benchmarks.tables import Columns, skewed_levels

Rng = np.random.Generator
LEVELS = {"few": 24, "some": 200, "many": 3000, "most": 8000}
NUMBERS, STEPS = 6, 200
TEST_ROWS = 6_000_000


def _features(rng: Rng, rows: int) -> Columns:
    table = {f"x{n}": rng.integers(STEPS, size=rows, dtype=np.int32) for n in range(NUMBERS)}
    return table | {name: skewed_levels(rng, count, rows) for name, count in LEVELS.items()}


def _signal(table: Columns, seed: int, more: tuple[str, ...] = ()) -> np.ndarray:
    """Smooth effects of the numbers and any effects of the categories, alone and in pairs."""
    rng, names = np.random.default_rng(seed), [*(f"x{n}" for n in range(NUMBERS)), "few", "some"]

    def factor(name: str) -> np.ndarray:
        knots = np.interp(np.linspace(0, 6, STEPS), np.arange(7), rng.normal(size=7))
        effects = 0.6 * rng.normal(size=LEVELS[name]) if name in LEVELS else knots
        return effects.astype(np.float32)[table[name]]

    total = sum(factor(name) for name in more) + 0.5 * sum(factor(name) for name in names)
    for term in range(10):
        total += factor(rng.choice(names)) * factor(rng.choice(names)) * (2 + term) ** -0.6
    return total


def _classes(rng: Rng, logits: np.ndarray) -> np.ndarray:
    return (logits + rng.logistic(size=len(logits)) > 0).astype(np.int8)


def plain(table: Columns, rng: Rng, seed: int) -> Columns:
    return table | {LABEL: _classes(rng, _signal(table, seed) - 1.5)}


def rare(table: Columns, rng: Rng, seed: int) -> Columns:
    signal = _signal(table, seed)
    return table | {LABEL: _classes(rng, signal - np.log(1000 * np.exp(signal).mean()))}


def heavy_tailed(table: Columns, rng: Rng, seed: int) -> Columns:
    signal = _signal(table, seed)
    return table | {LABEL: np.exp(0.5 * signal + rng.normal(size=len(signal)))}


def drifting(table: Columns, rng: Rng, seed: int) -> Columns:
    time = np.linspace(0, 1, len(table["few"]), dtype=np.float32)
    signal = (1 - time) * _signal(table, seed) + time * _signal(table, seed + 1)
    return table | {"time": time, LABEL: _classes(rng, signal - 1.5)}


def weighted(table: Columns, rng: Rng, seed: int) -> Columns:
    return plain(table, rng, seed) | {"weight": 10 ** rng.uniform(-3, 3, len(table["few"]))}


def many_levels(table: Columns, rng: Rng, seed: int) -> Columns:
    return table | {LABEL: _classes(rng, _signal(table, seed, ("many", "most")) - 1.5)}


@dataclass(frozen=True)
class Case:
    labelled: Callable[[Columns, Rng, int], Columns]
    sorted_by: str | None = None
    trees: int = 100


CASES = {
    "rare": Case(rare),
    "heavy-tailed": Case(heavy_tailed),
    "sorted-by-label": Case(plain, LABEL),
    "drifting": Case(drifting),
    "weighted": Case(weighted),
    "many-levels": Case(many_levels),
    "sorted-by-level": Case(many_levels, "many"),
    "long": Case(plain, trees=1000),
}


def write_table(case: Case, rows: int, path: Path, seed: int) -> list[str]:
    """Return the column options that the table needs."""
    rng = np.random.default_rng([seed, rows])
    table = pa.table(case.labelled(_features(rng, rows), rng, seed))
    if case.labelled is not many_levels:
        table = table.drop_columns(["many", "most"])
    if case.sorted_by:
        table = table.take(table[case.sorted_by].to_numpy().astype(np.int16).argsort(kind="stable"))
    pq.write_table(table, path, compression="none", use_dictionary=False, write_statistics=False)
    options = ["--categorical", ",".join(name for name in LEVELS if name in table.column_names)]
    return [*options, "--label", LABEL, *["--weight", "weight"] * ("weight" in table.column_names)]


def compare(name: str, folder: Path, options: argparse.Namespace) -> None:
    case, table, model = CASES[name], folder / "table.parquet", folder / "model.json"
    store, test = folder / f"{name}.zarr", folder / f"{name}-test.zarr"
    if not test.exists():
        columns = elsewhere(write_table, case, options.rows, table, options.world)
        ootrain("convert", table, "-o", store, *columns)
        elsewhere(write_table, case, TEST_ROWS, table, options.world)
        ootrain("convert", table, "-o", test, "--like", store, *columns)
        table.unlink()
    losses = {}
    for sample in options.samples.split(","):
        train = "train", store, "-o", model, "--sample", sample, "--num-iterations", case.trees
        run = ootrain(*train, "--memory", "2GB", "--seed", options.seed)
        losses[sample] = next(iter(ootrain("evaluate", model, test).facts["metrics"].values()))
        print(
            f"{name:16} {sample:5} {run.seconds:6.1f} s  {run.facts['passes']:3} passes  "
            f"{run.facts['sample_rows']:>11,} rows  loss {losses[sample]:.7g}  "
            f"{losses[sample] / next(iter(losses.values())) - 1:+.3%}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}")
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--world", type=int, default=0, help="of the rule that the labels follow")
    parser.add_argument("--seed", type=int, default=0, help="of training")
    parser.add_argument("--samples", default="all,auto")
    parser.add_argument("--folder", type=Path, help="keep the stores here, and use them again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".", prefix=".benchmark-") as temporary:
        for name in options.cases or CASES:
            compare(name, options.folder or Path(temporary), options)


if __name__ == "__main__":
    main()
