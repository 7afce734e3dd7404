"""Time small jobs as whole processes: help, training from a CSV file, and the first run.

The table's label is `target`, of two classes. The peer is a script with pandas and LightGBM, kept
from importing scikit-learn, which would slow it.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.jobs import LABEL
from benchmarks.process import median_seconds, ootrain

SCRIPT = f"""
import sys
sys.modules["sklearn"] = None
import lightgbm, pandas
frame = pandas.read_csv(sys.argv[1])
frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
data = lightgbm.Dataset(frame, frame.pop({LABEL!r}))
lightgbm.train(dict(objective="binary", verbose=-1), data).save_model(sys.argv[2])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    table = parser.parse_args().table
    with tempfile.TemporaryDirectory(dir=".") as folder:
        train = "train", table, "-o", Path(folder, "model.json"), "--label", LABEL
        first = ootrain(*train, variables={"NUMBA_CACHE_DIR": folder})
        print(f"first run: {first.seconds:.1f} s in {first.peak_bytes / 1e6:.0f} MB")
        print(f"--help: {median_seconds('-m', 'ootrain', '--help'):.2f} s")
        print(f"train: {median_seconds('-m', 'ootrain', *train, '--quiet'):.2f} s")
        print(f"the script: {median_seconds('-c', SCRIPT, table, Path(folder, 'model.txt')):.2f} s")


if __name__ == "__main__":
    main()
