"""The shares of a command's processor time that more cores could not divide.

    python -m benchmarks.serial convert clicks.parquet -o clicks.zarr --label target

py-spy samples who holds the GIL, start-up included. In `convert` and `predict` the main thread only
reads, orders and writes, so its time is serial too. In `train` it is one of the workers.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

SAMPLES_A_SECOND = 100


def main() -> None:
    started = time.perf_counter()
    process = psutil.Popen([sys.executable, "-m", "ootrain", *sys.argv[1:], "--quiet"])
    with tempfile.NamedTemporaryFile("r") as stacks:
        spy = ["py-spy", "record", "--gil", "--nonblocking", "--format", "raw", "-o", stacks.name]
        spy += ["--rate", str(SAMPLES_A_SECOND), "--pid", str(process.pid)]
        time.sleep(0.05)  # for the interpreter to be there
        with subprocess.Popen(spy, stdout=subprocess.DEVNULL):
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
            seconds, total = time.perf_counter() - started, sum(process.cpu_times()[:2])
            of_main = sum(process.threads()[0][1:])
            if process.wait():
                sys.exit("the command failed")
        samples = sum(int(line.split()[-1]) for line in Path(stacks.name).read_text().splitlines())
    print(
        f"{sys.argv[1]}: {seconds:.1f} s, {total:.1f} s of processor time, of which "
        f"{samples / SAMPLES_A_SECOND / total:.1%} holds the GIL and {of_main / total:.1%} is the "
        "main thread's"
    )


if __name__ == "__main__":
    main()
