"""What `plan` says of a table, over what converting it and training then take."""

import argparse
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from benchmarks.jobs import JOBS, LABEL
from benchmarks.process import ootrain


class ScratchWatch(threading.Thread):
    """Scratch files have no names, so they are found among our children's open files."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.peak_bytes, self.done = 0, threading.Event()
        self._children = Path(f"/proc/self/task/{threading.get_native_id()}/children")

    def run(self) -> None:
        while not self.done.wait(0.2):
            with suppress(OSError):
                children = self._children.read_text().split()
                files = [
                    fd.stat() for child in children for fd in Path(f"/proc/{child}/fd").iterdir()
                ]
                sizes = {file.st_ino: file.st_size for file in files if not file.st_nlink}
                self.peak_bytes = max(self.peak_bytes, sum(sizes.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("table", type=Path)
    parser.add_argument("--memory", default="512MB")
    given, more = parser.parse_known_args()
    job = JOBS[given.job]
    columns = ["--label", LABEL, "--max-bin", job.max_bin, "--memory", given.memory]
    columns += ["--categorical", ",".join(job.categorical)] if job.categorical else []
    plan = ootrain("plan", given.table, *columns, *more, num_leaves=job.num_leaves)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        store, watch = Path(folder, "s.zarr"), ScratchWatch()
        watch.start()
        runs = [ootrain("convert", given.table, "-o", store, *columns)]
        learner = {"num_leaves": job.num_leaves, "memory": given.memory}
        runs.append(ootrain("train", store, "-o", Path(folder, "model.json"), *more, **learner))
        watch.done.set()
        true = {
            "store_bytes": sum(file.stat().st_size for file in store.glob("**/*.*")),
            "scratch_bytes": watch.peak_bytes,
            "memory_bytes": max(run.peak_bytes for run in runs),
            "seconds": sum(run.seconds for run in runs),
        }
    print(f"{given.job}, planned in {plan.seconds:.1f} s")
    for name, value in true.items():
        ratio = f"{plan.facts[name] / value:.2f}" if value else ""
        print(f"  {name:14}{plan.facts[name]:16,.0f}{value:16,.0f}  {ratio}")


if __name__ == "__main__":
    main()
