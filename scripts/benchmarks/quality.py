"""Held-out loss on real tables, with default options, beside LightGBM's.

Usage: python -m benchmarks.quality FOLDER, with adult.csv.gz (UCI; Becker and Kohavi 1996),
california.csv.gz (Pace and Barry 1997) and nycflights13.parquet (US BTS; Wickham) in the folder.
"""

import sys
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import ootrain

SPLITS = 3
LEAKS = ["dep_time", "dep_delay", "arr_time", "arr_delay", "air_time"]
# The file, its label, the columns to leave out, and numbers that are categories.
TABLES = [
    ("nycflights13.parquet", "dep_delayed_15min", LEAKS, ["flight"]),
    ("adult.csv.gz", "income", [], []),
    ("california.csv.gz", "median_house_value", [], []),
]


def loss(predictions: np.ndarray, labels: np.ndarray, binary: bool) -> float:
    if binary:
        return float(-np.log(np.where(labels, predictions, 1 - predictions)).mean())
    return float(np.sqrt(((predictions - labels) ** 2).mean()))


def both_losses(table: pd.DataFrame, label: str, categorical: list[str], seed: int) -> list[float]:
    table = table.sample(frac=1, random_state=seed)
    cut, binary = len(table) * 4 // 5, table[label].nunique() == 2
    if binary:
        table[label] = (table[label] == table[label].max()).astype(int)
    with tempfile.TemporaryDirectory() as folder:
        train, test, model, scores = (
            Path(folder, n) for n in ("a.parquet", "b.parquet", "m", "s.csv")
        )
        table[:cut].to_parquet(train, index=False)
        table[cut:].to_parquet(test, index=False)
        ootrain.train(train, model, label=label, categorical=categorical)
        ootrain.predict(model, test, scores)
        ours = pd.read_csv(scores)["prediction"].to_numpy()

    labels, features = table[label].to_numpy(), table.drop(columns=label)
    for name in features.select_dtypes(["datetime", "datetimetz"]):
        features[name] = features[name].astype("int64")
    for name in [*categorical, *features.select_dtypes(exclude=["number", "bool"])]:
        features[name] = features[name].astype("category")
    options = {"objective": "binary" if binary else "regression", "verbose": -1}
    peer = lightgbm.train(options, lightgbm.Dataset(features[:cut], labels[:cut]))
    return [loss(found, labels[cut:], binary) for found in (ours, peer.predict(features[cut:]))]


def main() -> None:
    for name, label, left_out, categorical in TABLES:
        read = pd.read_parquet if name.endswith(".parquet") else pd.read_csv
        table = read(Path(sys.argv[1], name)).drop(columns=left_out)
        losses = [both_losses(table, label, categorical, seed) for seed in range(SPLITS)]
        ours, peer = np.mean(losses, axis=0)
        print(f"{name:22} ootrain {ours:.6g}   LightGBM {peer:.6g}   {ours / peer - 1:+.2%}")


if __name__ == "__main__":
    main()
