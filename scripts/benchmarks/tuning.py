"""The options that `tune` finds against the defaults, on rows that it never saw."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.process import ootrain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("test", type=Path, help="labelled rows that are not in the store")
    parser.add_argument("--time-limit", default="5m")
    parser.add_argument("--threads", type=int, default=2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as temporary:
        best, model = Path(temporary, "best.toml"), Path(temporary, "model.json")
        limits = {"time_limit": given.time_limit, "threads": given.threads}
        metric = ootrain("tune", given.store, "-o", best, **limits).facts["metric"]
        print(best.read_text())
        for name, options in ("defaults", {}), ("tuned", {"config": best}):
            seconds = ootrain("train", given.store, "-o", model, **options).seconds
            value = ootrain("evaluate", model, given.test).facts["metrics"][metric]
            print(f"{name}: {metric} {value:.6f}, trained in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
